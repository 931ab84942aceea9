"""Runs git and reads its commits and its index.

Never run git on a `.git` folder that an agent wrote, because its settings can name commands.
"""

import os
import signal
import stat
import struct
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from bakeoff.core.candidate import Entry
from bakeoff.core.errors import InfrastructureError, UsageError
from bakeoff.core.files import MB
from bakeoff.core.text import one_line
from bakeoff.storage.changes import MAX_PATH_BYTES
from bakeoff.storage.store import FOLDER, Store

_ALWAYS = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
"""The variables that keep git from fetching what a partial clone lacks."""
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
# The other GIT_ variables would point git at another repository, as they do inside a hook.
_INHERITED_PREFIXES = (
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_CEILING_",
    "GIT_EXEC_PATH",
)
_blob_entries: WeakKeyDictionary[Store, dict[tuple[bytes, bytes], Entry]] = WeakKeyDictionary()


def git_command(
    cwd: Path | None = None, *, user_config: bool = False, hooks: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Return the first words of a git command, and the environment to run it in."""
    if user_config:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED_PREFIXES)
        }
    else:
        inherited = {"PATH": os.environ.get("PATH", os.defpath), **_NO_CONFIG}
    flags = ["-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"]
    flags += [] if hooks else ["-c", f"core.hooksPath={os.devnull}"]
    flags += ["-C", str(cwd)] if cwd else []
    return ["git", *flags], {**inherited, **_ALWAYS}


def run_git(
    *arguments: str | Path,
    cwd: Path | None = None,
    input: bytes = b"",
    env: Mapping[str, str] | None = None,
    user_config: bool = False,
    hooks: bool = False,
    check: bool = True,
    detached: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """Run git. With `check`, raise `InfrastructureError` if it fails.

    `user_config` applies the user's identity, ignore rules and safe folders, and `hooks` lets the
    repository's hooks run. A `detached` git has no terminal, so Ctrl-C does not reach it.
    """
    command, environment = git_command(cwd, user_config=user_config, hooks=hooks)

    def run() -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*command, *arguments],
            input=input,
            env={**environment, **(env or {})},
            capture_output=True,
            start_new_session=detached,
        )

    try:
        done = run()
        # Ctrl-C can still hit a new process before it has left the terminal, and before git starts.
        if detached and -done.returncode in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            done = run()
    except FileNotFoundError:
        raise UsageError("git is not on the PATH", "install git") from None
    if check and done.returncode:
        stderr = done.stderr.decode(errors="replace")
        verb = next(
            word for word in map(str, arguments) if not word.startswith("-") and "=" not in word
        )
        raise InfrastructureError(f"git {verb} failed: {one_line(stderr)}", detail=stderr)
    return done


def ask_git(repository: Path, *arguments: str) -> str:
    """Run a git query with the user's settings, and return its output, or "" if it fails."""
    done = run_git(*arguments, cwd=repository, user_config=True, hooks=True, check=False)
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def split_paths(output: bytes) -> list[str]:
    """Split the NUL-separated paths that git prints with `-z`."""
    return [os.fsdecode(path) for path in output.split(b"\0") if path]


def select_git_dir(git_dir: Path | str) -> tuple[str, str]:
    """Return the flags for reading a git folder's objects, even if its working tree is gone."""
    return f"--git-dir={git_dir}", "--work-tree=/"


def commit_tree(store: Store, git_dir: Path | str, commit: str) -> dict[str, Entry]:
    """Store a commit's files, without checkout filters, and return their tree.

    A submodule becomes an empty folder.
    """
    git = partial(run_git, *select_git_dir(git_dir), env=OFFLINE, user_config=True)
    listing = git("ls-tree", "-rlz", "--full-tree", commit).stdout
    known = _blob_entries.setdefault(store, {})
    keys: dict[str, tuple[bytes, bytes]] = {}
    sizes: dict[tuple[bytes, bytes], int] = {}
    for line in filter(None, listing.split(b"\0")):
        fields, _, path = line.partition(b"\t")
        mode, kind, name, size = fields.split()
        key = keys[os.fsdecode(path)] = (mode, name)
        if kind == b"commit":
            known[key] = FOLDER
        elif key not in known:
            sizes[key] = int(size)
    for batch in _batches(sizes):
        names = b"".join(name + b"\n" for _, name in batch)
        output = git("cat-file", "--batch", input=names).stdout
        end = -1
        for key in batch:
            start = output.index(b"\n", end + 1) + 1
            end = start + sizes[key]
            data, bits = output[start:end], int(key[0], 8)
            known[key] = store.put_link(data) if stat.S_ISLNK(bits) else store.put_entry(data, bits)
    return {path: known[key] for path, key in keys.items()}


def _batches(sizes: dict[tuple[bytes, bytes], int]) -> Iterator[list[tuple[bytes, bytes]]]:
    """Group blobs into batches of about 32 MB, to limit how much is read into memory at once."""
    batch, total = [], 0
    for key, size in sizes.items():
        batch.append(key)
        total += size
        if total > 32 * MB:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


_HEADER = struct.Struct(">4sII")
_STAT_BYTES = 40
_EXTENDED = 0x4000


def indexed_paths(data: bytes, *, hash_bytes: int = 20) -> Iterator[str]:
    """Yield the paths in a git index of version 2, 3 or 4, up to the first damaged entry.

    This parses the file itself because an agent wrote it, so it must not be given to git.
    """
    try:
        signature, version, count = _HEADER.unpack_from(data)
        if signature != b"DIRC" or version not in (2, 3, 4):
            return
        entry, name = _HEADER.size, b""
        for _ in range(count):
            offset = entry + _STAT_BYTES + hash_bytes
            (flags,) = struct.unpack_from(">H", data, offset)
            offset += 4 if flags & _EXTENDED else 2
            shared = b""
            if version == 4:  # each name is stored as an edit of the previous name
                cut, offset = _varint(data, offset)
                shared = name[: max(0, len(name) - cut)]
            end = data.index(b"\0", offset)
            name = shared + data[offset:end]
            if len(name) > MAX_PATH_BYTES:
                return
            entry = end + 1 if version == 4 else end + 8 - (end - entry) % 8
            yield os.fsdecode(name)
    except (struct.error, ValueError):
        return


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """Return the number at `start` and the offset after it. Two bytes fit any path's length."""
    first, second = struct.unpack_from("BB", data, start)
    if first < 0x80:
        return first, start + 1
    return ((first & 0x7F) + 1) << 7 | second, start + 2
