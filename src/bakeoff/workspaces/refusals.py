"""Notices that an agent could not install a package, and tells the user how to allow that."""

import json
from collections.abc import Sequence

from bakeoff.core.events import Event, Noted, Observed
from bakeoff.core.text import one_line
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.base import Ecosystem
from bakeoff.workspaces.factory import WorkspaceFactory

_MAX_OUTPUT = 20_000
"""How much of the end of a command's output is searched."""


def how_to_allow(hosts: Sequence[str]) -> str:
    """Return the flags, and the setting, that let sandboxes reach these hosts."""
    flags = " ".join(f"--allow-host {one_line(host)}" for host in hosts or ["HOST"])
    return f"add {flags}, or set allow_hosts = {json.dumps(hosts or ['HOST'])} in [sandbox]"


async def explain_offline(factory: WorkspaceFactory, output: str) -> str:
    """Return the remedy for a check that tried to download a package, or "" if it did not."""
    for ecosystem in ecosystems():
        if _was_offline(ecosystem, output):
            allow = how_to_allow(await factory.registry_hosts(ecosystem))
            return f"it needs packages, and checks are offline: install them here first, or {allow}"
    return ""


def _was_offline(ecosystem: Ecosystem, output: str) -> bool:
    end = output[-_MAX_OUTPUT:]
    return any(message in end for message in ecosystem.installer.offline_messages)


class InstallWatch:
    """Watches one agent's events, and warns once for each ecosystem."""

    def __init__(self, factory: WorkspaceFactory) -> None:
        self._factory = factory
        self._warned: set[str] = set()

    async def warnings(self, event: Event) -> list[Noted]:
        """Return the warnings for an event that shows a refused or offline install."""
        if not isinstance(event, Observed | Noted):
            return []
        warnings = []
        for ecosystem in ecosystems():
            if ecosystem.name in self._warned:
                continue
            match event:
                case Observed(text=text) if _was_offline(ecosystem, text):
                    hosts = await self._factory.registry_hosts(ecosystem)
                    if set(hosts) & set(self._factory.policy.allow_hosts):
                        continue  # pip says the same of a mistyped name
                case Noted(topic="refused_host", text=host):
                    hosts = await self._factory.registry_hosts(ecosystem)
                    if not any(known == host or known.startswith(f"{host}:") for known in hosts):
                        continue
                case _:
                    continue
            if ecosystem.name not in self._warned:  # another event may have come meanwhile
                self._warned.add(ecosystem.name)
                text = f"it could not reach the {ecosystem.name} registry to install a package"
                warnings.append(Noted("warning", f"{text}; to allow that, {how_to_allow(hosts)}"))
        return warnings
