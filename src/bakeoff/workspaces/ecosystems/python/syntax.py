"""How Python writes functions."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from bakeoff.workspaces.ecosystems.lexing import Piece, lex
from bakeoff.workspaces.ecosystems.python.source import BYTE_ORDER_MARK, parse_module
from bakeoff.workspaces.ecosystems.syntax import Function, Source, Span, Syntax, blanked, emptied

_DEFINITION = re.compile(r"(?<=\n\n)(?=def |class |@)")


class PythonSyntax(Syntax):
    languages = dict.fromkeys((".py", ".pyi", ".pyx"), "python")
    unparsed = (".pyi", ".pyx")
    has_docstrings = True
    constants = {
        "None": ("",),
        "bool": ("True", "False"),
        "int|float": ("0", "1", "-1"),
        "str": ('""',),
        r"(\w+\.)*([Ll]ist|Sequence|Itera\w+)\b.*": ("[]",),
        r"(\w+\.)*([Dd]ict|Mapping)\b.*": ("{}",),
        ".*": ("None", "True", "False", "0", '""', "[]"),
    }

    def read(self, path: str, text: str) -> Source:
        """Parse with `ast`, which is many times faster than a lexer. Type hints are not code."""
        if not (tree := parse_module(text)):
            return Source(text, text, text)
        offsets = _Offsets(text)
        strings: list[Span] = []
        prose: list[Span] = []
        functions = []
        for node in ast.walk(tree):
            if _is_string(node):
                strings.append(offsets.span(node))
            elif isinstance(node, ast.Expr) and _is_string(node.value):
                prose.append(offsets.span(node))
            elif isinstance(node, ast.AnnAssign):
                hint = (offsets.span(node.target)[1], offsets.span(node.annotation)[1])
                prose.append(hint if node.value else offsets.span(node))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                functions += _function(node, offsets)
        prose += (comment.span() for comment in re.finditer("#.*", emptied(text, strings)))
        code = blanked(text, prose)
        strings = [(start, end) for start, end in strings if code[start:end].strip()]
        functions.sort(key=lambda function: function.start)
        return Source(text, code, emptied(code, strings), tuple(functions))

    def pieces(self, path: str, text: str) -> Iterator[Piece]:
        """Lex one definition at a time, so that those which versions share come from the cache."""
        waiting = ""
        for chunk in _DEFINITION.split(text):
            pieces = _lex(waiting + chunk)
            is_inside_string = pieces[-1][0] in ("string", "interpolated")
            waiting = waiting + chunk if is_inside_string else ""
            yield from () if is_inside_string else pieces
        yield from _lex(waiting) if waiting else ()

    def without_comments(self, path: str, text: str) -> tuple[str, str]:
        source = self.read(path, text)
        return source.code, source.bare

    def constants_for(self, function: Function) -> tuple[str, ...]:
        return ("",) if function.name == "__init__" else super().constants_for(function)

    def returning(self, source: Source, function: Function, value: str) -> str:
        return f"return {value}"

    def disabled(self, statement: str) -> str:
        if keyword := re.match(r"(el)?if\b", statement):  # an `elif` may follow
            return f"{keyword[0]} False: pass"
        return "" if statement.startswith("case ") else "pass"


class _Offsets:
    """Turns the lines and UTF-8 columns of `ast` into offsets in the text."""

    def __init__(self, text: str) -> None:
        code = text.removeprefix(BYTE_ORDER_MARK)
        self._lines = code.split("\n")
        lengths = (len(line) + 1 for line in self._lines)
        self._starts = list(accumulate(lengths, initial=len(text) - len(code)))

    def span(self, node: ast.AST) -> Span:
        assert isinstance(node, ast.expr | ast.stmt)
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def _offset(self, line: int, column: int) -> int:
        before = self._lines[line - 1].encode()[:column]
        return self._starts[line - 1] + len(before.decode(errors="ignore"))


def _lex(text: str) -> list[Piece]:
    return _lex_cached(text) if len(text) < 10_000 else lex("python", text)


@lru_cache(maxsize=1024)
def _lex_cached(text: str) -> list[Piece]:
    return lex("python", text)


def _is_string(node: ast.AST) -> bool:
    is_constant = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_constant or isinstance(node, ast.JoinedStr)


def _function(node: ast.FunctionDef | ast.AsyncFunctionDef, offsets: _Offsets) -> list[Function]:
    """Return the function as a list of one, or of none if its body is only a docstring."""
    if not (body := node.body[ast.get_docstring(node, clean=False) is not None :]):
        return []
    args = node.args
    arguments = (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)
    names = [argument.arg for argument in arguments if argument]
    is_method = names[:1] in (["self"], ["cls"])
    start = offsets.span(body[0])[0]
    if decorators := getattr(body[0], "decorator_list", None):
        start = offsets.span(decorators[0])[0] - len("@")
    span = (start, offsets.span(body[-1])[1])
    result = ast.unparse(node.returns).strip("'") if node.returns else ""
    parameters = tuple(names[is_method:])
    return [Function(node.name, offsets.span(node)[0], span, parameters, result, is_method)]
