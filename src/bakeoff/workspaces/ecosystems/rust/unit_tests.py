"""Reads and replaces the unit tests inside Rust source files. Doctests count as source."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from bakeoff.workspaces.ecosystems.mixed_files import MixedFiles
from bakeoff.workspaces.ecosystems.rust import imports
from bakeoff.workspaces.ecosystems.rust.items import Item, find_tests, is_only_for_tests, read_items

_DEFINITION = re.compile(r"\b(?:fn|struct|enum|union|trait|type|const|static|macro_rules!) +(\w+)")
_Edit = tuple[int, int, str]


class RustSource(MixedFiles):
    globs = ("**/*.rs",)

    def with_tests(self, text: str, other: str) -> str:
        own, wanted = read_items(text), read_items(other)
        if _tests_text(text, own) == _tests_text(other, wanted):
            return text
        parts, at = [], 0
        edits = _edits(text, own, len(text), other, wanted)
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            parts += [text[at:start], new]
            at = end
        return "".join([*parts, text[at:]])

    def tests_of(self, text: str) -> str:
        return _tests_text(text, read_items(text))

    def imports_of(self, text: str) -> str:
        return "".join(map(str, imports.imports_for_tests(text)))

    def with_imports(self, text: str, other: str) -> str:
        return imports.with_imports(text, other)

    def has_test_files(self, text: str) -> bool:
        return imports.has_test_files(read_items(text))

    def test_spans(self, text: str) -> list[tuple[int, int]]:
        return [(item.start, item.end) for item in find_tests(read_items(text))]

    def test_only_files(self, texts: Mapping[str, str]) -> set[str]:
        """Return the files of modules such as `#[cfg(test)] mod tests;`, and their submodules."""
        test_files = {path for path, text in texts.items() if is_only_for_tests(text)}
        waiting = [
            path for path, text in texts.items() if "test" in text and _declares_module(text)
        ]
        waiting += test_files
        while waiting:
            path = waiting.pop()
            for file in _test_modules(path, texts, is_test=path in test_files):
                if file not in test_files:
                    test_files.add(file)
                    waiting.append(file)
        return test_files

    def relocate(
        self, path: str, tests: str, before: Mapping[str, str], after: Mapping[str, str]
    ) -> tuple[str, str] | None:
        """Choose the file that newly defines the most names which the tests use."""
        module = path.removesuffix(".rs").removesuffix("/mod")
        if same := {f"{module}.rs", f"{module}/mod.rs"} & after.keys():
            return min(same), tests
        used = set(re.findall(r"\w+", tests)) - set(_DEFINITION.findall(tests))
        defined = {
            file: used & (self._names(text) - self._names(before.get(file, "")))
            for file, text in sorted(after.items())
        }
        best = max(defined, key=lambda file: len(defined[file]), default="")
        if not defined.get(best):
            return None
        # In a module of their own, they cannot collide with that file's tests.
        name = re.sub(r"\W", "_", module)
        opening = f"#[cfg(test)]\nmod moved_from_{name} {{\n#[allow(unused_imports)] use super::*;"
        return best, f"{opening}\n{tests}}}\n"

    def _names(self, text: str) -> set[str]:
        return set(_DEFINITION.findall(self.with_tests(text, "")))


def _tests_text(text: str, items: tuple[Item, ...]) -> str:
    """Return the test items, each inside the heads of the modules and blocks that hold it."""
    return "\n".join(filter(None, (_test_part(text, item) for item in items)))


def _test_part(text: str, item: Item) -> str:
    if item.is_test:
        return text[item.start : item.end].removesuffix("\n") + "\n"
    inner = _tests_text(text, item.children)
    return inner and f"{item.head} {{\n{inner}}}\n"


def _edits(
    text: str, own: tuple[Item, ...], end: int, other: str, wanted: tuple[Item, ...]
) -> Iterator[_Edit]:
    """Yield the edits that give one scope, which ends at `end`, the test items in `wanted`."""
    left = [item for item in wanted if _test_part(other, item)]
    for item in own:
        same = (
            sibling
            for sibling in left
            if (sibling.head, sibling.is_test) == (item.head, item.is_test)
        )
        if match := next(same, None):
            left.remove(match)
        if item.is_test and match:
            yield item.start, item.end, _test_part(other, match)
        elif item.is_test:
            has_blank_line = text.endswith("\n\n", 0, item.start) and item.end == end
            yield item.start - has_blank_line, item.end, ""
        elif item.body:
            yield from _edits(
                text, item.children, item.body[1], other, match.children if match else ()
            )
    for item in left:
        # A macro is known only below its definition, also in the modules that are declared there.
        sources = (sibling.start for sibling in own if not sibling.is_test)
        at = next(sources, end) if item.defines_macros else end
        yield at, at, f"\n{_test_part(other, item)}"


def _declares_module(text: str) -> bool:
    return bool(re.search(r"\bmod\s+[\w#]+\s*;", text))


def _test_modules(path: str, texts: Mapping[str, str], *, is_test: bool) -> Iterator[str]:
    """Yield the files of the test modules that a file declares. `is_test` says that all are."""
    folder, items = posixpath.dirname(path), read_items(texts[path])
    # The modules of a crate's root or of a mod.rs lie beside it, and any other file's below it.
    is_root = posixpath.basename(path) in ("lib.rs", "main.rs", "mod.rs")
    folders = [folder] if is_root else [path.removesuffix(".rs"), folder]
    for choices in _module_files(items, folders, folder, is_test):
        yield from [file for file in map(posixpath.normpath, choices) if file in texts][:1]


def _module_files(
    items: tuple[Item, ...], folders: list[str], origin: str, is_test: bool
) -> Iterator[list[str]]:
    """Yield the possible paths of each test module. A `#[path]` starts at `origin`."""
    for item in (item for item in items if item.module):
        below = [posixpath.join(folder, item.module) for folder in folders]
        if item.body:
            yield from _module_files(item.children, below, below[0], is_test or item.is_test)
        elif is_test or item.is_test:
            named = re.findall(r'^path="(.*)"$', "\n".join(item.attributes), re.MULTILINE)
            usual = [stem + end for stem in below for end in (".rs", "/mod.rs")]
            yield [posixpath.join(origin, file) for file in named] or usual
