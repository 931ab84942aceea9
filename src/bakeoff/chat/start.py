"""`chat`: picks the model, opens the chat and reads the user's messages until they leave."""

from contextlib import AsyncExitStack, suppress
from dataclasses import replace

from bakeoff.chat.connect import Connector
from bakeoff.chat.log import ChatHeader, ChatLog, ModelChoice, find_chat, saved_chats
from bakeoff.chat.session import ChatSession
from bakeoff.chat.slash import NAMES, SlashCommands, parse_slash_command, pick_chat
from bakeoff.chat.ui import ChatUI, Interrupted
from bakeoff.config import split_values
from bakeoff.core.errors import BakeoffError, UsageError
from bakeoff.core.events import Prompted
from bakeoff.core.observer import Observer
from bakeoff.core.result import Result
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.runtime import open_runtime
from bakeoff.llm import ModelHub
from bakeoff.storage.chat_copies import chats_root
from bakeoff.storage.ledger import TrialFolder


async def chat(options: Options, observer: Observer, ui: ChatUI, *, yes: bool = False) -> Result:
    """Run a chat until the user leaves.

    If `options.resume` is "", the user picks from the earlier chats. With `yes`, commands run in a
    sandbox without approval.
    """
    if not yes and (options.sandbox or options.allow_hosts):
        raise UsageError("a command that you approve runs outside any sandbox", "add --yes")
    async with AsyncExitStack() as stack:
        project = stack.enter_context(Project(options, observer, chats_root()))
        hub = await stack.enter_async_context(ModelHub({}))
        folder, connector = options.cwd.resolve(), Connector(project, hub, ui)
        try:
            header = find_chat(options.resume, folder) if options.resume else None
            if options.resume == "" and not (header := await pick_chat(ui, folder)):
                return Result("chat")
            choice = _initial_choice(project, header)
            choice = choice if choice.model else await connector.pick_model(choice)
            spec = await connector.connect(choice)
        except Interrupted:
            return Result("chat", "aborted")
        runtime = await stack.enter_async_context(open_runtime(project)) if yes else None
        log = ChatLog(replace(header, choice=choice)) if header else ChatLog.new(folder, choice)
        session = ChatSession(project, hub, runtime, ui, log, spec)
        try:
            await session.shell()  # fail now, before anything is spent
            where = "in a sandbox, without asking" if yes else "as you, once you approve"
            ui.say(f"Commands run in {folder}, {where}. /help lists what you can type.")
            failed = await _converse(session, SlashCommands(session, connector, ui), ui)
        finally:
            session.log.close()
            await session.close_shell()
        if session.log.events:
            ui.say(f"`bakeoff chat --resume {session.log.header.id}` resumes this chat.")
        # A script learns of a failed turn only from the exit status.
        failed_in_script = failed and not ui.is_terminal
        return Result("chat", "failed" if failed_in_script else "succeeded", session.log.header.id)


def _initial_choice(project: Project, header: ChatHeader | None) -> ModelChoice:
    """Return the model to start with.

    Flags come first, then the resumed chat's own model, then that of the newest saved chat.
    """
    options = project.options
    specs, levels = project.select_agents(None), split_values(options.reasoning)
    if len(specs) > 1 or len(levels) > 1:
        raise UsageError("a chat has one model", "name one; /model changes it later")
    if specs and specs[0].kind != "builtin":
        hint = f"a bare `bakeoff` opens other agents: try `bakeoff --agent {specs[0].name}`"
        raise UsageError(f"{specs[0].name} is not the built-in agent", hint)
    if specs and (variant := specs[0].variant):
        message = f"{specs[0].name} has {' and '.join(variant.keys)}, which only a trial can have"
        raise UsageError(message, f"use --model {specs[0].model}")
    choice = header.choice if header else ModelChoice("")
    if specs and header:
        choice = replace(choice, model=specs[0].model or "")
    elif specs:
        choice = ModelChoice(specs[0].model or "", None, specs[0].reasoning, specs[0].actions)
    elif not header and not options.base_url:
        choice = next(
            (saved.choice for saved in saved_chats() if not saved.choice.base_url), choice
        )
    return ModelChoice(
        choice.model,
        options.base_url or choice.base_url,
        levels[0] if levels else choice.reasoning,
        options.actions or choice.actions,
    )


async def _converse(session: ChatSession, slash: SlashCommands, ui: ChatUI) -> bool:
    """Read and answer messages until the user leaves. Return whether any turn failed."""
    if session.log.events:
        await slash.show_recent()
    failed, earlier = False, _earlier_messages(session)
    while (message := await ui.read(slash.status(), earlier, NAMES)) is not None:
        if not (message := message.strip()):
            continue
        earlier.append(message)
        command = parse_slash_command(message)
        if command and command[0] in ("/exit", "/quit"):
            break
        try:
            with ui.turn():
                if message.startswith("!"):
                    await session.run_for_user(message[1:].strip())
                else:
                    await (slash.run(*command) if command else session.answer(message))
        except Interrupted:
            ui.say("Interrupted.")
        except BakeoffError as error:
            failed = True
            ui.error(error)
    return failed


def _earlier_messages(session: ChatSession) -> list[str]:
    """Return the messages for the up arrow: this chat's, or those of the folder's last chat."""
    events = session.log.events
    for header in () if events else saved_chats(session.folder)[:1]:
        with suppress(BakeoffError):
            events = TrialFolder(chats_root() / header.id).events()
    return [event.text for event in events if isinstance(event, Prompted) and event.role == "user"]
