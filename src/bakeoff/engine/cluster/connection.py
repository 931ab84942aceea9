"""All calls into Ray: joining or starting a cluster, listing its machines, and running actors."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from bakeoff.core.errors import UsageError
from bakeoff.core.text import one_line
from bakeoff.engine.cluster.node import Node

_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Despite its name, Ray reads this variable on Linux too."""
_ADDRESS_HINT = "give the head's HOST:PORT or `auto`, on a machine that is one of its nodes"


class RayMachine(NamedTuple):
    """One node of a Ray cluster."""

    id: str
    name: str
    cores: float


def connect(address: str | None, stack: ExitStack) -> bool:
    """Join the cluster at `address`, or start one on this machine if it is None. This blocks.

    Return whether a cluster was started. Closing `stack` disconnects, and stops such a cluster.
    """
    stack.enter_context(_environment(_QUIET if address else _QUIET | _LOOPBACK_ONLY))
    try:
        import ray
        from ray._private import ray_constants, worker
    except ImportError:
        raise UsageError(
            "--executor ray needs the extra bakeoff[ray]",
            "in Bakeoff's clone, run: pip install '.[ray]'",
        ) from None
    if ray.is_initialized():
        if address:
            raise UsageError("this program has already joined Ray", "leave out ray_address")
        return False
    if address and address != "auto":
        _require_listener(address)
    # Ray reads _LOOPBACK_ONLY on import, and may have been imported before it was set.
    ray_constants.ENABLE_RAY_CLUSTER = bool(address)
    # Even with log_to_driver=False, Ray would report a dead worker in the output of --json.
    worker._worker_logs_enabled = False
    stack.callback(setattr, worker, "_worker_logs_enabled", True)
    stack.callback(ray.shutdown)
    try:
        ray.init(
            address or "local",
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.CRITICAL,
        )
    except Exception as error:
        failed = f"cannot join Ray at {address}" if address else "cannot start Ray"
        raise UsageError(failed, _ADDRESS_HINT if address else "", one_line(str(error))) from None
    return not address


def list_machines() -> list[RayMachine]:
    """Return the live nodes that have CPUs, which a head node often does not. This blocks."""
    import ray

    return [
        RayMachine(
            node["NodeID"], f"{node['NodeName']} ({node['NodeID'][:6]})", node["Resources"]["CPU"]
        )
        for node in ray.nodes()  # type: ignore[no-untyped-call]
        if node["Alive"] and node["Resources"].get("CPU")
    ]


def start_actor(machine: RayMachine) -> Any:
    """Start a `Node` actor on a machine. It ends when the driver does.

    The actor takes no arguments, because Ray would store them, and they would include keys.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    placement = NodeAffinitySchedulingStrategy(machine.id, soft=False)
    return ray.remote(Node).options(num_cpus=0, scheduling_strategy=placement).remote()


def stop_actor(actor: Any) -> None:
    import ray

    ray.kill(actor)


def _require_listener(address: str) -> None:
    """Raise `UsageError` if nothing listens at the address. Ray would retry for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=15).close()
    except ValueError:
        raise UsageError(f"--ray-address cannot be {address}", _ADDRESS_HINT) from None
    except OSError as error:
        reason = error.strerror or error
        raise UsageError(f"cannot reach Ray at {address}: {reason}", _ADDRESS_HINT) from None


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a `with` block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
