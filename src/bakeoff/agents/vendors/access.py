"""Choose how a CLI reaches its model: with an API key through the gateway, or with a login."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from bakeoff.agents.vendors.adapter import Adapter, Login, adapter_for, reasoning_level
from bakeoff.agents.vendors.own_settings import find_own_setup
from bakeoff.agents.vendors.programs import find_program
from bakeoff.config import PRESETS
from bakeoff.config.headers import SINGLE_HEADERS
from bakeoff.core.agent import AgentSpec, Endpoint, Limits
from bakeoff.core.errors import UsageError
from bakeoff.core.text import duration
from bakeoff.llm import ModelHub

_MIN_LOGIN_SECONDS = 600
"""How long a login must stay valid when trials have no wall-clock limit."""


@dataclass(frozen=True)
class Access:
    """The credential that a CLI will use: `login` if it is set, and otherwise an API key."""

    source: str
    """A description of the credential, to show to the user."""
    spec: AgentSpec
    """The agent, with its endpoint's `key_env` set to the name of its key in `ModelHub.keys`."""
    login: Login | None = None


async def preflight(
    spec: AgentSpec, hub: ModelHub, limits: Limits, warn: Callable[[str], None]
) -> None:
    """Raise `UsageError` if a vendor agent could not start. This makes no paid call."""
    adapter, level = adapter_for(spec.kind), reasoning_level(spec)
    find_program(spec)
    if level and level not in adapter.levels:
        raise UsageError(
            f'{adapter.title} has no reasoning level "{level}"',
            f"choose from: {', '.join(adapter.levels)}",
        )
    check_setup(spec, hub, warn)
    if not (access := resolve_access(spec, hub, limits)).login:
        await hub.preflight(access.spec)


def resolve_access(spec: AgentSpec, hub: ModelHub, limits: Limits) -> Access:
    """Return the credential that an agent will use, or raise `UsageError` if it has none.

    An API key is preferred, because the gateway keeps it outside the sandbox, whereas a login's
    token has to go inside.
    """
    adapter, endpoint = adapter_for(spec.kind), spec.endpoint
    assert endpoint
    check_setup(spec, hub)
    if not hub.lacks_key(endpoint):
        has_key = hub.key_for(endpoint)
        return Access(str(endpoint.key_env) if has_key else f"{endpoint.base_url}, no key", spec)
    # Never send a CLI's stored credential to another server.
    if not _is_official_endpoint(endpoint):
        message = f"{spec.name} needs a key for {endpoint.base_url}"
        raise UsageError(message, f"set {endpoint.key_env}")
    try:
        if login := adapter.find_login(spec):
            _refuse_headers(adapter, endpoint)
            _check_login_expiry(adapter, login, limits, endpoint)
            return Access("its login", spec, login)
        if stored := adapter.find_stored_key(spec):
            name = f"the {endpoint.provider} key of {adapter.title}"
            hub.keys[name] = stored
            return Access(name, replace(spec, endpoint=replace(endpoint, key_env=name)))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(
            f"{adapter.login_path()} does not hold a login that Bakeoff can read",
            f"run `{adapter.login_command}` again, or set {endpoint.key_env}",
        ) from None
    hint = f"set {endpoint.key_env}, or log in with `{adapter.login_command}`"
    if adapter.other_login_hint:
        hint += f", or {adapter.other_login_hint}"
    raise UsageError(f"{adapter.title} has no key and no login", adapter.login_advice or hint)


def check_setup(spec: AgentSpec, hub: ModelHub, warn: Callable[[str], None] | None = None) -> None:
    """Raise `UsageError` if the user has set the CLI up in a way that a trial would not follow.

    If the vendor's key is set, the user may intend to call the vendor, so this only warns.
    """
    adapter, endpoint = adapter_for(spec.kind), spec.endpoint
    assert endpoint
    if endpoint.problem:
        raise UsageError(*endpoint.problem)
    names_provider = spec.model != endpoint.model
    if names_provider or not _is_official_endpoint(endpoint):
        return
    folder, has_key = adapter.login_path().parent, bool(hub.key_for(endpoint))
    if not (own_setup := find_own_setup(spec.kind, folder, has_key=has_key)):
        return
    path, setting = own_setup
    message = f"{path} sets {setting.name}, but trials run {adapter.title} without that file"
    if not has_key:
        named = f"{spec.kind}:{adapter.provider}/MODEL"
        raise UsageError(message, f"{setting.remedy}; to call the vendor itself, name {named}")
    if warn:
        warn(f"{message}, and call {endpoint.base_url}; to change that, {setting.remedy}")


def _is_official_endpoint(endpoint: Endpoint) -> bool:
    """Return whether an endpoint is its provider's own API, not a proxy or another server."""
    preset = PRESETS.get(endpoint.provider or "")
    return preset is not None and f"{endpoint.base_url}/".startswith(f"{preset.base_url}/")


def _refuse_headers(adapter: Adapter, endpoint: Endpoint) -> None:
    """Raise `UsageError` if the endpoint has custom headers, which only the gateway can add."""
    if sources := [name for name in endpoint.header_sources if name not in SINGLE_HEADERS]:
        raise UsageError(
            f"{adapter.title} has only a login, which cannot carry the headers of {sources[0]}",
            f"set {endpoint.key_env}, or remove those headers",
        )


def _check_login_expiry(adapter: Adapter, login: Login, limits: Limits, endpoint: Endpoint) -> None:
    """Raise `UsageError` if a login could expire before a trial that starts now has ended."""
    needed = limits.wall_seconds or _MIN_LOGIN_SECONDS
    if login.expires is None or (left := login.expires - time.time()) >= needed:
        return
    remedies = []
    if needed < adapter.login_seconds:
        remedies.append(f"renew it with `{adapter.login_command}`")
    elif left < 120:
        shorter = f"--wall {adapter.login_seconds / 2:.0f}"
        remedies.append(f"renew it with `{adapter.login_command}` and give trials {shorter}")
    if left >= 120:  # suggest half of the remaining time, so that trials that start later also fit
        remedies.append(f"give trials less time, such as --wall {left // 120 * 60:.0f}")
    state = f"expires in {duration(left)}" if left > 0 else "has expired"
    raise UsageError(
        f"the login of {adapter.title} {state}, and a trial may take {duration(needed)}",
        ", or ".join([*remedies, f"set {endpoint.key_env}"]),
    )
