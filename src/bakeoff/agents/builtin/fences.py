"""Finding the shell blocks in a reply, however its Markdown and its commands are nested."""

import re
from typing import NamedTuple

SHELL_LABELS = frozenset({"bash", "sh", "shell", "zsh", ""})

_FENCE = re.compile(r"([ \t]*)(`{3,}(?=[^`]*$)|~{3,})[ \t]*([^\s{:,]*).*")
_FENCE_AFTER_PROSE = re.compile(r"()[^`]+(`{3,})([\w+#.-]*)[ \t]*")
_THINKING = re.compile(r"\s*<think(ing)?>")
_END_OF_THINKING = re.compile(r"(?<!`)</think(ing)?>|(?<=```)</think(ing)?>")
_HEREDOC = re.compile(
    r"""<<<|<<-?[ \t]*(?:'([^']+)'|"([^"]+)"|\\?([^\s;&|<>()'"]+))"""
    r"""|'[^']*'|"[^"]*"|\\.|\(\([^()]*\)\)|(?<!\S)#.*"""  # where `<<` begins none
)


class Blocks(NamedTuple):
    commands: list[str]
    unclosed: bool = False


def shell_blocks(text: str) -> Blocks:
    """The commands outside the model's reasoning, in order."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    last_seen = {line.strip(): number for number, line in enumerate(lines)}
    commands: list[str] = []
    thinking, number = False, 0
    while number < len(lines):
        line = lines[number]
        number += 1
        thinking = thinking or bool(_THINKING.match(line))
        for end in _END_OF_THINKING.finditer(lines[number - 1]):
            # With no opening tag, all that came before was reasoning.
            commands = commands if thinking else []
            thinking, line = False, end.string[end.end() :]
        opening = _FENCE.fullmatch(line) or _FENCE_AFTER_PROSE.fullmatch(line)
        if thinking or not opening:
            continue
        indent, fence, label = opening.groups()
        is_shell = label.lower() in SHELL_LABELS
        closing = _closing(lines, number, indent, fence, last_seen if is_shell else {})
        if closing is None:
            return Blocks(commands, unclosed=True)
        body = "\n".join(line.removeprefix(indent) for line in lines[number:closing])
        if is_shell and body.strip():
            commands.append(body)
        number = closing if "</" in lines[closing] else closing + 1  # it may end the reasoning too
    return Blocks(commands)


def _closing(
    lines: list[str], start: int, indent: str, fence: str, last_seen: dict[str, int]
) -> int | None:
    """The line that ends a block: a bare fence, outside any heredoc and any inner block."""
    heredocs: list[str] = []
    depth = 0
    for number in range(start, len(lines)):
        line = lines[number]
        if heredocs:
            if line.strip() == heredocs[0]:
                del heredocs[0]
        elif line.lstrip().startswith(f"{fence}</think"):
            return number
        elif (inner := _FENCE.fullmatch(line)) and inner[2].startswith(fence):
            if line.strip() != inner[2]:
                depth += 1
            elif depth:
                depth -= 1
            elif len(inner[1]) < len(indent) + 4:
                return number
        elif "<<" in line:
            words = ("".join(groups) for groups in _HEREDOC.findall(line))
            heredocs = [word for word in words if word and last_seen.get(word, 0) > number]
    return None
