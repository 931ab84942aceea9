"""Writes the parts of a task folder that several commands share."""

import json
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from bakeoff.config.schema import read_toml_text
from bakeoff.core.candidate import Candidate, Entry, Tree
from bakeoff.core.errors import UsageError
from bakeoff.core.files import write_atomic
from bakeoff.storage import Store, remove
from bakeoff.tasks.metadata import UNHASHED


def task_files(
    store: Store,
    tables: Mapping[str, Mapping[str, object]],
    instruction: str,
    test_lists: Mapping[str, Sequence[str]] | None,
    verifier: Tree,
    solution: Candidate,
) -> dict[str, Entry]:
    """Return the files of a task folder. `test_lists` becomes tests.json, if it is given."""
    texts = {"project.toml": to_toml(tables), "instruction.md": instruction}
    if test_lists:
        texts["tests.json"] = json.dumps(test_lists, indent=1) + "\n"
    return {
        **{name: store.put_entry(text.encode(errors="replace")) for name, text in texts.items()},
        **{f"verifier/{path}": entry for path, entry in verifier.items()},
        **{f"solution/{path}": entry for path, entry in _solution_files(store, solution).items()},
    }


@contextmanager
def draft_beside(folder: Path) -> Iterator[Path]:
    """Yield a hidden path at which to build `folder`. It is deleted if it is not renamed."""
    draft = folder.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        yield draft
    finally:
        remove(draft)


def _solution_files(store: Store, source: Candidate) -> Mapping[str, Entry]:
    """Return the files of `solution/`: the changed files, with a script if any are deleted.

    A script is also needed if the change has a `solve.sh` of its own.
    """
    if not source.deleted and "solve.sh" not in source.changed:
        return source.changed
    lines = ["set -e", f"rm -rf -- {shlex.join(source.paths)}"]
    lines += ['cp -RP "$BAKEOFF_SOLUTION/files/." .'] if source.changed else []
    script = store.put_entry("\n".join([*lines, ""]).encode(errors="replace"), 0o755)
    return {"solve.sh": script} | {f"files/{path}": entry for path, entry in source.changed.items()}


def to_toml(tables: Mapping[str, Mapping[str, object]]) -> str:
    """Return the tables as TOML, which has no null, without the keys that are None."""
    import tomlkit

    return tomlkit.dumps(
        {
            name: {key: value for key, value in table.items() if value is not None}
            for name, table in tables.items()
        }
    )


def write_instruction(folder: Path, text: str, metadata: Mapping[str, object]) -> None:
    """Replace a task's instruction, and update its `[metadata]`.

    The task's version goes up, because the old instruction may already have results.
    """
    update_metadata(folder / "project.toml", metadata, new_version=True)
    write_atomic(folder / "instruction.md", text)


def update_metadata(
    file: Path, values: Mapping[str, object], *, new_version: bool = False, unhashed: bool = False
) -> None:
    """Set keys in a task file's `[metadata]`, and remove those that are None. Comments stay.

    With `unhashed`, each line gets the comment that leaves it out of a `json` verifier's hash.
    """
    import tomlkit

    old = read_toml_text(file, "task file")
    mark = f"  # {UNHASHED}" if unhashed else ""
    try:
        document = tomlkit.parse(old)
        if "metadata" not in document:
            document = tomlkit.parse(old.removesuffix("\n") + f"\n\n[metadata]{mark}\n")
        project = document.setdefault("project", {}) if new_version else {}
        if (version := str(project.get("version", 1))).isdecimal():
            project["version"] = int(version) + 1
        metadata = document.setdefault("metadata", {})
        for key, value in values.items():
            if value is None:
                metadata.pop(key, None)
            elif metadata.get(key) != value:
                item = tomlkit.item(value)
                metadata[key] = item.comment(UNHASHED) if unhashed else item
    except (AttributeError, TypeError, tomlkit.exceptions.TOMLKitError) as error:
        raise UsageError(f"{file}: cannot update it: {error}", "correct it") from None
    if (new := tomlkit.dumps(document)) != old:
        is_crlf = b"\r\n" in file.read_bytes()
        text = new.replace("\n", "\r\n") if is_crlf else new
        write_atomic(file.resolve(), text, file.stat().st_mode & 0o777)
