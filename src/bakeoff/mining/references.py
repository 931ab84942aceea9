"""Finds the issues and pull requests that a commit message or a pull request refers to."""

import re
from pathlib import Path
from typing import NamedTuple

from bakeoff.storage import run_git

_REPOSITORY = r"[\w.-]+/[\w.-]+"
_REFERENCE = re.compile(
    rf"https?://[^/\s]+/(?:api/v3/)?(?:repos/)?(?P<url>{_REPOSITORY})/(?:issues|pulls?)/(?=\d)"
    r"(?P<in_url>\d{1,9})\b"
    r"|https?://\S+"  # consumed, so that a fragment such as #12 is no reference
    rf"|(?:(?P<named>{_REPOSITORY})#|(?<![\w&/])#|\bGH-|\b(?:issue|PR|pull request)[ :]+(?=\d))"
    r"(?P<number>[1-9]\d{0,8})\b(?!\.\d)",
    re.IGNORECASE,
)
_CLOSING = re.compile(r"\b(close[sd]?|fix(e[sd])?|resolve[sd]?):?\s+(issue )?$", re.IGNORECASE)
_LISTED = re.compile(r"\s*(,|,? and|&)\s*")
_CODE = re.compile(r"```.*?```|`[^`\n]*`|<!--.*?-->", re.DOTALL)
_LINK = re.compile(r"\[[^\]\n]*\]\((https?://[^)\s]+)\)")


class Reference(NamedTuple):
    """The number of an issue or a pull request."""

    number: int
    repository: str = ""
    """Its `owner/name` in lower case, or "" if the reference does not say."""


def references(text: str, *, closing: bool = False) -> list[Reference]:
    """Return the references in a text, or with `closing` only those after "Fixes" and the like."""
    text = _LINK.sub(r"\1", _CODE.sub(" ", text))
    referenced, closed_until = [], None
    for match in _REFERENCE.finditer(text):
        if not (number := match["in_url"] or match["number"]):
            continue
        start = match.start()
        is_listed = closed_until is not None and _LISTED.fullmatch(text, closed_until, start)
        if is_listed or _CLOSING.search(text, max(0, start - 30), start):
            closed_until = match.end()
        elif closing:
            continue
        referenced.append(Reference(int(number), (match["url"] or match["named"] or "").lower()))
    return list(dict.fromkeys(referenced))


def remote_names(repository: Path) -> set[str]:
    """Return the `owner/name`, in lower case, of each remote that is on a host. This blocks."""
    listed = run_git("remote", "-v", cwd=repository, user_config=True).stdout
    pattern = rf"\t(?:\w+://[^/\s]+/|[^/\s:]+:/?)(?:\S+/)?({_REPOSITORY}?)(?:\.git)?/? \(fetch\)"
    return set(re.findall(pattern, listed.decode(errors="replace").lower()))
