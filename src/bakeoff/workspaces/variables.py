"""Gives a sandbox the variables of `env` and `pass_env`, and the ports of its services."""

import os
from collections.abc import Mapping
from dataclasses import replace

from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import SandboxSpec
from bakeoff.core.task import Environment
from bakeoff.workspaces.services import PORT_PREFIX, private_ports, with_ports

_NOT_EXPORTED = ("TMPDIR", "UID", "EUID", "PPID", "SHELLOPTS", "BASHOPTS")
"""Variables that are set when the sandbox starts. The backend chooses `TMPDIR`, and bash lets no
command set the others."""


def passed_values(environment: Environment) -> dict[str, str]:
    """Return the variables in `pass_env`. Raises `UsageError` if one is not set."""
    if unset := [name for name in environment.pass_env if name not in os.environ]:
        raise UsageError(
            f"pass_env names what is not set in your environment: {', '.join(unset)}",
            "export it, or remove it from pass_env; `set -a; . ./.env` exports all of a .env file",
        )
    return {name: os.environ[name] for name in environment.pass_env}


def passed_fingerprint(environment: Environment) -> str:
    """Return a hash of the values in `pass_env`, for a cache's key. It is "" if there are none."""
    values = passed_values(environment)
    return digest_of(ascii(values).encode()) if values else ""


def with_variables(
    spec: SandboxSpec, environment: Environment, extra: Mapping[str, str]
) -> SandboxSpec:
    """Add an environment's variables and ports to a spec. Those in `extra` overrule them."""
    ports = private_ports(environment)
    ports |= {name: int(port) for name, port in extra.items() if name.startswith(PORT_PREFIX)}
    passed = passed_values(environment)
    env = {**with_ports(environment.env, ports), **passed, **extra}
    outer = {name: env.pop(name) for name in (*extra, *_NOT_EXPORTED) if name in env}
    return replace(
        spec,
        env={**spec.env, **outer},
        inner_env=env,
        secrets=passed,
        own_ports=(*spec.own_ports, *ports.values()),
    )
