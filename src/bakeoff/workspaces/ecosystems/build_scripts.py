"""Puts back the test settings in a build script, which is code and so has no keys to compare."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher


@dataclass(frozen=True)
class Statement:
    """A piece of a build script. Two are equal if they differ only in spacing."""

    text: str = field(compare=False)
    controls_tests: bool
    words: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "words", tuple(self.text.split()))


def restore_statements(before: Sequence[Statement], after: Sequence[Statement]) -> str:
    """Return the text of `after`, with the test statements of `before` in place of its own."""
    if _test_statements(before) == _test_statements(after):
        return "".join(statement.text for statement in after)
    texts: list[str] = []
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for change, old_start, old_end, start, end in matcher.get_opcodes():
        if change == "equal":
            texts += (statement.text for statement in after[start:end])
            continue
        missing = [f"\n{old.text}\n" for old in _test_statements(before[old_start:old_end])]
        for statement in after[start:end]:
            if not statement.controls_tests:
                texts.append(statement.text)
            elif missing:
                texts.append(missing.pop(0))
        texts += missing
    return "".join(texts)


def _test_statements(statements: Sequence[Statement]) -> list[Statement]:
    return [statement for statement in statements if statement.controls_tests]
