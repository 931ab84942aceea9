"""The copies of files that a chat's `/diff` compares with. All chats share one store of them."""

import os
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.candidate import Digest
from bakeoff.core.files import user_folder, write_atomic
from bakeoff.storage.store import Store


def chats_root() -> Path:
    return user_folder("XDG_STATE_HOME", ".local/state") / "chats"


class ChatCopies:
    """The store, and each chat's record of its starting tree. The methods block.

    Hold a `RootLock` on the store's folder while using it, so that `prune` leaves it alone.
    """

    def __init__(self) -> None:
        self._chats = chats_root()
        self.store = Store(self._chats / ".files")

    def start_of(self, chat_id: str) -> tuple[Digest, str] | None:
        """Return a chat's starting tree, or "" if it was not stored, and the chat's folder."""
        try:
            recorded = (self._chats / chat_id / "start").read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        tree, _, folder = os.fsdecode(recorded).partition("\n")
        return tree, folder

    def record_start(self, chat_id: str, tree: Digest, folder: Path) -> None:
        (self._chats / chat_id).mkdir(parents=True, exist_ok=True)
        write_atomic(self._chats / chat_id / "start", os.fsencode(f"{tree}\n{folder}"))

    def needed_blobs(self) -> Iterator[Digest]:
        """Yield the digests of the starting trees of the saved chats, and of their files."""
        starts = filter(None, (self.start_of(chat.name) for chat in self._chats.iterdir()))
        for tree in {tree for tree, _ in starts if tree and self.store.has(tree)}:
            yield tree
            yield from (entry.sha256 for entry in self.store.tree(tree).values())
