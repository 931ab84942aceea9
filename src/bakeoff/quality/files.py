"""Says which files are documentation or support and not the product, and reads stored text."""

import re

from bakeoff.core.candidate import Entry
from bakeoff.core.files import MB
from bakeoff.storage import Store

NOT_PRODUCT = (
    *("docs", "doc", ".*", "**/*.md", "**/*.rst", "**/*.adoc", "**/*.rdoc"),
    *("**/CHANGE*", "**/NEWS*", "**/README*", "AUTHORS*", "LICEN[CS]E*"),
    *("**/*.lock", "**/*-lock.*", "**/go.sum", "**/*.min.js"),
)
"""Documentation, tools' settings and generated files. A change to these alone is no solution."""
SUPPORTING_FOLDERS = tuple(
    f"**/{name}"
    for name in ("doc", "docs", "example", "examples", "benches", "benchmarks", "test[-_]*/**")
)
"""Folders whose code may be part of a solution, but which tests are not expected to cover."""
NOT_BUILT = ("**/*.md", "**/*.rst", "**/*.txt", *SUPPORTING_FOLDERS)
"""Files that cannot be why tests pass. A lock file or a tool's settings can."""


def text_of(store: Store, entry: Entry | None, errors: str = "replace") -> str:
    """Return a file's text with plain line ends, or "" if it is missing, binary or very large.

    `errors` says what becomes of bytes that are not UTF-8, as in `bytes.decode`.
    """
    if not (entry and entry.type == "file" and entry.size <= MB and store.has(entry.sha256)):
        return ""
    data = store.get(entry.sha256)
    return "" if b"\0" in data else re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", errors))
