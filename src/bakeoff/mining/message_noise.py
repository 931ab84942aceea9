"""Removes the lines of commit messages that are about the work, and not about the change."""

import re
from collections.abc import Sequence

_CHORE = (
    r"(lint(er|ing|s)?|format(ting)?|fmt|style|typos?|spelling|whitespace|nits?|ci|tests?|docs?"
    r"|change ?log|release notes|version|readme|ruff|black|flake8|mypy|eslint|prettier|clippy"
    r"|rustfmt|gofmt|rubocop|pre-commit|coverage|(merge )?conflicts?)( (error|warning|issue)s?)?"
)
_NOISE = re.compile(
    r"((chore|style|ci|docs|tests?|fix)(\(\w+\))?: )?("
    r"((fix(e[sd]|ing)?|add(ed)?|updated?|bump(ed)?|run|apply|resolve|appease|more) )?"
    rf"(an? |the )?{_CHORE}((/|, | and | & ){_CHORE})*( fix(es)?| entry| bump| again)?"
    r"|appl(y|ied) suggestions? from (@\S+|code review)"
    r"|((address(e[sd]|ing)?|apply|applied|fix(e[sd])?|respond to) )?((code|pr|review(er)?) )*"
    r"(review|comments?|feedback|suggestions)( fixes| changes)?( from @?\S+)?"
    r"|wip|oops|tmp|clean ?up|fix ?up|(fixup|squash)! .*|\[pre-commit\.ci\] .*"
    r"|merge (remote-tracking )?branch '.*"
    r")[.!]*",
    re.IGNORECASE,
)
_BULLET = re.compile(r"[*-] +")


def without_noise(messages: Sequence[str]) -> list[str]:
    """Return the messages without lines such as "fix lint", and without repeated subjects.

    The first subject always stays, and so do code and the lines of a paragraph.
    """
    seen: set[str] = set()
    cleaned = []
    for message in messages:
        kept: list[str] = []
        lines, in_code = message.split("\n"), False
        for before, line, after in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
            in_code ^= line.startswith(("```", "~~~"))
            starts = not before.strip() or _BULLET.match(line)
            ends = not after.strip() or _BULLET.match(after)
            text = re.sub(r"^[*-] +| \(#\d+\)$", "", line.rstrip()).lower()
            # A squash lists its commits' subjects with "* ".
            is_subject = not kept or line.startswith("* ")
            is_noise = _NOISE.fullmatch(text) or (is_subject and text in seen)
            if seen and starts and ends and is_noise and not in_code:
                continue
            if is_subject and text:
                seen.add(text)
            if in_code or line.strip() or (kept and kept[-1].strip()):
                kept.append(line)
        cleaned.append("\n".join(kept))
    return cleaned
