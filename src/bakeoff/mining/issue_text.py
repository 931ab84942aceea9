"""Turns an issue into part of an instruction, without its template and without the fix."""

import re
from collections.abc import Iterator, Sequence, Set

from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.files import MB
from bakeoff.mining.issues import Issue
from bakeoff.storage import Store

_MAX_CHARACTERS = 8000
_FENCED = re.compile(
    r"(^[ \t>]*(?P<fence>`{3,}|~{3,})[^`\n]*\n.*?(?:^[ \t>]*(?P=fence)[`~]*[ \t]*$|\Z))"
    r"|<!--.*?(?:-->|\Z)",
    re.MULTILINE | re.DOTALL,
)
_DIFF = re.compile(
    r"\A[ \t>]*[`~]+ *(diff|patch|suggestion)\b|^[ \t>]*(diff --git |@@ -\d+\S* \+\d|\+\+\+ b/)",
    re.MULTILINE | re.IGNORECASE,
)
_UNFENCED_DIFF = re.compile(
    r"^(?:diff --git |--- a/|@@ -\d+\S* \+\d).*"
    r"(?:\n+(?:[-+ @\\]|index |diff |new file|deleted file).*)*",
    re.MULTILINE,
)
_HEADING = re.compile(r"(#{1,6}) +(.*)|\*\*([^*]+)\*\*:?")
_SKIPPED_SECTION = re.compile(
    r"\W*((proposed|possible|suggested|potential|the|my) )?"
    r"(fix(es)?|solution|patch|implementation( details| notes)?|how (i fixed it|to fix( it)?)"
    r"|(\w+ )?check ?list|test plan|how has this been tested|summary by \w+)\W*",
    re.IGNORECASE,
)
_NOISE = re.compile(
    r"[ \t>]*([-*+]|\d+\.) +\[[ xX]\].*|_No response_|\s*(</?(details|summary)>\s*)+"
    r"|\W*(close[sd]?|fix(e[sd])?|resolve[sd]?):? +(issue )?(\S*#|\S+/issues/)\d+\W*",
    re.IGNORECASE,
)
_FIX_URL = r"https?://[^\s)]+(?:/(?:commits?|pull|compare|merge_requests)/|\.(?:diff|patch)\b)"
_FIX_LINK = re.compile(rf"!?\[[^\]\n]*\]\({_FIX_URL}[^\s)]*\)|<?{_FIX_URL}[^\s)]*")
_FIXED_BY = re.compile(
    r"\b(fixed|resolved|closed|implemented) (in|by) +(PR )?(#\d+|[0-9a-f]{7,40})\b\.?",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(r"^ *([-*+] +\[[ xX]\] |<!--)", re.MULTILINE)
_STATEMENT = re.compile(r"(?:return|[\w.:,\[\]]+[-+*/|]?=(?!=))?(.*?);?")
_STRING = re.compile(r"\"[^\"]*\"|'[^']*'")
_COMPUTATION = re.compile(r"\(.*\(|\)\.|[\w)\]][-+*/%|&^]+[\w(]")


def fix_lines(store: Store, source: Candidate, tests: Tree) -> set[str]:
    """Return the lines of code that only the solution has, without their spaces.

    What such a line returns or assigns counts as a line too, since people quote it alone.
    """

    def lines(entry: Entry | None) -> set[str]:
        is_text = entry and entry.type == "file" and entry.size <= MB
        text = store.get(entry.sha256).decode(errors="replace") if entry and is_text else ""
        return set(map(_without_spaces, text.splitlines()))

    base = store.tree(source.base)
    added: set[str] = set()
    old_lines: set[str] = set()
    in_tests = set[str]().union(*map(lines, tests.values()))
    for path, entry in source.changed.items():
        if not path.endswith((".md", ".rst", ".txt")):
            old = lines(base.get(path))
            added |= lines(entry) - old
            old_lines |= old
    # A signature, a comment or an example in a docstring says what is wanted, and not how.
    code = {
        line
        for line in added - in_tests
        if len(line) >= 10 and re.search(r"[=(<>]|^return", line)
        if not re.match(r">>>|#|//|/?\*|(export|pub|async)*(def|func|fn|class)", line)
    }
    public = "\n".join(old_lines | in_tests)
    return code | {
        value for value in map(_computed, code) if len(value) >= 10 and value not in public
    }


def _computed(line: str) -> str:
    """Return the expression of a statement, or "" if it is only a value or one plain call."""
    expression = _STATEMENT.sub(r"\1", line, count=1)
    return expression if _COMPUTATION.search(_STRING.sub("s", expression)) else ""


def describe_issues(issues: Sequence[Issue], messages: str, fix: Set[str]) -> str:
    """Return a Markdown section for each issue that adds to the commit messages."""
    sections, seen = [], _without_spaces(messages)
    for issue in issues:
        title, body = _clean(issue.title, fix), _clean(issue.body, fix)
        body = "" if _without_spaces(body) in seen else body
        if body or _without_spaces(title) not in seen:
            kind = "Pull request" if issue.is_pull_request else "Issue"
            sections.append(f"## {kind}{f': {title}' * bool(title)}\n\n{body}".strip())
            seen += _without_spaces(title + body)
    return "\n\n".join(sections)


def without_template(message: str) -> str:
    """Return a commit message without the pull request template that a squash copied into it."""
    subject, _, body = message.partition("\n")
    if not _TEMPLATE.search(_FENCED.sub(lambda part: "" if part[1] else part[0], body)):
        return message
    return f"{subject}\n\n{_clean(body, set())}".strip()


def _clean(body: str, fix: Set[str]) -> str:
    """Return an issue's text without its template and without the fix, cut to the size limit."""
    kept: list[str] = []
    skipped_level = size = 0
    for part in _parts(body):
        if (level := _level(part)) and (not skipped_level or level <= skipped_level):
            skipped_level = level if _SKIPPED_SECTION.fullmatch(part) else 0
        bare = _without_spaces(part)
        if skipped_level or _DIFF.search(part) or any(line in bare for line in fix):
            continue
        if (size := size + len(part) + 1) > _MAX_CHARACTERS:
            is_line = "\n" not in part
            kept.append(part[: _MAX_CHARACTERS - size] * is_line + "\n[The rest is left out.]")
            break
        kept.append(part)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(_without_empty_sections(kept))).strip()


def _parts(body: str) -> Iterator[str]:
    """Yield each fenced block whole, and each other line without noise or links to the fix."""
    prose, position = "", 0
    for match in _FENCED.finditer(body):
        prose, position = prose + body[position : match.start()], match.end()
        if block := match[1]:
            yield from _prose_lines(prose)
            yield block
            prose = ""
    yield from _prose_lines(prose + body[position:])


def _prose_lines(text: str) -> Iterator[str]:
    for line in _UNFENCED_DIFF.sub("", text).split("\n"):
        if not _NOISE.fullmatch(line.rstrip()):
            yield _FIXED_BY.sub("", _FIX_LINK.sub("", line)).rstrip()


def _without_empty_sections(parts: Sequence[str]) -> list[str]:
    kept: list[str] = []
    next_level = 1  # of what follows: 0 for text, and the end counts as a top heading
    for part in reversed(parts):
        level = _level(part)
        if part.startswith("#") and 0 < next_level <= level:
            continue
        kept.append(part)
        next_level = level if part.strip() else next_level
    return kept[::-1]


def _level(part: str) -> int:
    """Return a heading's level, 7 for a line in bold, and 0 for anything else."""
    heading = _HEADING.fullmatch(part)
    return (len(heading[1] or "") or 7) if heading else 0


def _without_spaces(text: str) -> str:
    return "".join(text.split())
