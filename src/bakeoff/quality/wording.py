"""Checks whether an instruction says too little for its tests, or gives the fix away."""

import re
from collections.abc import Iterator, Sequence

from bakeoff.core.text import count, format_paths, one_line
from bakeoff.quality.definitions import definitions
from bakeoff.quality.literals import ExpectedText, expected_errors
from bakeoff.quality.names import IMPORT, NeededName
from bakeoff.quality.source_lines import block_at
from bakeoff.quality.task_text import TaskText, contains_words, stems
from bakeoff.workspaces.ecosystems.languages import is_code

# Words that any commit message or test title may have, and that describe no behaviour.
_FILLER = stems("""
    a an the and or of to in on at by for from with as is are be was it its this that these when if
    so now also more some all other new should can must do does we i you not no into up out use
    add added fix bug bugfix hotfix issue close resolve ref see pr pull request merge branch
    feat feature chore change update improve improvement better minor small clean cleanup refactor
    rework tweak adjust correct proper handle support implement implementation make work wip
    test spec case coverage doc document documentation readme changelog comment typo lint format
    style review feedback address code function method class logic behavior behaviour problem
    various several misc initial basic simple simplify edge regression cve ghsa
    release prep commit unit clarification formatting
""")
_CODE_WORD = re.compile(r"`[^`\s]*`|https?://\S+|@?[\w.]*(?:_|\w\.\w|[a-z][A-Z])[\w.]*|\w+\(\)")
_FEATURE = re.compile(
    r"(?i)\b(add(s|ed)?(?! tests?\b)|support|allow|accept|implement|create|write|rename)\b"
)
_MACRO_DEFINITION = re.compile(r"(?:macro_rules!|# *define) *(\w+)")
_LINES_PER_WORD = 10
"""The most new lines that a solution may have for each word of its instruction."""
_ENOUGH_WORDS = 25
_QUOTED_LINES = 3


def says_too_little(
    task: TaskText, names: Sequence[NeededName], topics: Sequence[str]
) -> Iterator[str]:
    """Yield the signs that the instruction, with the `names` added to it, lacks behaviour."""
    words = content_words(task)
    described = [name for name in names if name.is_new and name.definition.summary]
    unexplained = _lines_outside(task, described)
    # "Support `Path`" or a new name says what is wanted. "Fix `Path`" does not.
    asks_for_feature = _FEATURE.search(task.description) and task.topics - _FILLER
    is_named = asks_for_feature or any(
        name.is_new and contains_words(task.description, name.definition.called) for name in names
    )
    if len(words) < 2 and not is_named and not (words and (described or 0 < unexplained <= 3)):
        yield "the instruction does not say what behaviour is wanted"
    elif len(words) < _ENOUGH_WORDS and unexplained > (len(words) + 2) * _LINES_PER_WORD:
        size = count(unexplained, "new line")
        yield f"the instruction says too little for a solution of {size} of code"
    if topics:
        yield f"the tests are also about {quote(topics)}, which the instruction does not mention"
    elif task.solution and (unrelated := _unrelated_tests(task, names)):
        yield f"the instruction mentions nothing that these tests check: {quote(unrelated)}"
    warnings = [name for name in expected_errors(task) if name.endswith("Warning")]
    if warnings and not re.search(r"(?i)warn|deprecat", task.description):
        yield f"the tests expect {quote(warnings)}, but the instruction asks for no warning"
    if internal := [name.definition.called for name in names if _is_unexplained(task, name)]:
        yield f"the tests use the private {quote(internal)}, which the instruction does not name"


def content_words(task: TaskText) -> set[str]:
    """Return the description's distinct words, without filler and names from the code."""
    return stems(_CODE_WORD.sub(" ", task.description)) - _FILLER


def other_topics(task: TaskText, texts: Sequence[ExpectedText]) -> list[str]:
    """Return the single words among `texts` that new tests are named after.

    Such a word stands for a behaviour of its own, so listing it in the instruction is not enough.
    """
    titles = stems(" ".join(test.title for test in task.failing.tests if test.head.is_new))
    words = (
        expected.text for expected in texts if expected.text.isalpha() and len(expected.text) > 2
    )
    return [word for word in words if stems(word) <= titles - _FILLER]


def gives_fix_away(task: TaskText) -> Iterator[str]:
    """Yield a reason if the instruction holds three lines of the solution, or half of it."""
    description = _without_spaces(task.description)
    old = [line.text for file in task.solution for line in file.removed]
    public = _without_spaces("\n".join((*old, *(line.text for line in task.failing.lines))))
    heads = {
        definition.line
        for file in task.solution
        if is_code(file.path)
        for definition in definitions(file.path, file.after)
        if "(" in definition.signature or " " in definition.signature
    }
    statements = {
        _without_spaces(re.sub(r"^(return|if|elif|while)\b|[:;{]$", "", line.text.strip())): line
        for line in task.added
        if line not in heads and not IMPORT.match(line.code) and not line.code.endswith(",")
        if re.search(r"[=(<>\[]|^return .*[-+*/%]", line.code)
        if not re.match(r"raise|throw|@|#\[|export \{", line.code)  # these state the interface
    }
    code = [text for text in statements if len(text) >= 10 and text not in public]
    quoted = [text for text in code if text in description]
    if quoted and len(quoted) >= min(_QUOTED_LINES, len(code) / 2):
        example = one_line(statements[quoted[0]].text, 80)
        yield f"the instruction gives the fix away: it has the solution's `{example}`"


def quote(texts: Sequence[str]) -> str:
    """Name the first few texts in backticks, and count the rest."""
    return format_paths([f"`{one_line(text, 60)}`" for text in dict.fromkeys(texts)])


def _lines_outside(task: TaskText, described: Sequence[NeededName]) -> int:
    """Count the solution's new lines, without brackets, moved lines and described definitions."""
    heads = {name.definition.line for name in described}
    old = {line.code for file in task.solution for line in file.removed}
    inside = {
        line
        for file in task.solution
        for index, head in enumerate(file.after)
        if head in heads
        for line in block_at(file.after, index)
    }
    lines = {line.code for line in task.added if line not in inside and len(line.names) > 1}
    return len(lines - old)


def _unrelated_tests(task: TaskText, names: Sequence[NeededName]) -> list[str]:
    """Return the new failing tests that share no word with the instruction or the new names.

    A few among many are ignored, since they usually test the same thing in other words.
    """
    topics = task.topics - _FILLER
    needed = {name.definition.called for name in names}
    old = "\n".join(line.text for file in task.failing.files for line in file.removed)
    new_tests = [
        test
        for test in task.failing.tests
        if test.head.is_new and not contains_words(old, test.title)
    ]
    macros = {
        macro[1]: block_at(file.after, index)
        for file in task.failing.files
        for index, line in enumerate(file.after)
        if (macro := _MACRO_DEFINITION.match(line.code))
    }
    unrelated = []
    for test in new_tests:
        expanded = (line for name in test.head.names for line in macros.get(name, ()))
        lines = (*test.head.ancestors(), *test.lines, *expanded)
        text = " ".join(line.text for line in lines)
        uses_new_name = any(needed.intersection(line.names) for line in lines)
        is_described = stems(test.title) - _FILLER  # `test7` is one more case of the same thing
        if is_described and not ((stems(text) | stems(text.lower())) & topics or uses_new_name):
            unrelated.append(test.title)
    return unrelated if len(unrelated) * 3 >= len(new_tests) else []


def _is_unexplained(task: TaskText, name: NeededName) -> bool:
    """Return whether a name is new, private and absent from the instruction.

    Go's tests usually lie inside their package, so there its documentation is enough.
    """
    called = name.definition.called
    is_unexported = name.path.endswith(".go") and called[0].islower()
    is_private = re.match(r"_(?!_)", called) or (is_unexported and not name.definition.summary)
    return bool(name.is_new and is_private and not contains_words(task.description, called))


def _without_spaces(text: str) -> str:
    return re.sub(r"\s", "", text).replace("'", '"')
