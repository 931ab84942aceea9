"""Reads issues and pull requests from the JSON that `gh` prints."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB
from bakeoff.core.json_records import read_maybe_gzipped
from bakeoff.core.text import printable
from bakeoff.mining.references import Reference, references

_MAX_FILE_BYTES = 512 * MB
_HINT = "save what `gh issue list --state all --limit 5000 --json number,title,body,url` prints"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_PULL_REQUEST_KEYS = frozenset(
    {"pull_request", "mergeCommit", "merge_commit_sha", "closingIssuesReferences", "headRefName"}
)


@dataclass(frozen=True)
class Issue:
    """An issue or a pull request."""

    number: int
    title: str = ""
    body: str = ""
    repository: str = ""
    """Its `owner/name` in lower case, or "" if its record has no URL."""
    is_pull_request: bool = False
    closes: tuple[Reference, ...] = ()
    merge_commit: str = ""


def read_issues(file: Path) -> list[Issue]:
    """Return the issues in a file. Raise `UsageError` if it is not what `gh` prints."""
    text = read_maybe_gzipped(file, _MAX_FILE_BYTES, _HINT)
    if not text.strip():
        raise UsageError(f"{file} is empty", _HINT)
    try:
        return parse_issues(text)
    except ValueError as error:
        raise UsageError(f"{file}: {error}", _HINT) from None


def parse_issues(text: str) -> list[Issue]:
    """Return the issues in JSON text. Raise `ValueError` with the cause if it holds other things.

    The text may be several values in a row, as `gh api --paginate` and `>>` leave them.
    """
    text, decoder = _COLOUR.sub("", text), json.JSONDecoder(strict=False)
    issues: list[Issue] = []
    position = 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
            issues += map(_issue, _records(value))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"not valid JSON: {error}") from None
    return issues


def _records(value: object) -> Iterator[dict[str, Any]]:
    """Yield the objects in a list, in a list of pages, or in the result of a search."""
    if isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif not isinstance(value, dict):
        raise ValueError("it holds something that is no issue or pull request")
    elif isinstance(value.get("items"), list):
        yield from _records(value["items"])
    else:
        yield value


def _issue(record: dict[str, Any]) -> Issue:
    """Return the issue in a record with the field names of `gh --json` or of the REST API."""
    if not (own := _reference(record)):
        message = f' (it says "{record["message"]}")' if "message" in record else ""
        raise ValueError(f'a record has no "number"{message}')
    if "body" not in record and not record.keys() & {"title", *_PULL_REQUEST_KEYS}:
        raise ValueError(f'the record of #{own.number} has no "title" or "body"')
    title, body = (_text(record.get(key)) for key in ("title", "body"))
    is_pull_request = bool(record.keys() & _PULL_REQUEST_KEYS) or "/pull/" in _url(record)
    linked = record.get("closingIssuesReferences")
    closes = [_reference(entry) for entry in linked] if isinstance(linked, list) else []
    closes += references(f"{title}\n{body}", closing=True) if is_pull_request else []
    merge = record.get("mergeCommit")
    commit = _text(merge.get("oid") if isinstance(merge, dict) else record.get("merge_commit_sha"))
    return Issue(
        own.number, title, body, own.repository, is_pull_request, (*filter(None, closes),), commit
    )


def _reference(record: object) -> Reference | None:
    if not isinstance(record, dict):
        return None
    if in_url := references(_url(record)):
        return in_url[0]
    number = str(record.get("number"))
    return Reference(int(number)) if number.isdecimal() else None


def _url(record: dict[str, Any]) -> str:
    return _text(record.get("html_url") or record.get("url"))


def _text(value: object) -> str:
    return printable(re.sub(r"\r\n?", "\n", value)).strip() if isinstance(value, str) else ""
