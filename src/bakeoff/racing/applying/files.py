"""Writes a plan to the working tree, and rolls it back.

Every new file is prepared in a folder beforehand, and every old one is moved there. So writing and
rolling back are only renames: they need no free space, and a kill leaves no file half written.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from bakeoff.core.candidate import Entry
from bakeoff.core.errors import BakeoffError
from bakeoff.core.text import one_line
from bakeoff.racing.applying.plan import Plan, file_at, is_folder
from bakeoff.racing.applying.replace import create_new, is_moved, replace_keeping_old
from bakeoff.storage import Store, remove
from bakeoff.storage.folders import parents


class FileSwap:
    """Moves a plan's files into the working tree, and out again.

    In `folder`, `new/N` will replace the plan's Nth file, and `old/N` is what it replaced.
    """

    def __init__(self, repository: Path, folder: Path, plan: Plan) -> None:
        self._repository, self._folder, self._plan = repository, folder, plan
        self._numbers = {change.path: number for number, change in enumerate(plan.files)}

    def prepare_from_store(self, store: Store) -> None:
        """Put the new files in `new/`. One that replaces a file gets that file's permissions."""
        self._make_folders()
        files = [change for change in self._plan.files if change.after]
        tree = {self._new(path).name: after for path, _, after in files if after}
        store.extract(tree, self._folder / "new")
        for path, before, after in files:
            if before and after and before.type == after.type == "file":
                mode = (self._repository / path).lstat().st_mode & 0o777
                if before.mode != after.mode:
                    mode = mode & 0o666 | ((mode & 0o444) >> 2 if after.mode & 0o100 else 0)
                self._new(path).chmod(mode)

    def prepare_from(self, earlier: "FileSwap") -> None:
        """Put the files that an earlier swap replaced in `new/`, to undo that swap."""
        self._make_folders()
        for path, _, after in self._plan.files:
            if after:
                saved = earlier._old(path)
                if file_at(saved.parent, saved.name) != after:
                    message = f"the saved copy of {one_line(path)} is missing or damaged: {saved}"
                    raise BakeoffError(message, "nothing was changed; restore the file with git")
                shutil.copy(saved, self._new(path), follow_symlinks=False)

    def written(self) -> list[str]:
        """Return the paths that `write` has changed so far, even if it was killed."""
        return [
            path
            for path, _, after in self._plan.files
            if (
                is_moved(self._new(path), self._repository / path)
                if after
                else os.path.lexists(self._old(path))
            )
        ]

    def edited(self) -> list[str]:
        """Return the written paths that now hold neither their old file nor their new one."""
        written = set(self.written())
        return [
            path
            for path, before, after in self._plan.files
            if path in written and file_at(self._repository, path) not in (before, after)
        ]

    def write(self) -> None:
        """Write the remaining files. Raise at one that has changed since the plan was made."""
        written = set(self.written())
        files = [change for change in self._plan.files if change.path not in written]

        def write_files(*, deleting: bool) -> None:
            for path, before, after in files:
                if (after is None) != deleting:
                    continue
                if not self._swap(
                    path, before, self._new(path) if after else None, self._old(path)
                ):
                    message = f"{one_line(path)} changed while the files were being written"
                    raise BakeoffError(message)

        write_files(deleting=True)
        self._change_folders(self._plan.added_folders, self._plan.removed_folders)
        write_files(deleting=False)

    def roll_back(self, keep: Collection[str] = ()) -> list[str]:
        """Restore the files that still hold what `write` wrote. Return the paths not restored."""
        written = set(self.written())
        files = [change for change in self._plan.files if change.path in written]

        def restore_files(*, deleting: bool) -> None:
            for path, before, after in files:
                if (before is None) != deleting or path in keep:
                    continue
                if before and not os.path.lexists(self._old(path)):
                    continue  # restored already
                # This fails if the user has put a folder in the file's place.
                with contextlib.suppress(IsADirectoryError):
                    incoming = self._old(path) if before else None
                    self._swap(path, after, incoming, self._folder / "discarded")

        restore_files(deleting=True)
        self._change_folders(self._plan.removed_folders, self._plan.added_folders)
        restore_files(deleting=False)
        return [path for path, before, _ in files if file_at(self._repository, path) != before]

    def _swap(
        self, path: str, expected: Entry | None, incoming: Path | None, outgoing: Path
    ) -> bool:
        """Replace or delete one file, if it is as expected. The old one goes to `outgoing`."""
        place = self._repository / path
        if file_at(self._repository, path) != expected or not self._has_parents(path):
            return False
        remove(outgoing)
        if expected and incoming:
            replace_keeping_old(place, incoming, outgoing)
        elif expected:
            place.rename(outgoing)
        elif incoming and not create_new(place, incoming):
            return False
        if expected and file_at(outgoing.parent, outgoing.name) != expected:
            outgoing.replace(place)  # it was saved between our check and the rename
            return False
        if incoming:
            # A restored file must look newer than what was built from the patch.
            with contextlib.suppress(OSError):
                os.utime(place, follow_symlinks=False)
        return True

    def _change_folders(self, added: Mapping[str, int], removed: Mapping[str, int]) -> None:
        """Remove those of `removed` that are empty, and create `added` with their modes."""
        filled = {change.path for change in self._plan.files}
        for path in sorted(removed, reverse=True):
            folder = self._repository / path
            if self._has_parents(path) and (path in filled or folder != Path.cwd()):
                with contextlib.suppress(OSError):  # it is not empty
                    folder.rmdir()
        for path in sorted(added):
            if self._has_parents(path) and not os.path.lexists(self._repository / path):
                (self._repository / path).mkdir(added[path])

    def _has_parents(self, path: str) -> bool:
        return all(is_folder(self._repository / parent) for parent in parents(path))

    def _make_folders(self) -> None:
        for name in ("new", "old"):
            (self._folder / name).mkdir()

    def _new(self, path: str) -> Path:
        return self._folder / "new" / str(self._numbers[path])

    def _old(self, path: str) -> Path:
        return self._folder / "old" / str(self._numbers[path])
