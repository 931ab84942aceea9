"""Splits source text into code, strings and comments."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pygments.lexer import Lexer

Kind = Literal["code", "string", "comment", "interpolated"]
"""A docstring is a comment, and code inside a string is interpolated."""
Piece = tuple[Kind, str]


def lex(language: str, text: str) -> list[Piece]:
    """Split a text into pieces; the last ends in a line break. `language` is a Pygments name."""
    return joined(_tokens(language, text))


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """Merge adjacent pieces of the same kind."""
    groups = groupby(pieces, itemgetter(0))
    return [(kind, "".join(text for _, text in group)) for kind, group in groups]


def _tokens(language: str, text: str) -> Iterator[Piece]:
    from pygments.token import Comment, String

    depth = 0
    for token, part in _lexer(language).get_tokens(text):
        if token in String.Interpol:
            depth = max(0, depth + part.count("{") - part.count("}"))
        if token in String.Doc or (token in Comment and "Preproc" not in str(token)):
            yield "comment", part
        elif token in String and token not in String.Symbol:
            yield "string", part
        else:
            yield "interpolated" if depth else "code", part


@cache
def _lexer(language: str) -> "Lexer":
    from pygments.lexers import get_lexer_by_name  # slow to import

    return get_lexer_by_name(language, stripnl=False)
