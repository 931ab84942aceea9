"""Finds the new names, signatures and files that failing tests use, which no agent could guess."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from bakeoff.quality.definitions import Definition, definitions
from bakeoff.quality.source_lines import ChangedFile, Line
from bakeoff.quality.task_text import TaskText, contains_words
from bakeoff.workspaces.ecosystems.languages import is_code

IMPORT = re.compile(
    r"(from|import|use|mod|require(_relative)?|# *include)\b|.*(\brequire\(|\bimport\(|\bfrom \"\")"
)
_MEMBER_USE = re.compile(r"(?:\.|::|->)(\w+)|[(,{] *:?(\w+) *(?:=>|[=:](?![=:]))|^(\w+)(?:=|: )")
_PARAMETER_NAMES = {
    "go": r"(?<=[(,]) *\w+ (?=[\w*\[.])",
    **dict.fromkeys(("rs", "ts"), r"(?<=[(,]) *(?:mut )?\w+(?=\??: )"),
    **dict.fromkeys(("java", "c", "h"), r"(?<=[\w>\]*] |.\*)\w+(?=[,)])"),
}
_NAMED_PARAMETER = re.compile(r"[(,] *(\w+)(?=[:=])")
_PACKAGE_FILES = ("__init__", "index", "mod")


@dataclass(frozen=True)
class NeededName:
    """A definition in the solution that the failing tests depend on."""

    path: str
    definition: Definition
    is_new: bool
    """False if only its signature changed."""
    changed_words: frozenset[str] = frozenset()
    """The words that its signature gained or lost, in a language whose compiler checks them."""
    is_stated: bool = False
    """Whether the instruction has the words by which the tests use it."""


def needed_names(task: TaskText) -> list[NeededName]:
    """Return the solution's new or changed definitions that the failing tests use."""
    paths = {file.path for file in task.solution}
    stubs = {f"{path}i" for path in paths if path.endswith(".py")}  # they repeat their modules
    code = [file for file in task.solution if is_code(file.path) and file.path not in stubs]
    in_new_lines = _used_in_new_lines(task)
    needed = _used_definitions(task, code, in_new_lines)
    for file in code:
        needed += _new_parameters(file, in_new_lines, needed)
    needed += _other_members(task, needed)
    declared = {name.definition.signature for name in needed if name.path.endswith(".h")}
    needed = [
        name
        for name in needed
        if not (name.path.endswith(".c") and name.definition.signature in declared)
    ]
    return [
        replace(name, is_stated=all(map(task.says, _words_used(name, in_new_lines))))
        for name in needed
    ]


def needed_files(task: TaskText) -> list[str]:
    """Return the solution's new files that the failing tests import or name."""
    imports = " ".join(line.text for line in task.failing.lines if is_import(line))
    strings = " ".join(text for line in task.failing.added for text in line.strings)
    words, paths = set(re.findall(r"[\w-]+", imports)), []
    for file in task.solution:
        path = PurePosixPath(file.path)
        is_package = path.stem in _PACKAGE_FILES or path.suffix == ".go"
        if is_package and any(PurePosixPath(old).parent == path.parent for old in task.tree):
            continue
        module = path.parent.name if is_package else path.stem
        # A bare word in a string is too common to be taken for a file's name.
        is_named = bool(path.suffix) and contains_words(strings, path.name)
        if file.path not in task.tree and (is_named or (is_code(file.path) and module in words)):
            paths.append(file.path)
    return paths


def is_import(line: Line) -> bool:
    """Return whether a line is an import, or part of a block of them."""
    return bool(IMPORT.match(line.code) or (line.parent and line.parent.code == "import ("))


def _used_definitions(
    task: TaskText, code: list[ChangedFile], in_new_lines: set[str]
) -> list[NeededName]:
    """Return the new or changed definitions in `code` that the failing tests can reach and use."""
    anywhere = {name for line in task.failing.lines for name in line.names}
    changed = [
        name for file in code for name in _changed_definitions(file, anywhere | in_new_lines)
    ]
    unseen = task.not_in_tree(name.definition.called for name in changed if name.is_new)
    needed = [name for name in changed if name.definition.called in unseen | in_new_lines]
    # A member with a familiar name, such as `get`, may be that of a type which the tests never see.
    owners = {name.definition.owner for name in changed} - {""}
    new_types = task.not_in_tree(owners)
    visible = _visible_types(needed, anywhere, new_types)
    unseen_types = {
        owner for owner in owners - visible if owner in new_types or owner.startswith("_")
    }
    members = _members_used(task)
    return [
        name
        for name in changed
        if name in needed
        or name.definition.owner in new_types & anywhere
        or (name.definition.owner in new_types & visible and name.definition.called in members)
        if name.definition.owner not in unseen_types or name.definition.called in unseen
    ]


def _visible_types(needed: list[NeededName], named: set[str], new_types: set[str]) -> set[str]:
    """Return the names in the tests, and those in the signatures that the tests can reach.

    A test can call the methods of a returned value without ever naming its type.
    """
    visible = set(named)
    while True:
        reached = (
            name.definition.signature
            for name in needed
            if (owner := name.definition.owner) in visible
            or not (owner in new_types or owner.startswith("_"))
        )
        if not (more := _words(*reached) - visible):
            return visible
        visible |= more


def _used_in_new_lines(task: TaskText) -> set[str]:
    """Return the names in the failing tests' new lines, without the tests' own variables."""
    lines = [*task.failing.added, *task.failing.must_compile]
    own = {
        match[1]
        for line in task.failing.lines
        if (match := re.match(r"(?:(?:let|const|var|mut) )*(\w+)(?:: .+?)? +:?= ", line.code))
        and not IMPORT.match(line.code)
    }
    # A patched attribute is named in a string, and a call may start on an old line.
    patched = (line for line in lines if re.search(r"[gs]etattr|hasattr|patch|spyOn", line.code))
    calls = (line.parent for line in lines if line.parent and line.parent.code.endswith("("))
    names = {name for line in (*lines, *calls) for name in line.names} - own
    names |= {text.rpartition(".")[2] for line in patched for text in line.strings}
    return names | _members_used(task)


def _members_used(task: TaskText) -> set[str]:
    """Return the attributes, keyword arguments and keys in the failing tests' new lines."""
    uses = (use for line in task.failing.added for use in _MEMBER_USE.finditer(line.code))
    return {use[use.lastindex or 0] for use in uses}


def _changed_definitions(file: ChangedFile, used: set[str]) -> Iterator[NeededName]:
    """Yield a file's new or changed definitions whose names are in `used`."""
    before: dict[tuple[str, str], list[str]] = defaultdict(list)
    for old in definitions(file.path, file.before):
        before[old.owner, old.name].append(old.signature)
    is_compiled = not re.search(r"\.(pyi?|rb|[cm]?jsx?)$", file.path)
    for new in definitions(file.path, file.after):
        signatures = before[new.owner, new.name]
        shapes = {_shape(file.path, signature) for signature in signatures}
        if new.called in used and _shape(file.path, new.signature) not in shapes:
            changed = _words(new.signature) ^ _words(*signatures) if is_compiled and shapes else ()
            yield NeededName(file.path, new, not shapes, frozenset(changed))


def _words(*signatures: str) -> set[str]:
    return {word for signature in signatures for word in re.findall(r"\w+", signature)}


def _shape(path: str, signature: str) -> str:
    """Return a signature without the parts that do not matter to a caller.

    Those are Python's annotations, and the names of parameters that cannot be passed by name.
    """
    if path.endswith((".py", ".pyi")):
        signature = signature.partition(" -> ")[0]
        while (shorter := re.sub(r"\[[^\[\]]*\]", "", signature)) != signature:
            signature = shorter
        signature = re.sub(r": [^,=)]+", "", signature)
    elif pattern := _PARAMETER_NAMES.get(path.rpartition(".")[2]):
        signature = re.sub(pattern, "", signature)
    return re.sub(r"[\s'\"]|,(?=\s*[)>])", "", signature)


def _new_parameters(
    file: ChangedFile, used: set[str], known: list[NeededName]
) -> Iterator[NeededName]:
    """Yield the definitions with a new parameter that the tests pass by way of another function."""
    listed = _words(*(name.definition.signature for name in known))
    old = {name for line in file.before for name in line.names}
    wanted = {name for line in file.added for name in line.names} & used - old - listed
    for definition in definitions(file.path, file.after) if wanted else ():
        parameters = set(_NAMED_PARAMETER.findall(definition.signature))
        if parameters & wanted and not definition.called.startswith("_"):
            wanted -= parameters
            yield NeededName(file.path, definition, is_new=False)


def _other_members(task: TaskText, known: list[NeededName]) -> Iterator[NeededName]:
    """Yield the new attributes and option keys that no declaration shows."""
    listed = _words(*(name.definition.signature for name in known))
    wanted = _members_used(task) - listed
    by_name: dict[str, NeededName] = {}
    pattern = r"(?:\b(?:self|this|opt\w*|config|settings)\??\.|@|\[:|[{,] *|^)(\w+)\b(?![(.])"
    for file in task.solution:
        for line in file.added:
            for name in wanted.intersection([*re.findall(pattern, line.code), *line.strings]):
                by_name.setdefault(
                    name, NeededName(file.path, Definition(name, "", name, "", line), True)
                )
    yield from (by_name[name] for name in sorted(task.not_in_tree(by_name)))


def _words_used(name: NeededName, used: set[str]) -> set[str]:
    """Return the name of a definition, and those of its parameters that the tests spell out."""
    parameters = _NAMED_PARAMETER.findall(name.definition.signature)
    has_keywords = name.path.endswith((".py", ".rb"))
    return {
        name.definition.called,
        *name.changed_words,
        *(used.intersection(parameters) if has_keywords else ()),
    }
