"""Formats a candidate as a git patch, and applies a patch to a tree, using only the store."""

import base64
import difflib
import hashlib
import io
import os
import re
import string
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.files import MB
from bakeoff.storage.changes import overlay_trees
from bakeoff.storage.git import run_git, split_paths
from bakeoff.storage.store import Store, plain_mode

MAX_PATCH_BYTES = 32 * MB
_SMALL_LINES = 400
"""Up to this many lines, difflib is faster than starting git. Above, it can be quadratic."""
_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def diff(store: Store, candidate: Candidate) -> bytes:
    """Return the candidate as a patch for `git apply`.

    If the changed files exceed `MAX_PATCH_BYTES`, the largest are named without their contents.
    """
    if not candidate.paths:
        return b""
    base = store.tree(candidate.base)
    pairs = {
        path: (_blob(base.get(path)), _blob(candidate.changed.get(path)))
        for path in candidate.paths
    }
    sizes = {path: sum(entry.size for entry in pair if entry) for path, pair in pairs.items()}
    sections, room = {}, MAX_PATCH_BYTES
    for path in sorted(pairs, key=sizes.__getitem__):
        old, new = pairs[path]
        room -= sizes[path]
        steps = [(old, None), (None, new)] if old and new and old.type != new.type else [(old, new)]
        sections[path] = b"".join(
            line
            for before, after in steps
            if before != after
            for line in _section(store, path, before, after, room >= 0)
        )
    return b"".join(sections[path] for path in pairs)


def _blob(entry: Entry | None) -> Entry | None:
    """Return an entry as git sees it: None for a folder, and only the executable bit of a mode."""
    if entry and entry.type == "file":
        return entry._replace(mode=plain_mode(entry.mode))
    return entry if entry and entry.type == "link" else None


def _section(
    store: Store, path: str, old: Entry | None, new: Entry | None, with_contents: bool
) -> Iterator[bytes]:
    """Yield the part of the patch for one path. The contents are optional."""
    old_name, new_name = _quote(f"a/{path}"), _quote(f"b/{path}")
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if old and new and old.mode != new.mode:
        yield b"old mode %s\nnew mode %s\n" % (_mode(old), _mode(new))
    elif old and not new:
        yield b"deleted file mode %s\n" % _mode(old)
    elif new and not old:
        yield b"new file mode %s\n" % _mode(new)
    if old and new and old.sha256 == new.sha256:
        return
    old_name, new_name = old_name if old else b"/dev/null", new_name if new else b"/dev/null"
    if not with_contents:
        yield b"Binary files %s and %s differ\n" % (old_name, new_name)
        return
    before, after = (store.get(entry.sha256) if entry else b"" for entry in (old, new))
    binary = b"\0" in before or b"\0" in after
    object_ids = (
        _git_object_id(before) if old else b"0" * 40,
        _git_object_id(after) if new else b"0" * 40,
    )
    mode = b" " + _mode(new) if old and new and old.mode == new.mode else b""
    yield b"index %s..%s%s\n" % (*(name if binary else name[:7] for name in object_ids), mode)
    if binary:
        yield from _binary(after)
    elif before or after:
        old_name, new_name = (name + b"\t" * (b" " in name) for name in (old_name, new_name))
        yield b"--- %s\n+++ %s\n" % (old_name, new_name)
        yield from _hunks(before, after)


def _hunks(before: bytes, after: bytes) -> Iterator[bytes]:
    """Yield the hunks of a unified diff."""
    if before and after and max(before.count(b"\n"), after.count(b"\n")) > _SMALL_LINES:
        yield _hunks_by_git(before, after)
        return
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    for line in list(difflib.diff_bytes(difflib.unified_diff, old, new))[2:]:
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _hunks_by_git(before: bytes, after: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_bytes(before)
        Path(folder, "b").write_bytes(after)
        arguments = ("diff", "--no-index", "--text", "a", "b")
        done = run_git(*arguments, cwd=Path(folder), env={"GIT_DIR": os.devnull}, check=False)
    return done.stdout[done.stdout.index(b"\n@@") + 1 :]


def _binary(data: bytes) -> Iterator[bytes]:
    """Yield a git binary patch that holds the whole new file."""
    yield b"GIT binary patch\nliteral %d\n" % len(data)
    packed = zlib.compress(data)
    for start in range(0, len(packed), 52):
        piece = packed[start : start + 52]
        yield b"%c%s\n" % (_LENGTHS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"


def _mode(entry: Entry) -> bytes:
    return b"120000" if entry.type == "link" else b"100%o" % entry.mode


def _git_object_id(data: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest().encode()


def _quote(path: str) -> bytes:
    """Return a path for a patch header, in git's octal quoting if it has special characters."""
    if path.isprintable() and not {'"', "\\"} & set(path) and not path.endswith(" "):
        return os.fsencode(path)
    plain = range(0x20, 0x7F)
    return b'"%s"' % b"".join(
        b"%c" % byte if byte in plain and byte not in b'"\\' else b"\\%03o" % byte
        for byte in os.fsencode(path)
    )


def patch_spellings(patch: str) -> list[bytes]:
    """Return the possible original bytes of a patch from a JSON string, the likeliest first.

    It may have lost its last newline, or have been saved with CRLF. If its headers end in LF, any
    CR belongs to the files.
    """
    try:
        data = patch.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        data = patch.encode(errors="replace")
    has_crlf = re.search(rb"(?m)^(diff --git|\+\+\+) .*\r$", data)
    spellings = [data.replace(b"\r\n", b"\n").removesuffix(b"\r"), data] if has_crlf else [data]
    # A binary section must end with a blank line, which trimming removes too.
    ending = b"\n" if b"\nGIT binary patch" in data else b""
    return [spelling.removesuffix(b"\n") + b"\n" + ending for spelling in spellings]


def apply_patch(store: Store, tree: Tree, patch: str) -> dict[str, Entry]:
    """Return the tree with a patch applied by git. Raise `ValueError` if it does not apply."""
    problems = []
    for data in patch_spellings(patch):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # For a rename git lists only the new path, so the reversed patch gives the old one.
            listings = (
                _git_apply(folder, data, "--numstat", "-z", *flags) for flags in ([], ["-R"])
            )
            lines = (line for done in listings for line in split_paths(done.stdout))
            paths = {line.split("\t", 2)[-1] for line in lines}
            store.extract({path: tree[path] for path in paths if path in tree}, folder)
            if not (done := _git_apply(folder, data, "--whitespace=nowarn")).returncode:
                kept = {path: entry for path, entry in tree.items() if path not in paths}
                return overlay_trees(kept, store.snapshot(folder))
            problems.append(done.stderr.decode(errors="replace"))
    raise ValueError(problems[0])


def _git_apply(folder: Path, patch: bytes, *flags: str) -> subprocess.CompletedProcess[bytes]:
    outside_any_repository = {"GIT_DIR": os.devnull}
    return run_git(
        "apply", *flags, cwd=folder, input=patch, env=outside_any_repository, check=False
    )
