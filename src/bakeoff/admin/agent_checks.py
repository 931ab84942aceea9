"""Checks that each agent can start, for `doctor`. No model is called."""

import asyncio
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from bakeoff.admin.findings import DoctorFinding
from bakeoff.agents import preflight
from bakeoff.agents.vendors import find_program, read_version, resolve_access
from bakeoff.config import (
    Settings,
    load_keys,
    select_agents,
    split_values,
)
from bakeoff.core.acp import preset_program
from bakeoff.core.agent import AGENTS, VENDORS, AgentSpec, Limits
from bakeoff.core.errors import BakeoffError
from bakeoff.engine.options import Options
from bakeoff.engine.variants.contents import check_variant
from bakeoff.llm import ModelHub
from bakeoff.workspaces import WorkspaceFactory


async def check_agents(
    settings: Settings, options: Options, factory: WorkspaceFactory | None
) -> list[tuple[DoctorFinding, AgentSpec | None]]:
    """Check the agents that the flags name, or else all of them.

    Return a finding for each, together with the agent if it is ready.
    """
    listed = [name for profile in settings.profiles.values() for name in profile.agents]
    needed = [*settings.agents, *listed]
    disabled = {name for name, table in settings.agents.items() if not table.enabled}
    agents, models = split_values(options.agents), split_values(options.models)
    is_chosen = bool(agents or models)

    async def examine(name: str, *, is_model: bool) -> tuple[DoctorFinding, AgentSpec | None]:
        try:
            (spec,) = select_agents(
                settings,
                agents=[] if is_model else [name],
                models=[name] if is_model else [],
                base_url=options.base_url,
                actions=options.actions,
            )
            warnings: list[str] = []
            if spec.variant:
                check_variant(settings, spec, warnings.append)
                spec = replace(spec, variant=None)  # --live tests only the model's connection
            description = await _check_agent(spec, factory, warnings.append)
            status: Literal["ok", "warning"] = "warning" if warnings else "ok"
            return DoctorFinding(f"agent {name}", status, description, "; ".join(warnings)), spec
        except BakeoffError as error:
            is_needed = is_chosen or (name in needed and name not in disabled)
            return DoctorFinding.of_error(f"agent {name}", error, needed=is_needed), None

    if not is_chosen:
        agents = list(dict.fromkeys([*VENDORS, *AGENTS.plugins(), *needed]))
    return await asyncio.gather(
        *(examine(name, is_model=False) for name in agents),
        *(examine(name, is_model=True) for name in models),
    )


async def _probe_acp(
    spec: AgentSpec, factory: WorkspaceFactory, warn: Callable[[str], None]
) -> str:
    """Start an ACP agent in an empty sandbox and describe it, or raise `BakeoffError`."""
    from bakeoff.agents.acp import AgentLaunch, probe

    launch = AgentLaunch.find(spec)
    with tempfile.TemporaryDirectory() as folder:
        async with factory.sandbox_in(Path(folder).resolve(), launch.mounts) as sandbox:
            try:
                return f"{await probe(sandbox, launch) or 'installed'}, speaks ACP"
            except BakeoffError as error:
                if preset_program(spec.command):
                    raise
                # Another command may need the workspace's files, an image or the gateway.
                warn(f"in an empty sandbox, {error.message}; {error.hint}")
                return "did not answer"


async def _check_agent(
    spec: AgentSpec, factory: WorkspaceFactory | None, warn: Callable[[str], None]
) -> str:
    """Check that an agent can start and return a description of it, or raise `BakeoffError`."""
    async with ModelHub(load_keys([spec])) as hub:
        await preflight(spec, hub, Limits(), warn)
        access = resolve_access(spec, hub, Limits()) if spec.kind in VENDORS else None
        endpoint = (access.spec if access else spec).endpoint
        if endpoint and not (access and access.login) and await hub.models(endpoint) is None:
            hint = f"set {endpoint.key_env or 'its key'} to a key that this endpoint takes"
            raise BakeoffError(f"{endpoint.base_url} refuses the key", hint)
    if spec.is_plugin:
        return f"the plug-in {spec.kind}"
    if not access:
        description = f"{endpoint.model} at {endpoint.base_url}" if endpoint else spec.kind
        if spec.kind == "acp" and factory:
            return await _probe_acp(spec, factory, warn) + (f", {description}" if endpoint else "")
        return description
    program, version = find_program(spec), None
    if factory:
        command, mounts = program.in_sandbox(in_image=False)
        with tempfile.TemporaryDirectory() as folder:
            async with factory.sandbox_in(Path(folder).resolve(), mounts) as sandbox:
                version = await read_version(sandbox, command)
    return f"{version or 'installed'} at {program.path}, using {access.source}"
