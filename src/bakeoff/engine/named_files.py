"""Finds and hashes the files that an agent's command, arguments and binary name.

A relative path in a command is in the workspace, which is part of the task and not of the agent.
"""

import hashlib
import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from string import Template

from bakeoff.core.agent import AgentSpec
from bakeoff.core.agent_files import AgentFiles, FileState

_OPERATORS = "();<>|&`\n"
_SYSTEM_PROGRAMS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_PSEUDO_FILES = ("/proc/", "/sys/")
_PATH_PREFIX = re.compile(r"^-\w(?=[/~])|file://|[=,:@]")
"""What may stand before a path in one word: `-f/a`, `--flag=/a`, `@/a` or `/a,/b`."""
_LARGE_BYTES = 1 << 20

_large_files: dict[tuple[str, str], FileState] = {}
"""A cache by path and stamp, so that a program or a model's weights are read only once."""


def read_named_files(spec: AgentSpec, earlier: AgentFiles | None = None) -> dict[str, FileState]:
    """Return the state of each file that the agent names and that can be read. This blocks.

    A large file is not read if its stamp is the one in `earlier`.
    """
    for path, state in (earlier or {}).items():
        if state.stamp:
            _large_files[path, state.stamp] = state
    states = {path: _read_state(path) for path in sorted(_named_paths(spec))}
    return {path: state for path, state in states.items() if state}


def mark_written(spec: AgentSpec, before: AgentFiles, writable: tuple[str, ...]) -> AgentFiles:
    """Return `before`, with `written` set on each changed file in a `writable` folder."""
    marked = dict(before)
    for path in _named_paths(spec):
        if any(map(Path(os.path.realpath(path)).is_relative_to, writable)):
            old, new = before.get(path), _read_state(path)
            if (state := old or new) and (old and old.sha256) != (new and new.sha256):
                marked[path] = replace(state, written=True)
    return marked


def _named_paths(spec: AgentSpec) -> set[str]:
    """Return every absolute path that the agent's settings may refer to."""
    paths = set(_paths_in_script(spec.command or "", {"HOME": os.path.expanduser("~")}))
    for argument in spec.extra_args:
        paths.update(_paths_in_word(argument))
        paths.update(_paths_in_script(argument, {}, find_programs=False))
    if spec.binary and (program := shutil.which(spec.binary)):
        paths.add(program)
    return {os.path.normpath(path) for path in paths if os.path.isabs(path) and "\0" not in path}


def _paths_in_script(
    script: str, variables: dict[str, str], *, find_programs: bool = True
) -> Iterator[str]:
    """Yield the paths that a shell script may read, following its `cd` and its assignments."""
    words = _split(script)
    for previous, raw in zip(["", *words], words, strict=False):
        if previous.endswith(">") and not previous.strip(_OPERATORS):
            continue  # the target of a redirection is an output
        word = Template(raw).safe_substitute(variables)
        if assignment := re.fullmatch(r"(\w+)=(.*)", word):
            variables[assignment[1]] = os.path.expanduser(assignment[2])
        folder = variables.get("PWD", "")
        if previous == "cd":
            variables["PWD"] = os.path.join(folder, os.path.expanduser(word))
        yield from (os.path.join(folder, path) for path in _paths_in_word(word))
        if raw != script and len(_split(raw)) > 1:  # as in `sh -c '...'` or `"$(cat FILE)"`
            yield from _paths_in_script(raw, dict(variables), find_programs=False)
        program = shutil.which(word) if find_programs and "/" not in word else None
        if program and os.path.dirname(os.path.realpath(program)) not in _SYSTEM_PROGRAMS:
            yield program


def _paths_in_word(word: str) -> Iterator[str]:
    """Yield the parts of a word that could be paths."""
    parts = {word, word.partition("=")[2], *_PATH_PREFIX.split(word)}
    return (os.path.expanduser(part) for part in parts if part and "\0" not in part)


def _split(script: str) -> list[str]:
    """Split a shell script into words and operators."""
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:  # a lone quote, as in a comment or a here-document
        return re.findall(r"""[<>]+|[^\s"'();<>|&`]+""", script)


def _read_state(path: str) -> FileState | None:
    """Return a file's state, or None if it is not a regular file that can be read."""
    try:
        info = os.stat(path)
        if not stat.S_ISREG(info.st_mode) or os.path.realpath(path).startswith(_PSEUDO_FILES):
            return None
        is_large = info.st_size > _LARGE_BYTES
        stamp = f"{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}" if is_large else ""
        if known := _large_files.get((path, stamp)):
            return replace(known, written=False)
        # Do not wait for a writer if the file has just been replaced by a FIFO.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            state = FileState(hashlib.file_digest(file, "sha256").hexdigest(), stamp)
    except OSError:
        return None
    if stamp:
        _large_files[path, stamp] = state
    return state
