"""Saves and finds chats.

They are kept in the user's state folder and not in the repository, because a saved chat says where
its API key is sent.
"""

import json
import secrets
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bakeoff.core.agent import NO_REASONING, Actions
from bakeoff.core.codec import check_format, decode, encode
from bakeoff.core.errors import UsageError
from bakeoff.core.events import Event, Prompted
from bakeoff.core.files import write_json
from bakeoff.core.text import one_line
from bakeoff.core.url_keys import hide_keys
from bakeoff.core.version import FORMAT_VERSION
from bakeoff.storage.chat_copies import chats_root
from bakeoff.storage.ledger import TrialFolder
from bakeoff.storage.ledger.lock import is_alive, mark_alive
from bakeoff.storage.syncer import Syncer


@dataclass(frozen=True)
class ModelChoice:
    """A chat's model and how to call it, as the user gave them."""

    model: str
    base_url: str | None = None
    reasoning: str = NO_REASONING
    actions: Actions = "fences"


@dataclass(frozen=True)
class ChatHeader:
    """The contents of a chat's `chat.json`."""

    id: str
    folder: str
    choice: ModelChoice
    title: str = ""
    updated: float = 0.0


def saved_chats(folder: Path | None = None) -> list[ChatHeader]:
    """Return the chats of a folder, or of all folders, newest first. Skip unreadable ones."""
    headers = []
    for path in chats_root().glob("*/chat.json"):
        with suppress(UsageError):
            headers.append(_read_header(path))
    here = (header for header in headers if folder is None or header.folder == str(folder))
    return sorted(here, key=lambda header: -header.updated)


def find_chat(typed: str, folder: Path) -> ChatHeader:
    """Return the chat with this id or id prefix. `last` means the newest chat in `folder`."""
    if typed == "last":
        ids = [header.id for header in saved_chats(folder)[:1]]
    else:
        names = (path.parent.name for path in chats_root().glob("*/chat.json"))
        ids = [name for name in names if name.startswith(typed)]
    if len(ids) > 1:
        raise UsageError(f'"{typed}" could be {", ".join(ids[:5])}', "type more of the id")
    if not ids:
        raise UsageError(f'there is no chat "{typed}"', "`bakeoff chat --resume` lists them")
    return _read_header(chats_root() / ids[0] / "chat.json")


def _read_header(path: Path) -> ChatHeader:
    try:
        data = dict(json.loads(path.read_bytes()))
        check_format(data.get("version"), path)
        return replace(decode(ChatHeader, data), id=path.parent.name)
    except (OSError, ValueError, TypeError):
        raise UsageError(f"{path} is damaged", "restore it, or start a new chat") from None


class ChatLog:
    """One chat, locked and open for writing. A new chat is not saved until its first event."""

    def __init__(self, header: ChatHeader) -> None:
        self.header = header
        self._folder = TrialFolder(chats_root() / header.id)
        if is_alive(chats_root(), header.id):
            raise UsageError(f"the chat {header.id} is open elsewhere", "end it there first")
        self.events = self._folder.events()
        self._syncer = Syncer()
        chats_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        self._held = ExitStack()
        self._held.enter_context(mark_alive(chats_root(), header.id))
        self._held.callback(self._syncer.close)
        if self.events:
            self._folder.open_transcript()

    @classmethod
    def new(cls, folder: Path, choice: ModelChoice) -> "ChatLog":
        """Start a chat with a random id."""
        return cls(ChatHeader(secrets.token_hex(4), str(folder), choice))

    def write(self, event: Event) -> None:
        """Append an event to the transcript. The first message from the user becomes the title."""
        if not self.events:
            self._folder.open_transcript()
        self._folder.append(event)
        self._syncer.add(self._folder.transcript)
        self.events.append(event)
        if isinstance(event, Prompted) and event.role == "user":
            self.update(title=self.header.title or one_line(event.text, 60))

    def update(self, choice: ModelChoice | None = None, title: str = "") -> None:
        """Change the chat's model or title, and save its header with the current time."""
        old = self.header
        self.header = ChatHeader(
            old.id, old.folder, choice or old.choice, title or old.title, time.time()
        )
        if self.events:
            data = {"version": FORMAT_VERSION, **encode(self.header)}
            if url := self.header.choice.base_url:
                data["choice"]["base_url"] = hide_keys(url)[0]
            write_json(self._folder.path / "chat.json", data)

    def close(self) -> None:
        self._held.close()
