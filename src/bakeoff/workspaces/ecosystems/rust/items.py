"""Splits Rust source into its items, and tells which of them exist only for tests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bakeoff.workspaces.ecosystems.rust.lexing import masked

_BRACKET = re.compile(r"[()\[\]{}]")
_ITEM_MARK = re.compile(r"[;(\[{]")
_ATTRIBUTE = re.compile(r"\s*#\s*(!?)\s*\[")
_VISIBILITY = r"(?:pub\b\s*(?:\([^)]*\)\s*)?)?"
_ENDS_IN_SEMICOLON = re.compile(
    rf"{_VISIBILITY}(?:use|type|static|const(?!\s+(?:unsafe|async|extern|fn)\b))\b"
)
_MODULE = re.compile(rf"{_VISIBILITY}mod\s+(?:r#)?(\w+)")
_CONTAINER = re.compile(rf"{_VISIBILITY}(?:unsafe\s+)?(?:mod|impl|trait)\b")
_MACRO_CALL = re.compile(r"[\w:]+\s*!\s*\Z")
_TEST_ATTRIBUTE = re.compile(r"(?:\w+::)*(?:\w*_test|test|rstest|test_case|bench|quickcheck)\b")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_LEAD = re.compile(r"(?m)^(?:[ \t]*///.*\n\s*?|[ \t]*//(?![!/]).*\n)*[ \t]*\Z|/\*\*(?s:.*)\Z")
_REST_OF_LINE = re.compile(r"[ \t\r]*(?://.*)?\n")
_ONLY_FOR_TESTS = re.compile(r"[\s\ufeff]*(?:#!\[[^\]]*\]\s*)*?#!\[cfg\(test\)\]")


@dataclass(frozen=True)
class Item:
    """One item of a file, a module or an `impl` block, such as a function."""

    start: int
    """The offset of its first line, with its attributes and the comments just above it."""
    end: int
    head: str
    """Its code up to its body or its semicolon, on one line and without attributes."""
    attributes: tuple[str, ...]
    """The text between the brackets of each attribute, without spaces."""
    is_test: bool
    body: tuple[int, int] | None = None
    """For a module, trait or `impl`, the offsets of the text between its braces."""
    children: tuple["Item", ...] = ()

    @property
    def module(self) -> str:
        """The name of the module that it declares, or else ""."""
        return declared[1] if (declared := _MODULE.match(self.head)) else ""

    @property
    def defines_macros(self) -> bool:
        return self.head.startswith("macro_rules") or "macro_use" in self.attributes


def read_items(text: str) -> tuple[Item, ...]:
    """Return a file's top-level items. Any text gives a result, even if it is not valid Rust."""
    return _Parser(text).items(0, len(text), 0)


def find_tests(items: tuple[Item, ...]) -> Iterator[Item]:
    """Yield the outermost items that exist only for tests, at any depth."""
    for item in items:
        yield from [item] if item.is_test else find_tests(item.children)


class _Parser:
    """Finds items by their brackets, in a copy of the text without comments and literals."""

    def __init__(self, text: str) -> None:
        self._text, self._code = text, masked(text)
        self._closing: dict[int, int] = {}
        opened = []
        for bracket in _BRACKET.finditer(self._code):
            if bracket[0] in "([{":
                opened.append(bracket.start())
            elif opened:
                self._closing[opened.pop()] = bracket.start()

    def items(self, at: int, limit: int, depth: int) -> tuple[Item, ...]:
        """Return the items between two offsets."""
        parsed = []
        while depth < 50 and _NOT_SPACE.search(self._code, at, limit):
            start, attributes = self._start(at, limit), []
            while opening := _ATTRIBUTE.match(self._code, at, limit):
                at = self._closing.get(opening.end() - 1, limit - 1) + 1
                if opening[1]:  # it belongs to the enclosing module
                    start = self._start(at, limit)
                else:
                    attributes.append("".join(self._text[opening.end() : at - 1].split()))
            if code := _NOT_SPACE.search(self._code, at, limit):
                parsed.append(self._item(start, code.start(), limit, (*attributes,), depth))
                at = parsed[-1].end
        return (*parsed,)

    def _item(
        self, start: int, at: int, limit: int, attributes: tuple[str, ...], depth: int
    ) -> Item:
        head_end, end, body = self._extent(at, limit)
        head = " ".join(self._code[at:head_end].split())
        is_test = any(map(_marks_test, attributes))
        if body and _MACRO_CALL.match(head):  # such as `proptest! { #[test] fn ... }`
            inner = self.items(*body, depth + 1)
            is_test |= bool(inner) and all(item.is_test for item in inner)
        if not (body and _CONTAINER.match(head)):
            return Item(start, end, head, attributes, is_test or head == "mod tests")
        children = self.items(*body, depth + 1)
        is_test |= head in ("mod tests", "mod test") and any(find_tests(children))
        is_test |= bool(_ONLY_FOR_TESTS.match(self._code, *body))
        return Item(start, end, head, attributes, is_test, body, children)

    def _extent(self, at: int, limit: int) -> tuple[int, int, tuple[int, int] | None]:
        """Return where an item's head ends, where the item ends, and where its body is."""
        needs_semicolon = _ENDS_IN_SEMICOLON.match(self._code, at, limit)
        while mark := _ITEM_MARK.search(self._code, at, limit):
            if mark[0] == ";":
                return mark.start(), self._line_end(mark.end(), limit), None
            if (closing := self._closing.get(mark.start())) is None:
                break
            at = closing + 1
            if mark[0] == "{" and not needs_semicolon:
                return mark.start(), self._line_end(at, limit), (mark.end(), closing)
        return limit, limit, None

    def _start(self, at: int, limit: int) -> int:
        """Return the start of the next code's line, or of the comments just above it."""
        code = _NOT_SPACE.search(self._code, at, limit)
        start = code.start() if code else limit
        if not (lead := _LEAD.search(self._text, at, start)):
            return start
        # The last line of a block comment may look like a line comment.
        return start if "*/" in lead[0] and "/*" not in lead[0] else lead.start()

    def _line_end(self, at: int, limit: int) -> int:
        """Return the offset after the rest of the line, if that has no more code."""
        return rest.end() if (rest := _REST_OF_LINE.match(self._text, at, limit)) else at


def is_only_for_tests(text: str) -> bool:
    """Return whether a file starts with `#![cfg(test)]`."""
    return "#![cfg(test)]" in text and bool(_ONLY_FOR_TESTS.match(masked(text)))


def _marks_test(attribute: str) -> bool:
    """Return whether an attribute makes its item a test, or compiles it only with the tests."""
    if not attribute.startswith("cfg("):
        return bool(_TEST_ATTRIBUTE.match(attribute))
    condition, before = re.sub(r'"[^"]*"', "", attribute), ""
    while condition != before:  # reduce the innermost lists first
        before, condition = condition, re.sub(r"\ball\(([^()]*)\)", _reduce_all, condition)
        condition = re.sub(r"\b(?:any|not)\([^()]*\)", "other", condition)
    return condition.replace(",", "") == "cfg(test)"


def _reduce_all(conditions: re.Match[str]) -> str:
    return "test" if "test" in conditions[1].split(",") else "other"
