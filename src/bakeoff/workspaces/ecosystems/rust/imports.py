"""Finds the imports at the top of a Rust file that its tests rely on, as by `use super::*`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bakeoff.workspaces.ecosystems.rust.items import Item, find_tests, read_items
from bakeoff.workspaces.ecosystems.rust.lexing import masked

_USE = re.compile(r"(?:pub\b\s*(?:\([^)]*\)\s*)?)?use\b(.*)")
# A type, module, function or macro that is named with no path before it, or just `super::`.
_NAME = re.compile(r"(?:\bsuper::|(?<![\w.])(?<!::)|(?<=\.\.))([A-Z]\w*|\w+(?=::|[(!]))")
_FROM_SUPER = re.compile(r"\buse\s+super::([^;]*)")
_DEFINED = re.compile(r"\b(?:fn|struct|enum|union|trait|type|const|static|mod) +(\w+)")
_PRELUDE = ("Result", "Ok", "Err", "Option", "Box", "String", "Vec", "vec", "format")


@dataclass(frozen=True)
class Import:
    """One name that a `use` declaration binds."""

    path: str
    name: str
    """`*` for a glob, and `_` for a trait that is imported for its methods alone."""
    conditions: str = ""
    """Its `#[cfg(...)]` attributes."""

    @property
    def root(self) -> str:
        """The crate or module at which its path starts."""
        return self.path.removeprefix("::").partition("::")[0]

    @property
    def is_standard(self) -> bool:
        return self.root in ("std", "core")

    def __str__(self) -> str:
        alias = "" if self.path.rpartition("::")[2] == self.name else f" as {self.name}"
        return f"{self.conditions}use {self.path}{alias};\n"


def imports_for_tests(text: str) -> list[Import]:
    """Return the file's imports that its tests name, and the standard ones that may be traits."""
    items = read_items(text)
    if not any(find_tests(items)):
        return []
    named, is_all = _names_in_tests(text, items), has_test_files(items)
    return [
        use if use.name in named or use.name == "*" or is_all else _unnamed(use)
        for use in _imports(items)
        if use.name in named or (use.is_standard and (is_all or not use.name.islower()))
    ]


def has_test_files(items: tuple[Item, ...]) -> bool:
    """Return whether a file declares a test module whose code is in another file."""
    return any(item.is_test and item.module and not item.body for item in items)


def with_imports(text: str, other: str) -> str:
    """Return `text` with the imports that the tests have in `other`, where it lacks them.

    A name that the source of `text` uses keeps its meaning there.
    """
    items = read_items(text)
    own = list(_imports(items))
    present = {(use.path, use.name) for use in own}
    wanted = [use for use in imports_for_tests(other) if (use.path, use.name) not in present]
    source = masked("\n".join(text[item.start : item.end] for item in items if not item.is_test))
    bound = {use.name for use in own} | _defined(items)
    taken = (bound | set(_NAME.findall(source))) - {"*", "_"}
    # Such a file may export the name from a module of its own choice.
    has_exports = "*" in bound and any(item.module and not item.is_test for item in items)
    added, shadowing = [], []
    for use in wanted:
        if use.name not in taken:
            if use.is_standard or not (has_exports or use.name in _PRELUDE):
                added.append(use)
        elif use.is_standard and use.name in _PRELUDE and use.name not in bound:
            shadowing.append(use)
        elif use.is_standard and (use.path, "_") not in present:
            added.append(_unnamed(use))
    for item in reversed(items):  # `io::Result` would change what the source means by `Result`
        if item.is_test and item.body and "super::*" in {use.path for use in _imports_in(item)}:
            names = {use.name for use in _imports_in(item)} | _defined(item.children)
            lines = _for_tests([use for use in shadowing if use.name not in names])
            text = text[: item.body[1]] + lines + text[item.body[1] :]
    return text + _for_tests(added)


def _for_tests(imports: list[Import]) -> str:
    """Return the imports as declarations that only the tests see."""
    return "".join(f"\n#[cfg(test)] #[allow(unused_imports)] {use}" for use in imports)


def _unnamed(use: Import) -> Import:
    """Return an import `as _`, which brings in a trait's methods and binds no name."""
    return Import(use.path, "_", use.conditions)


def _imports_in(module: Item) -> Iterator[Import]:
    return _imports(module.children)


def _defined(items: tuple[Item, ...]) -> set[str]:
    return {match[1] for item in items if (match := _DEFINED.search(item.head))}


def _names_in_tests(text: str, items: tuple[Item, ...]) -> set[str]:
    """Return the names that a file's tests use, and neither define nor import from elsewhere."""
    tests = list(find_tests(items))
    code = masked("\n".join(text[item.start : item.end] for item in tests))
    own = {use.name for test in tests for use in _imports_in(test)} | set(_DEFINED.findall(code))
    from_super = re.findall(r"\w+", " ".join(_FROM_SUPER.findall(code)))
    return (set(_NAME.findall(code)) - own) | set(from_super)


def _imports(items: tuple[Item, ...]) -> Iterator[Import]:
    """Yield the imports of one scope, without those that are test items themselves."""
    for item in items:
        if not item.is_test and (match := _USE.match(item.head)):
            conditions = "".join(f"#[{text}] " for text in item.attributes if text[:4] == "cfg(")
            for path, name in _flatten(match[1]):
                yield Import(path, name, conditions)


def _flatten(tree: str) -> Iterator[tuple[str, str]]:
    """Yield each path in a tree such as `std::{fmt, io::{self, Read as R}}`, with its name."""
    prefixes = [""]
    for part, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        written, _, alias = part.strip().partition(" as ")
        path = prefixes[-1] + written.replace(" ", "")
        if mark == "{":
            prefixes.append(path)
        elif written:
            path = path.removesuffix("::self")
            yield path, alias or path.rpartition("::")[2]
        if mark == "}" and len(prefixes) > 1:
            prefixes.pop()
