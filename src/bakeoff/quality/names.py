"""Finds the new names and signatures that hidden tests use, which an agent could not guess."""

import re

from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.files import MB
from bakeoff.core.text import one_line
from bakeoff.storage import Store, matches
from bakeoff.workspaces.ecosystems import ecosystems

_HEADING = "The tests use these new names and signatures:"
_PROSE = ("**/*.md", "**/*.rst", "**/*.txt", "**/*.json", "**/*.yaml", "**/*.yml", "**/*.po")
_MODIFIERS = r"(?:(?:export|default|pub(?:\(\w+\))?|public|static|async|abstract|readonly|get) +)*"
_KINDS = r"function\*?|class|interface|type|enum|struct|trait|fn|func|fun|def"
_DEFINITION = re.compile(
    rf"^[ \t]*(?:{_MODIFIERS}(?:{_KINDS}) +(?:\([^)\n]*\) *)?(\w+)"
    r"|(?:export|pub) +(?:const|let|var|static) +(\w+)"  # a constant
    r"|public [\w<>\[\]?, ]*?(\w+)\("  # a method with its type first
    rf"|{_MODIFIERS}(?!(?:if|for|while|switch|catch)\b)(\w+)"
    r"(?:\([^()\n]*\)[^;={\n]*\{$|\??: [^{\n]*;$))",  # a method, or a field
    re.MULTILINE,
)


def needed_names(store: Store, source: Candidate, tests: Tree) -> str:
    """Return an instruction section that lists those names, or "" if there are none."""
    base = store.tree(source.base)
    used = set()
    for path, entry in tests.items():
        old = set(_text(store, base.get(path)).splitlines())
        used |= _words(*(line for line in _text(store, entry).splitlines() if line not in old))
    sections = []
    for path, entry in sorted(source.changed.items()):
        if matches(path, _PROSE):
            continue
        before = _definitions(path, _text(store, base.get(path)))
        lines = [
            f"- `{one_line(signature, 400)}`"
            for name, signature in _definitions(path, _text(store, entry)).items()
            if name.removesuffix(".__init__").rpartition(".")[2] in used
            if name not in before or _words(signature) - _words(before[name])
        ]
        if lines:
            sections.append("\n".join([f"In `{path}`:", "", *lines]))
    return "\n\n".join([_HEADING, *sections]) if sections else ""


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def _text(store: Store, entry: Entry | None) -> str:
    is_code = entry and entry.type == "file" and entry.size <= MB
    return store.get(entry.sha256).decode("utf-8-sig", "replace") if entry and is_code else ""


def _definitions(path: str, text: str) -> dict[str, str]:
    """Return each signature in a source file by name, using a regex if no ecosystem parses it."""
    for ecosystem in ecosystems():
        if (parsed := ecosystem.definitions(path, text)) is not None:
            return parsed
    found: dict[str, str] = {}
    for match in _DEFINITION.finditer(text):
        found.setdefault(
            match[match.lastindex or 0], _signature(text[match.start() : match.start() + 1000])
        )
    return found


def _signature(text: str) -> str:
    """Return a definition up to its body or value. An arrow function keeps its parameters."""
    depth = 0
    for mark in re.finditer(r"[()\[\]{;\n]|=>|=(?! *(?:async *)?\()", text := text.strip()):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if depth <= 0 and mark[0] not in ")]":
            text = text[: mark.start()].strip().removesuffix(":")
            break
    return re.sub(r"(?<=\()\s+|,?\s+(?=\))", "", text)
