"""Applies a variant to one workspace, sees what the agent uses, and keeps it out of the patch.

Files are put in place by a script in the sandbox, so that containers get them in the same way, and
so that nothing outside follows a link that an agent made.
"""

import asyncio
import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self

from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import InfrastructureError
from bakeoff.core.events import Ended, Event, Noted, Replied, Running
from bakeoff.core.files import MAX_REPORT_BYTES, read_untrusted
from bakeoff.core.isolation import Mount, SandboxExtras
from bakeoff.core.outcomes import ExitStatus, Stop, has_finished
from bakeoff.core.protocols import Sandbox
from bakeoff.core.task import Task
from bakeoff.core.text import one_line
from bakeoff.core.variant import (
    MCP_START_SECONDS,
    McpServer,
    Variant,
    server_label,
    skill_label,
)
from bakeoff.engine.variants.files import is_under, task_caveats, workspace_files
from bakeoff.engine.variants.skills import SKILL_FILE, read_header
from bakeoff.engine.variants.support import own_keys
from bakeoff.storage import Store
from bakeoff.storage.folders import parents
from bakeoff.workspaces import Workspace
from bakeoff.workspaces.workspace import on_disk

_STATE = ".bakeoff-variant"
"""A folder in the home, which lasts as long as the workspace does."""
_SKILL_TOOLS = ("skill", "activate_skill")
_SCRIPT_SECONDS = 300
_SERVER_HINT = (
    "try its command in `bakeoff shell`; a program outside the workspace needs allow_read under "
    "[sandbox], and a download needs allow_hosts"
)


class VariantSetup:
    """An agent's variant in the workspace of one attempt. Get one from `stage`.

    For an agent without a variant it adds nothing, and runs nothing in the sandbox.
    """

    def __init__(self, store: Store, agent: AgentSpec, task: Task, workspace: Workspace) -> None:
        self._store, self._agent, self._task, self._workspace = store, agent, task, workspace
        self._variant = agent.variant or Variant()
        self._added = workspace_files(store, self._variant)
        self._paths = (*self._variant.removed, *self._added)
        self._is_image = bool(task.environment.container)
        self._seen_skills: set[str] = set()

    @classmethod
    async def stage(cls, store: Store, agent: AgentSpec, task: Task, workspace: Workspace) -> Self:
        """Write the files that the workspace's sandboxes need, and return the setup."""
        setup = cls(store, agent, task, workspace)
        if agent.variant:
            await on_disk(setup._write_files, "copy the variant's files")
        return setup

    @cached_property
    def _mount(self) -> Mount:
        """The folder that holds the variant's files. First use creates it."""
        return self._workspace.stage("variant", "read")

    @property
    def _state(self) -> Path:
        return self._workspace.home / _STATE

    @property
    def skills(self) -> Path | None:
        """The folder in the sandbox that holds a folder for each skill."""
        return self._mount.target / "skills" if self._variant.skills else None

    @property
    def server_commands(self) -> dict[str, list[str]]:
        """The arguments that start each MCP server in the sandbox."""
        names = (server.name for server in self._variant.mcp_servers)
        return {name: ["bash", str(self._mount.target / f"server-{name}.sh")] for name in names}

    async def caveats(self) -> list[Noted]:
        """Return a note for each reason why this trial may not test the variant's files."""
        if not self._variant.has_files:
            return []
        caveats = await asyncio.to_thread(task_caveats, self._store, self._agent, self._task)
        return [Noted("caveat", caveat) for caveat in caveats]

    def prompt(self) -> str:
        """Return the text to add to the prompt. It lists the skills, unless the CLI will."""
        parts = [self._variant.prompt] if self._variant.prompt else []
        if self._variant.skills and "skills" not in own_keys(self._agent.kind):
            lines = ["You have these skills. When one fits your work, read its file and follow it."]
            for name in self._variant.skills:
                path = f"skills/{name}/{SKILL_FILE}"
                header = read_header((self._mount.source / path).read_text("utf-8"), path)
                description = " ".join(str(header["description"]).split())
                lines.append(f"- {name} ({self._mount.target / path}): {description}")
            parts.append("\n".join(lines))
        return "".join(f"\n\n{part}" for part in parts)

    def _write_files(self) -> None:
        """Write the variant's contents and its servers' scripts into the staged folder."""
        folder = self._mount.source
        if self._variant.contents:
            self._store.extract(self._store.tree(self._variant.contents), folder)
        for name in ("mcp_launcher.sh", "mcp_probe.sh"):
            (folder / name).write_bytes(files(__package__).joinpath(name).read_bytes())
        for server in self._variant.mcp_servers:
            (folder / f"server-{server.name}.sh").write_text(self._server_script(server))

    def extend(self, extras: SandboxExtras) -> SandboxExtras:
        """Return a sandbox's extras with the variant's folder and variables."""
        if not self._agent.variant:
            return extras
        mounts = (self._mount, *extras.mounts)
        return replace(extras, mounts=mounts, workspace_env=dict(self._variant.env))

    async def apply(self, sandbox: Sandbox, private: Collection[str] = ()) -> None:
        """Put the files in place, and try each MCP server. Raise `Stop` if one does not start.

        `private` names the variables that must not be written to disk, such as a login.
        """
        if not self._agent.variant:
            return
        state = shlex.quote(str(self._state))
        lines = [f"mkdir -p {state}"]
        if self._variant.mcp_servers:
            lines.append(f"(unset {shlex.join(private)}; export -p) >{state}/environment")
        # A resumed workspace keeps what the agent has made of the files.
        lines += [f"[ ! -e {state}/applied ] || exit 0", *self._file_commands()]
        if self._variant.personal:
            home = shlex.quote(f"{self._mount.target}/home/.")
            lines.append(f"cp -Rn {home} ~/ || true")  # some versions fail when they skip a file
        await _run_script(sandbox, [*lines, f": >{state}/applied"])
        for server in self._variant.mcp_servers:
            await self._try_server(sandbox, server)

    def skills_used(self, event: Event) -> list[Noted]:
        """Return a note for each skill that this event is the first to load or read."""
        if not self._variant.skills:
            return []
        calls = event.calls if isinstance(event, Replied) else ()
        texts = [event.command] if isinstance(event, Running) else [c.arguments for c in calls]
        if isinstance(event, Replied) and not calls:  # some agents put commands in code blocks
            texts = event.text.split("```")[1::2]
        loads = [call.arguments for call in calls if call.name.lower() in _SKILL_TOOLS]
        used = [
            name
            for name in self._variant.skills
            if name not in self._seen_skills and _uses_skill(name, texts, loads)
        ]
        self._seen_skills.update(used)
        return [Noted("used", skill_label(name)) for name in used]

    def servers_used(self) -> list[Noted]:
        """Return a note for each MCP server that had one of its tools called."""
        called = (name for name in self.server_commands if self._got_request(name, "call"))
        return [Noted("used", server_label(name)) for name in called]

    def checked_ending(self, ending: Ended) -> Ended:
        """Return the ending, or a set-up error if the agent finished without a server's tools."""
        if has_finished(ending.exit_status):
            for name in self.server_commands:
                if not (self._got_request(name, "list") or self._got_request(name, "call")):
                    message = f"the agent never got the tools of the {server_label(name)}"
                    if ending.exit_status is not ExitStatus.SUBMITTED:
                        message += f"; {ending.message}"
                    hint = "check that its settings and extra_args allow MCP servers"
                    return Ended(ExitStatus.REQUEST_ERROR, message, hint)
        return ending

    async def freeze(self) -> tuple[Candidate, tuple[str, ...]]:
        """Freeze the workspace as if the variant's paths were untouched.

        Also return the paths that were left out. They include the variant's files that the agent
        changed.
        """
        if self._is_image and self._paths:  # the image itself is scored, so put its files back
            async with self._workspace.sandbox() as sandbox:
                await _run_script(sandbox, list(self._restore_commands()))
        return self.without_own_files(await self._workspace.freeze())

    def without_own_files(self, candidate: Candidate) -> tuple[Candidate, tuple[str, ...]]:
        """Return a candidate without the variant's paths, and the paths that were left out."""
        if not self._paths:
            return candidate, self._workspace.left_out
        folders = {parent for path in self._paths for parent in parents(path)}
        changed, edited = {}, []
        for path, entry in candidate.changed.items():
            if is_under(path, self._paths):
                edited += [path] if entry != self._added.get(path) else []
            elif not (path in folders and entry.type == "dir"):
                changed[path] = entry
        deleted = tuple(
            path
            for path in candidate.deleted
            # If the agent put a file in place of a folder, all that was in the folder has to go.
            if any(parent in changed for parent in parents(path))
            or not (path in folders or is_under(path, self._paths))
        )
        own_paths = (*self._paths, *(f"{folder}/" for folder in folders))
        others = (path for path in self._workspace.left_out if not is_under(path, own_paths))
        left_out = tuple(sorted({*others, *edited}))
        return replace(candidate, changed=changed, deleted=deleted), left_out

    def _file_commands(self) -> Iterator[str]:
        """Yield the commands that change the workspace, and that hide the changes from git."""
        if not self._paths:
            return
        for index, path in enumerate(self._paths):
            name = shlex.quote(f"./{path}")
            if self._is_image:
                saved = shlex.quote(f"{self._state}/original-{index}")
                yield f"if [ -e {name} ] || [ -L {name} ]; then mv {name} {saved}; fi"
            else:
                yield f"rm -rf {name}"
        for path in self._added:
            name, source = f"./{path}", f"{self._mount.target}/workspace/{path}"
            yield shlex.join(["mkdir", "-p", name.rpartition("/")[0]])
            yield shlex.join(["cp", source, name])
        patterns = ["/" + re.sub(r"[][*? ]", r"\\\g<0>", path) for path in self._added]
        yield "if git rev-parse --is-inside-work-tree &>/dev/null; then"
        yield f"git --literal-pathspecs ls-files -z -- {shlex.join(self._paths)} |"
        yield "git update-index --skip-worktree -z --stdin"
        yield 'exclude=$(git rev-parse --git-path info/exclude); mkdir -p "${exclude%/*}"'
        yield f"printf '\\n%s\\n' {shlex.join(patterns)} >>\"$exclude\""
        yield "fi"

    def _restore_commands(self) -> Iterator[str]:
        """Yield the commands that undo `_file_commands` in an image."""
        marker = shlex.quote(f"{self._state}/applied")
        yield f"[ -e {marker} ] || exit 0; set +e"  # the tests will show any damage
        for index, path in reversed(list(enumerate(self._paths))):
            name, saved = shlex.quote(f"./{path}"), shlex.quote(f"{self._state}/original-{index}")
            yield f"rm -rf {name}; if [ -e {saved} ] || [ -L {saved} ]; then mv {saved} {name}; fi"
        yield f"rm {marker}"

    def _server_script(self, server: McpServer) -> str:
        """Return the script that starts an MCP server through `mcp_launcher.sh`."""
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in server.env)
        launcher, workspace = self._mount.target / "mcp_launcher.sh", self._workspace.workspace
        arguments = (launcher, self._state, server.name, workspace, exports + server.command)
        return f"exec bash {shlex.join(map(str, arguments))}\n"

    async def _try_server(self, sandbox: Sandbox, server: McpServer) -> None:
        """Start an MCP server in the sandbox, and raise `Stop` unless it lists some tools."""
        probe = ["bash", f"{self._mount.target}/mcp_probe.sh", str(MCP_START_SECONDS)]
        probe += self.server_commands[server.name]
        clear_marker = ["rm", "-f", f"{self._state}/{server.name}.list"]
        done = await sandbox.run(
            f"{shlex.join(probe)}; {shlex.join(clear_marker)}",
            timeout=3 * MCP_START_SECONDS,
            limit=MAX_REPORT_BYTES,
            split=True,
        )
        try:
            if json.loads(done.output)["result"]["tools"]:
                return
            problem = "offers no tools"
        except (ValueError, LookupError, TypeError):
            output = one_line(done.output or done.errors[-500:], 500)
            problem = f"does not start: {output or 'it gave no answer on its standard output'}"
        message = f"the {server_label(server.name)} {problem}"
        raise Stop(ExitStatus.REQUEST_ERROR, message, _SERVER_HINT)

    def _got_request(self, server: str, method: str) -> bool:
        """Return whether a server got the request `tools/METHOD`, which its launcher records."""
        marker = f"{_STATE}/{server}.{method}"
        return read_untrusted(self._workspace.host_home, marker, 0) is not None


def _uses_skill(name: str, commands: Iterable[str], loads: Iterable[str]) -> bool:
    """Return whether a command names a skill's files, or a call of a skill tool loads it."""
    in_path = rf"skills/{name}/|(?<![\w-]){name}/SKILL\.md"
    in_arguments = f'"(skill|name|command)": *"/?{name}"'
    is_read = any(re.search(in_path, command) for command in commands)
    return is_read or any(re.search(in_arguments, arguments) for arguments in loads)


async def _run_script(sandbox: Sandbox, lines: list[str]) -> None:
    done = await sandbox.run("\n".join(["set -e", *lines]), timeout=_SCRIPT_SECONDS)
    if done.exit_code != 0:
        message = f"the variant's files cannot be put in place: {one_line(done.output)}"
        raise InfrastructureError(message, "check that the agent's user can write there")
