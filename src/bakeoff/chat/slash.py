"""A chat's slash commands, such as /model and /cost."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bakeoff.chat.connect import Connector
from bakeoff.chat.log import ChatHeader, ChatLog, ModelChoice, find_chat, saved_chats
from bakeoff.chat.session import ChatSession
from bakeoff.chat.ui import ChatUI
from bakeoff.config import REASONING_LEVELS
from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.events import Event, Prompted, Replied, Running, Tally, usage_of
from bakeoff.core.text import count, spending
from bakeoff.core.usage import Usage
from bakeoff.llm import context_window

HELP = {
    "/help": "show this",
    "/model [NAME]": "change the model, or choose from the endpoint's list",
    "/reasoning [LEVEL]": "show or change the level of reasoning",
    "/cost": "show this chat's tokens and dollars",
    "/diff": "show what has changed in the files during this chat",
    "/compact": "replace the conversation with a summary of it",
    "/clear": "start a new chat; this one stays saved",
    "/history": "show this chat from its start",
    "/resume [ID]": "open an earlier chat",
    "/exit": "leave; so does Ctrl-D",
    "!COMMAND": "run a command yourself; the model sees it with your next message",
}
NAMES = [usage.split()[0] for usage in HELP if usage.startswith("/")]
_MAX_LISTED = 20
_RECENT_EVENTS = 12


def parse_slash_command(message: str) -> tuple[str, str] | None:
    """Return a slash command's name and argument, or None for a message such as `/usr/bin`."""
    match = re.fullmatch(r"(/[A-Za-z]+)(?: +(.*))?", message)
    return (match[1].lower(), match[2] or "") if match else None


async def pick_chat(ui: ChatUI, folder: Path) -> ChatHeader | None:
    """List this folder's chats, and let the user choose one."""
    headers = saved_chats(folder)
    if not headers:
        ui.say("There are no chats in this folder yet.")
        return None
    listed = dict(enumerate(headers[:_MAX_LISTED] if ui.is_terminal else headers, start=1))
    rows = [
        (number, chat.id, _format_time(chat.updated), chat.choice.model, chat.title)
        for number, chat in listed.items()
    ]
    ui.table([">#", "id", "last used", "model", "began with"], rows)
    answer = ui.is_terminal and (await ui.ask("Open which? (a number or an id) ")).strip()
    if not answer:
        return None
    by_number = {str(number): chat for number, chat in listed.items()}
    return by_number.get(answer) or find_chat(answer, folder)


class SlashCommands:
    """Runs the slash commands. The command `/NAME` is handled by the method `_NAME`."""

    def __init__(self, session: ChatSession, connector: Connector, ui: ChatUI) -> None:
        self._session = session
        self._connector = connector
        self._ui = ui

    async def run(self, name: str, argument: str) -> None:
        if name not in NAMES:
            raise UsageError(f"there is no command {name}", did_you_mean(name, NAMES))
        handler: Callable[[str], Awaitable[None]] = getattr(self, f"_{name[1:]}")
        await handler(argument)

    def status(self) -> str:
        """Return the status line: the model, and the tokens and dollars used so far."""
        spec, events = self._session.spec, self._session.log.events
        name = f"{spec.model} ({spec.reasoning})" if spec.reasoning != "none" else f"{spec.model}"
        usages = [usage for usage in map(usage_of, events) if usage]
        if not usages:
            return name
        sent, received = (
            _total_tokens(usages, kind) for kind in ("prompt_tokens", "completion_tokens")
        )
        facts = [name, f"tokens {sent} in, {received} out"]
        if used := _context_tokens(events):
            window = context_window(spec)
            facts.append(f"context {used:,}" + (f" ({used / window:.0%})" if window else ""))
        return " · ".join([*facts, _format_cost(Tally.of(events).usage)])

    async def show_recent(self) -> None:
        """Show the last few events of a chat that was resumed."""
        header = self._session.log.header
        self._ui.say(f"Resumed {header.id}: {header.title}")
        if header.folder != str(self._session.folder):
            self._ui.say(
                f"It began in {header.folder}; commands now run in {self._session.folder}."
            )
        self._replay(self._session.log.events[-_RECENT_EVENTS:])
        await self._session.close_open_commands()

    async def _help(self, _: str) -> None:
        self._ui.table(["command", "does"], HELP.items())
        self._ui.say("Alt-Enter, or \\ and Enter, starts a new line. Ctrl-C stops a turn.")

    async def _model(self, name: str) -> None:
        choice = self._session.log.header.choice
        await self._choose(
            replace(choice, model=name) if name else await self._connector.pick_model(choice)
        )

    async def _reasoning(self, level: str) -> None:
        if level:
            await self._choose(replace(self._session.log.header.choice, reasoning=level))
        else:
            levels = ", ".join(REASONING_LEVELS)
            self._ui.say(f"Reasoning is {self._session.spec.reasoning}. The levels are {levels}.")

    async def _cost(self, _: str) -> None:
        events = self._session.log.events
        usages, total = [usage for usage in map(usage_of, events) if usage], Tally.of(events).usage
        kinds = ("prompt", "cached", "completion", "reasoning")
        self._ui.table(
            [f">{kind}" for kind in kinds],
            [[_total_tokens(usages, f"{kind}_tokens") for kind in kinds]],
        )
        source = f" ({total.cost_source})" if usages and total.cost_usd is not None else ""
        self._ui.say(f"{count(len(usages), 'call')}, {_format_cost(total)}{source}")

    async def _diff(self, _: str) -> None:
        if patch := await self._session.changes():
            self._ui.patch(patch)
        else:
            self._ui.say("No file has changed in this chat.")

    async def _compact(self, _: str) -> None:
        await self._session.compact()
        self._ui.say("The chat continues from this summary.")

    async def _clear(self, _: str) -> None:
        self._switch(ChatLog.new(self._session.folder, self._session.log.header.choice))
        self._ui.say("This is a new chat.")

    async def _history(self, _: str) -> None:
        self._replay(self._session.log.events)

    async def _resume(self, typed: str) -> None:
        session = self._session
        header = (
            find_chat(typed, session.folder) if typed else await pick_chat(self._ui, session.folder)
        )
        if header and header.id != session.log.header.id:
            spec = await self._connector.connect(header.choice)
            self._switch(ChatLog(header))
            session.spec = spec
            await self.show_recent()

    async def _choose(self, choice: ModelChoice) -> None:
        """Switch the chat to another model or level of reasoning."""
        self._session.spec = spec = await self._connector.connect(choice)
        self._session.log.update(choice)
        self._ui.say(f"The model is {spec.model}, with reasoning {spec.reasoning}.")

    def _switch(self, log: ChatLog) -> None:
        self._session.log.close()
        self._session.log = log

    def _replay(self, events: Sequence[Event]) -> None:
        """Show earlier events as they appeared when they happened."""
        for event in events:
            if isinstance(event, Prompted) and event.role == "user":
                self._ui.say(f"\n> {event.text}")
            elif isinstance(event, Running):
                self._ui.command(event.command)
            else:
                self._session.show(event)


def _total_tokens(usages: Sequence[Usage], kind: str) -> str:
    """Format the sum of one token count. "+" marks a sum with unknown parts, and "?" no sum."""
    counts = [getattr(usage, kind) for usage in usages]
    known = sum(filter(None, counts))
    return f"{known:,}" if None not in counts else f"{known:,}+" if known else "?"


def _format_cost(usage: Usage) -> str:
    return spending(usage).replace("unknown", "cost unknown")


def _context_tokens(events: Sequence[Event]) -> int:
    """Return the conversation's size in tokens after the newest reply, or 0 if unknown."""
    for event in reversed(events):
        if isinstance(event, Prompted) and event.role == "system":
            break
        if isinstance(event, Replied) and event.usage:
            return (event.usage.prompt_tokens or 0) + (event.usage.completion_tokens or 0)
    return 0


def _format_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
