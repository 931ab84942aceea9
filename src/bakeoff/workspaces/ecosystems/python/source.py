"""Parses Python source, lists its definitions, and removes names from its imports."""

import ast
import warnings
from collections.abc import Collection, Iterator

BYTE_ORDER_MARK = "\ufeff"


def parse_module(text: str) -> ast.Module | None:
    """Return a module's syntax tree, or None if this version of Python cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):  # old code has invalid escapes
            return ast.parse(text.removeprefix(BYTE_ORDER_MARK))
    except (SyntaxError, ValueError, RecursionError):
        return None


def without_imports(text: str, names: Collection[str]) -> str:
    """Return a module's text without these names in its top-level imports."""
    if not (tree := parse_module(text)):
        return text
    lines = text.split("\n")
    for node in (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)):
        module = getattr(node, "module", None) or ""
        kept = [
            alias
            for alias in node.names
            if set(f"{module}.{alias.name}".split(".")).isdisjoint(names)
        ]
        if kept != node.names:
            node.names, end = kept, node.end_lineno or node.lineno
            # Keep the line numbers, which appear in failures' messages.
            blank_lines = [""] * (end - node.lineno)
            lines[node.lineno - 1 : end] = [ast.unparse(node) if kept else "", *blank_lines]
    return "\n".join(lines)


def signatures(text: str) -> dict[str, str] | None:
    """Return the signature of each definition by qualified name, or None on a syntax error."""
    return dict(_signatures(tree, "")) if (tree := parse_module(text)) else None


def _signatures(node: ast.AST, prefix: str) -> Iterator[tuple[str, str]]:
    """Yield the qualified name and the signature of each definition in a module or a class."""
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                keyword = "def" if isinstance(child, ast.FunctionDef) else "async def"
                decorators = "".join(
                    f"@{decorator.id} "
                    for decorator in child.decorator_list
                    if isinstance(decorator, ast.Name)
                )
                parameters = ast.unparse(child.args)
                result = f" -> {ast.unparse(child.returns)}" if child.returns else ""
                yield prefix + name, f"{decorators}{keyword} {prefix}{name}({parameters}){result}"
            case ast.ClassDef(name=name):
                bases = ", ".join(map(ast.unparse, child.bases))
                yield prefix + name, f"class {prefix}{name}" + (f"({bases})" if bases else "")
                yield from _signatures(child, f"{prefix}{name}.")
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield prefix + name, prefix + name
            case ast.If() | ast.Try():
                yield from _signatures(child, prefix)
