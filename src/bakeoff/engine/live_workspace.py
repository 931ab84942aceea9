"""Reads the changes in a workspace while its agent is still working."""

import tempfile
from pathlib import Path

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import BakeoffError
from bakeoff.core.task import Task
from bakeoff.engine.variants.setup import VariantSetup
from bakeoff.storage import Store, diff
from bakeoff.storage.readers import TemporaryStore
from bakeoff.workspaces import Workspace


class LiveWorkspace:
    """A read-only view of a workspace that is in use. Its methods block.

    They return None once the agent has stopped, because the files may be deleted from then on.
    """

    def __init__(
        self, store: Store, task: Task, workspace: Workspace, variant: VariantSetup
    ) -> None:
        self._store = store
        self._is_image = bool(task.environment.container)
        self._workspace = workspace
        self._variant = variant
        self._is_closed = False

    def close(self) -> None:
        """Note that the agent has stopped. A read that is in progress then returns None."""
        self._is_closed = True

    def changed_paths(self) -> tuple[str, ...] | None:
        """Return the paths that the agent has changed so far."""
        candidate = self._peek(self._store, names_only=True)
        return None if candidate is None else tuple(candidate.paths)

    def patch(self) -> bytes | None:
        """Return the agent's changes so far as a patch."""
        if self._is_image:
            message = "the agent works in a container's image, which can be read only once it ends"
            raise BakeoffError(message, "`bakeoff watch` shows its commands meanwhile")
        with tempfile.TemporaryDirectory() as folder:
            store = TemporaryStore(Path(folder), self._store)
            candidate = self._peek(store, names_only=False)
            return None if candidate is None else diff(store, candidate)

    def _peek(self, store: Store, *, names_only: bool) -> Candidate | None:
        try:
            candidate = self._workspace.peek(store, names_only=names_only)
        except OSError:
            if self._is_closed:
                return None
            raise
        if candidate is None or self._is_closed:
            return None
        return self._variant.without_own_files(candidate)[0]
