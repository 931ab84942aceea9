"""Finds the exact texts, command-line flags, error types and numbers that failing tests expect."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from bakeoff.quality.names import is_import
from bakeoff.quality.source_lines import ChangedFile, Line
from bakeoff.quality.task_text import TaskText, contains_words, stems

FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]+")
EXPECTS_ERROR = re.compile(
    r"(?i)raise|throw|warns|reject|instance_?of"
    r"|expected *=|catch|except\b|errors\.|matches!|category"
)
_PLACEHOLDER = re.compile(r"[$#]?\{[^{}]*\}|%(?:\(\w+\))?[-+#\d.]*l*[a-zA-Z]|\\[ntr]|\n")
_WILDCARD = re.compile(r"(?:\.|\\[dswDSW]|\[[^\]]*\])(?:[*+?]|\{[\d,]+\})+|\\[bdsw]|\(\?\w+[:)]|\|")
_ERROR_TYPE = re.compile(r"[A-Z]\w*(?:Error|Exception|Warning)|Err[A-Z]\w+")
DESCRIPTION = re.compile(
    r'(RSpec\.)?(describe|context|it|test)\b[ (]*""|[tb]\.(Error|Fatal|Log|Skip|Run)f?\('
)
"""A line whose strings are a test's title or its own report of a failure."""
_NUMBER = r"(?<![\w.])(\d[\d_]*(?:\.\d+)?)(?!\w|\.\d)"
_CONSTANT = rf"\b([A-Z]\w+|max\w+|default\w+)(?:: \w+)? +(?:= *)?{_NUMBER};?$"
_MAX_TEXT_CHARACTERS = 200


@dataclass(frozen=True)
class ExpectedText:
    """A string that the solution adds and that the failing tests contain."""

    text: str
    """What to show of it. `{}` stands for a part that varies."""
    pieces: tuple[str, ...]
    """Its fixed parts that the tests contain."""
    is_the_fix: bool
    """Whether it is data, or replaces a string in code that is otherwise unchanged."""
    example: str = ""
    """A message in the tests that shows what the `{}` stand for."""


def expected_texts(task: TaskText) -> list[ExpectedText]:
    """Return the solution's new strings that the failing tests have and the instruction lacks."""
    checks = (line for line in task.failing.added if not DESCRIPTION.match(line.code))
    tested = [_unescaped(text) for text in _strings(checks)]
    all_tested, by_label = "\n".join(tested), {}
    fragments = {part.strip() for text in tested for part in _fixed_parts(text)}
    phrases = sorted(filter(_is_phrase, fragments))
    only_strings = all(map(_changes_only_strings, task.solution))
    for file in task.solution:
        old = Counter(_strings(file.removed))
        old_templates = {_template(_unescaped(string)) for string in old}
        old_words = stems(" ".join(old))
        for string in Counter(_strings(file.added)) - old:
            string = _unescaped(string)
            shown = _template(string)
            if _is_reworded(shown, old_templates, tested):
                parts: dict[str, tuple[str, ...]] = {shown: (shown,)}
            else:
                parts = _tested_parts(string, tested, all_tested, phrases)
            for text, fixed in parts.items():
                is_implied = only_strings and stems(text) <= old_words | task.topics
                if not (is_implied or all(_is_stated(task, piece) for piece in fixed)):
                    example = _example(shown, fixed, tested)
                    label = shown if example and len(parts) == 1 else text
                    by_label[label] = ExpectedText(label, fixed, only_strings, example)
    return list(by_label.values())


def expected_flags(task: TaskText) -> list[str]:
    """Return the new command-line flags that the tests pass and the solution defines."""
    flags = {flag for text in _strings(task.failing.added) for flag in FLAG.findall(text)}
    # Many parsers derive `--dry-run` from "dry-run", `dry_run` or `DryRun`.
    added = (line for file in task.solution for line in file.added)
    words = (word for line in added for word in (*line.names, *line.strings))
    defined = {_letters(word) for word in words}
    declared = (text for text in _strings(task.added) if re.match(r"\s*-", text))
    defined |= {_letters(flag) for text in declared for flag in FLAG.findall(text)}
    old = {_letters(name) for file in task.solution for line in file.before for name in line.names}
    spelled = " ".join(_strings(task.added))
    flags = {
        flag
        for flag in flags
        if _letters(flag) in defined and not task.says(flag)
        if _letters(flag) not in old or contains_words(spelled, flag[2:])
    }
    return sorted(task.not_in_tree(flags))


def expected_errors(task: TaskText) -> list[str]:
    """Return the error types that the tests expect and that the solution starts to raise."""
    expected = {
        name
        for line in task.failing.added
        if EXPECTS_ERROR.search(line.code + (line.parent.code if line.parent else ""))
        for name in line.names
        if _ERROR_TYPE.fullmatch(name)
    }
    raised = Counter(
        name
        for line in task.added
        if not re.match(r"except|.*catch|rescue", line.code)
        for name in line.names
    )
    raised -= Counter(
        name for file in task.solution for line in file.removed for name in line.names
    )
    return sorted(name for name in expected if name in raised)


def expected_numbers(task: TaskText) -> list[str]:
    """Return `NAME = VALUE` for each new numeric constant whose value the tests depend on."""
    tested = _numbers(line.text for line in task.failing.added if line.code)
    known = _numbers([task.instruction, task.instruction.replace(",", "")])
    constants = []
    for line in task.added:
        constant = re.search(_CONSTANT, line.code)
        value = float(constant[2].replace("_", "")) if constant else 0
        # A test of a limit often has only the first value beyond it.
        if constant and value > 2 and value not in known and tested & {value, value + 1}:
            constants.append(f"{constant[1]} = {constant[2]}")
    return constants


def _tested_parts(
    string: str, tested: Sequence[str], all_tested: str, phrases: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Return each text to show for one of the solution's strings, with its pieces that tests have.

    `tested` is the tests' strings, `all_tested` is those joined, and `phrases` their fixed phrases.
    """
    pieces = [piece.strip() for piece in _PLACEHOLDER.split(string)]
    pieces = [piece for piece in pieces if re.search(r"[^\W\d_]", piece)]
    matched = [piece for piece in pieces if _occurs(piece, all_tested)]
    is_short = len(string) <= _MAX_TEXT_CHARACTERS
    if matched and matched == pieces and is_short:
        return {_template(string): tuple(matched)}
    # The tests look for only a part of the string.
    inside = [text for text in tested if _is_phrase(text) and contains_words(string, text)]
    if texts := [*filter(_is_phrase, matched), *inside]:
        return {text: (text,) for text in texts}
    shared = (_overlap(piece, phrase) for piece in pieces for phrase in phrases)
    fixed = tuple(dict.fromkeys(filter(None, shared))) if is_short else ()
    return {_template(string): fixed} if fixed else {}


def _numbers(texts: Iterable[str]) -> set[float]:
    return {
        float(number.replace("_", "")) for text in texts for number in re.findall(_NUMBER, text)
    }


def _strings(lines: Iterable[Line]) -> list[str]:
    """Return the strings in these lines, apart from those in imports."""
    return [text for line in lines if not is_import(line) for text in line.strings]


def _unescaped(text: str) -> str:
    """Return a string or a regular expression without its anchors and escaped punctuation."""
    return re.sub(r"\\+([^\w\s])", r"\1", text.removeprefix("^").removesuffix("$"))


def _template(string: str) -> str:
    """Return a format string with `{}` for each of its values, on one line."""
    return _PLACEHOLDER.sub(lambda mark: " " if mark[0][0] in "\\\n" else "{}", string).strip()


def _fixed_parts(text: str) -> list[str]:
    """Return the parts of a regular expression or a format string that do not vary."""
    return [fixed for part in _WILDCARD.split(text) for fixed in _PLACEHOLDER.split(part)]


def _overlap(piece: str, tested: str) -> str:
    """Return the phrase that `piece` and `tested` share, or "".

    That is all of `tested`, or the end of one that is the start of the other. The latter happens
    when a message is joined from several strings or values.
    """
    words = tested.split(" ")
    if not any(f"{first} {second}" in piece for first, second in pairwise(words)):
        return ""
    if contains_words(piece, tested):
        return tested
    for size in range(len(words) - 1, 1, -1):
        start, end = " ".join(words[:size]), " ".join(words[-size:])
        for shared, fits in ((start, piece.endswith(start)), (end, piece.startswith(end))):
            if fits and _is_phrase(shared) and contains_words(piece, shared):
                return shared
    return ""


def _example(template: str, pieces: Sequence[str], tested: Iterable[str]) -> str:
    """Return the first tested message that has the `pieces` of a template and a value for it."""
    if "{}" not in template or len(template) > _MAX_TEXT_CHARACTERS:
        return ""
    messages = (
        text
        for text in (tested if any(map(_is_phrase, pieces)) else ())
        if _is_phrase(text) and text not in template and not _WILDCARD.search(text)
        if _template(text) != template and all(piece in text for piece in pieces)
    )
    return next(messages, "")


def _is_reworded(template: str, old: set[str], tested: Iterable[str]) -> bool:
    """Return whether a tested message is a new form of an old one, maybe of the same words."""
    pieces = template.split("{}")
    phrases = [piece.strip() for piece in pieces if _is_phrase(piece)]
    if template in old or not any(phrase in earlier for earlier in old for phrase in phrases):
        return False
    pattern = "".join(f"(?>.*?{re.escape(piece)})" for piece in pieces)
    return len(pieces) > 1 and any(re.match(pattern, text, re.DOTALL) for text in tested)


def _occurs(piece: str, text: str) -> bool:
    """Return whether `piece` is in `text` as whole words. A unit may follow its number."""
    return piece in text and (
        contains_words(text, piece) or contains_words(re.sub(r"\d|\\[ntr]", " ", text), piece)
    )


def _is_phrase(text: str) -> bool:
    """Return whether a text is one line of at least two words, and neither tiny nor huge."""
    words = re.findall(r"[^\W\d_]{2,}", text)
    return len(words) >= 2 and 8 <= len(text) <= _MAX_TEXT_CHARACTERS and "\n" not in text


def _is_stated(task: TaskText, piece: str) -> bool:
    """Return whether the instruction has a text. A single word may be in another form."""
    return task.says(piece.strip(" .:,'\"")) or (piece.isalpha() and stems(piece) <= task.topics)


def _letters(text: str) -> str:
    """Return a name in lower case without `-` and `_`, so that its spellings compare equal."""
    return re.sub(r"[-_]", "", text).lower()


def _changes_only_strings(file: ChangedFile) -> bool:
    """Return whether a file's new lines differ from its removed ones only in their strings."""

    def shapes(lines: Iterable[Line]) -> set[str]:
        return {re.sub(r'[\s,]|""', "", line.code) for line in lines} - {"", ":"}

    return shapes(file.added) <= shapes(file.removed)
