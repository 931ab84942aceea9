"""Chooses a sandbox backend, and tests it before anything is spent."""

import os
import sys

from bakeoff.core.errors import InfrastructureError, UsageError, did_you_mean
from bakeoff.core.isolation import SANDBOXES, Capabilities, Policy
from bakeoff.sandbox.backend import BaseBackend, Notify
from bakeoff.sandbox.hosts import parse_patterns
from bakeoff.sandbox.linux import landlock


async def choose_backend(policy: Policy, notify: Notify, *, images: bool = False) -> BaseBackend:
    """Return the backend that the policy names. Raises `UsageError` if it does not work here.

    `images` says that some task has an image, which makes `auto` mean `container`.
    """
    _check_policy(policy, notify)
    name = policy.backend
    if SANDBOXES.is_plugin(name):
        return await _create_plugin(name, policy, notify)
    if name == "auto" and not images and sys.platform == "darwin":
        name = "srt"
    if name not in ("none", "srt") and sys.platform != "linux":
        wanted = "container" if images and name == "auto" else name
        raise UsageError(
            f'the sandbox "{wanted}" needs Bakeoff itself to run on Linux',
            "install Bakeoff inside a Linux VM or a dev container"
            + ("" if images else ", or on macOS use --sandbox srt"),
        )
    if name != "auto":
        return await _create(name, policy, notify)
    if images:
        return await _create("container", policy, notify)
    try:
        return await _create("bubblewrap", policy, notify)
    except UsageError as error:
        return await _fall_back_to_landlock(error, policy, notify)


def _check_policy(policy: Policy, notify: Notify) -> None:
    """Raise `UsageError` for an unknown backend, an invalid host, or `/` as an allowed path."""
    if policy.backend != "auto" and policy.backend not in SANDBOXES:
        hint = did_you_mean(policy.backend, ["auto", *SANDBOXES.names()])
        raise UsageError(f'unknown sandbox "{policy.backend}"', hint)
    parse_patterns(policy.allow_hosts + policy.deny_hosts)
    for path in (*policy.allow_read, *policy.allow_write):
        if os.path.realpath(path) == "/":
            hint = "name the folders that are needed, or use --sandbox none"
            raise UsageError("[sandbox] cannot open the whole file system", hint)
        if not os.path.exists(path):
            notify(f"[sandbox] opens {path}, which does not exist")


async def _create(name: str, policy: Policy, notify: Notify) -> BaseBackend:
    backend_class = SANDBOXES.load(name)
    if not (isinstance(backend_class, type) and issubclass(backend_class, BaseBackend)):
        raise TypeError("it is not a subclass of bakeoff.plugins.BaseBackend")
    return await backend_class.create(policy, notify)


async def _create_plugin(name: str, policy: Policy, notify: Notify) -> BaseBackend:
    """Create and probe a plug-in's backend, and tell the user what it does not isolate."""
    try:
        with SANDBOXES.blame(name, "start"):
            backend = await _create(name, policy, notify)
            backend.name = name  # results record it, and a Ray node finds the plug-in by it
            if not isinstance(getattr(backend, "capabilities", None), Capabilities):
                raise TypeError("it has no `capabilities`")
            await backend.probe(policy)
    except InfrastructureError as error:
        message = f'the sandbox "{name}" does not work here: {error}'
        raise UsageError(message, error.hint or "choose another with --sandbox") from None
    if not backend.capabilities.files:
        notify(f"sandbox: under {name}, agents can read and change all your files, keys included")
    if not backend.capabilities.filters_egress:
        notify(f"sandbox: under {name}, the network is open")
    return backend


async def _fall_back_to_landlock(error: UsageError, policy: Policy, notify: Notify) -> BaseBackend:
    """Use Landlock after bubblewrap failed with `error`, but only if it can confine signals."""
    version = landlock.landlock_version()
    if version >= landlock.WITH_SCOPES:
        reason = f"({error.message}; {error.hint})"
        return await _create("landlock", policy, lambda notice: notify(f"{notice} {reason}"))
    weaker = "landlock, which cannot confine signals on this kernel"
    other = weaker if version >= landlock.WITH_TRUNCATE else "container"
    raise UsageError(error.message, f"{error.hint}; or use --sandbox {other}")
