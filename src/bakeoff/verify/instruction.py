"""Reads from a task's instruction what it asks the agent to do to tests."""

import re
from posixpath import basename

_CLAUSE_END = re.compile(r"[.;:!?](?:\s|$)|\n\s*(?:\n|[-*] )|\bbut\b")
_NEGATION = re.compile(r"(?i)\b(?:not|never|no|without|avoid|cannot)\b|n['\u2019]t\b")
# Words that start another phrase, as in "change the code so that the tests pass".
_OTHER_PHRASE = "so|until|to|that|which|for|in|with|if|when|then|make|makes|run|pass|because"
_TESTS = rf"(?:\s+(?!(?:{_OTHER_PHRASE})\b)[\w`'-]+){{0,4}}?\s+(?:tests?|specs?|snapshots?)\b"
# "Fix the tests" is not here, because it usually means "make them pass".
_CHANGE = re.compile(
    r"(?i)\b(?:update|change|edit|modify|rewrite|correct|adjust|adapt|remove|delete|rename|move"
    rf"|migrate|port|convert|refactor|regenerate){_TESTS}(?!\s+(?:should |must |will )?pass)"
)
_ADD = re.compile(rf"(?i)\b(?:add|write|create|extend|include){_TESTS}")


def names_file(instruction: str, path: str) -> bool:
    """Return whether the instruction contains a file's whole name."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(basename(path))}(?!\.?[\w-])", instruction))


def asks_to_change_tests(instruction: str) -> bool:
    return _asks(_CHANGE, instruction)


def asks_to_add_tests(instruction: str) -> bool:
    return _asks(_ADD, instruction)


def _asks(request: re.Pattern[str], instruction: str) -> bool:
    """Return whether a clause of the instruction makes this request, and does not negate it."""
    return any(
        (match := request.search(clause)) and not _NEGATION.search(clause, 0, match.end())
        for clause in _CLAUSE_END.split(instruction)
    )
