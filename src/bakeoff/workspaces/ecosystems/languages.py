"""Tells from a file's name whether it is code, and in which language."""

from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.syntax import Syntax


class Language(NamedTuple):
    name: str
    syntax: Syntax


class _WithoutEcosystem(Syntax):
    """The languages whose files are lexed, but whose functions cannot be found."""

    languages = {
        ".kt": "kotlin",
        ".kts": "kotlin",
        ".scala": "scala",
        ".groovy": "groovy",
        ".cs": "csharp",
        ".fs": "fsharp",
        ".ex": "elixir",
        ".exs": "elixir",
        ".php": "php",
        ".swift": "swift",
        ".dart": "dart",
        ".sh": "shell",
        ".bash": "shell",
    }
    unparsed = tuple(languages)


def language_of(path: str) -> Language | None:
    return _by_suffix().get(_suffix(path))


def is_code(path: str) -> bool:
    """Return whether a file is a program's source. A shell script is more often a tool or data."""
    language = language_of(path)
    return language is not None and language.name != "shell"


def syntax_of(path: str) -> Syntax | None:
    """Return the syntax that can find a file's functions, if there is one."""
    language = language_of(path)
    return language.syntax if language and _suffix(path) not in language.syntax.unparsed else None


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


@cache
def _by_suffix() -> dict[str, Language]:
    """Return the language of each suffix. If several ecosystems name one, the first wins."""
    syntaxes = [ecosystem.syntax for ecosystem in ecosystems() if ecosystem.syntax]
    return {
        suffix: Language(name, syntax)
        for syntax in reversed([*syntaxes, _WithoutEcosystem()])
        for suffix, name in syntax.languages.items()
    }
