"""Splits Rust source into code, strings and comments.

Verifiers need this for every changed file, and Pygments is too slow for that.
"""

import re
from collections.abc import Iterator

from bakeoff.workspaces.ecosystems.lexing import Piece

_LITERAL_OR_COMMENT = re.compile(
    r'//[^\n]*|/\*|\b[bc]?r(#*)".*?"\1|(?:\b[bc])?"(?:[^"\\]|\\.)*"'
    r"|(?:\bb)?'(?:[^'\\\n]|\\.[^'\n]{0,8})'",
    re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


def lex_rust(text: str) -> Iterator[Piece]:
    at = 0
    while token := _LITERAL_OR_COMMENT.search(text, at):
        yield "code", text[at : token.start()]
        at = _comment_end(text, token.start()) if token[0] == "/*" else token.end()
        yield "comment" if token[0].startswith("/") else "string", text[token.start() : at]
    yield "code", text[at:]


def masked(text: str) -> str:
    """Return the text with spaces in place of comments, and `_` in place of literals."""
    return "".join(
        piece if kind == "code" else (" " if kind == "comment" else "_") * len(piece)
        for kind, piece in lex_rust(text)
    )


def _comment_end(text: str, start: int) -> int:
    depth = 0  # block comments nest
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)
