"""Encodes values as the bytes that stored hashes are made from. These must never change.

If they did, stored results would be refused as the results of other tasks, or scored again. So the
names and versions here are written out, and none follows a Python name or `FORMAT_VERSION`.

Each type has a list of the fields that the first release knew. A field that is added later is
hashed whenever it is not at its default, so its default must mean "as before" and must stay. A
field that does not affect results says so with `metadata={"hashed": False}`. Note that 60 and
60.0 have different encodings.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bakeoff.core.agent import AgentSpec
    from bakeoff.core.candidate import Candidate, Entry, Tree
    from bakeoff.core.task import Environment, Task, Verifier

ENTRY_LENGTH = 4
"""An entry is its type, mode, SHA-256 and size, and then perhaps an object of added fields."""


def _names(text: str) -> dict[str, str]:
    """Parse a list of stored names into a map from each to its attribute.

    If an attribute is renamed, write `stored_name=attribute` so that the hash stays the same.
    """
    pairs = (word.partition("=") for word in text.split())
    return {stored: attribute or stored for stored, _, attribute in pairs}


_CANDIDATE = _names("base changed deleted image")
_VERIFIER = _names(
    "command format files timeout_seconds report pass_score protect required setup service "
    "undo_hooks fail_to_pass pass_to_pass role"
)
_SERVICE = _names("start base_url readiness_url readiness_seconds token_env external")
_ROLE = _names("user env hosts")
_ENVIRONMENT = _names("setup share share_root env mount allow_hosts image container")
_CONTAINER = _names("is_built build_seconds cpus memory_mb health agent solution")
_TASK = _names(
    "id version instruction base template extensions solution verifier environment context "
    "history drop_ignored"
)
_AGENT = _names("name kind model reasoning actions command binary extra_args endpoint price")
_RECIPE = _names("command environment tests timeout_seconds installed")


def canonical_json(value: object) -> bytes:
    """Return a value as JSON with sorted keys and no spaces."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=_plain).encode()


def encode_tree(tree: "Tree") -> bytes:
    return canonical_json({"version": 1, "entries": _entries(tree)})


def encode_candidate(candidate: "Candidate") -> bytes:
    ordered = {"changed": _entries(candidate.changed), "deleted": sorted(candidate.deleted)}
    return canonical_json({"version": 1, **_object(candidate, _CANDIDATE), **ordered})


def encode_prompt(task: "Task") -> bytes:
    return _array([task.prompt, task.context], _added(task, _TASK))


def encode_environment(environment: "Environment") -> bytes:
    values: list[object] = [environment.setup, environment.share, environment.env]
    values.append(environment.image)
    added = _added(environment, _ENVIRONMENT)
    if container := environment.container:
        values += [environment.mount, container.agent.user, container.agent.hosts]
        parts = {
            "container": _added(container, _CONTAINER),
            "container.agent": _added(container.agent, _ROLE),
        }
        added |= {name: part for name, part in parts.items() if part}
    return _array(values, added)


def encode_verifier(verifier: "Verifier | None") -> bytes:
    if verifier is None:
        return canonical_json(None)
    nested = {
        "service": verifier.service and _object(verifier.service, _SERVICE),
        "role": verifier.role and _object(verifier.role, _ROLE),
    }
    return canonical_json(_object(verifier, _VERIFIER) | nested)


def encode_agent(agent: "AgentSpec") -> bytes:
    values = [agent.kind, agent.model, agent.command, agent.extra_args]
    return _array(values, _added(agent, _AGENT))


def encode_actions(agent: "AgentSpec") -> bytes:
    return canonical_json(agent.actions if agent.kind == "builtin" else None)


def encode_task_version(instruction: str, base: str) -> bytes:
    """Encode what determines the version of a task given on the command line."""
    return canonical_json([instruction, base])


def encode_commit(name: str, changes: Mapping[str, bytes]) -> bytes:
    """Encode what identifies a mined commit. `changes` has git's raw diff line for each path."""
    return ascii(dict(changes) or name).encode()


def encode_recipe(recipe: Any) -> bytes:
    """Encode the recipe that a commit was mined with. Its environment has no container."""
    environment = _object(recipe.environment, _ENVIRONMENT) | {"env": dict(recipe.environment.env)}
    inner = _call("Environment", {name: ascii(value) for name, value in environment.items()})
    outer = {name: ascii(value) for name, value in _object(recipe, _RECIPE).items()}
    return _call("Recipe", outer | {"environment": inner}).encode()


def _call(name: str, arguments: Mapping[str, str]) -> str:
    """Format a call as Python's `repr` of a dataclass does."""
    return f"{name}({', '.join(f'{key}={text}' for key, text in arguments.items())})"


def _entries(tree: "Tree") -> dict[str, Sequence[object]]:
    return {
        path: entry if len(entry) == ENTRY_LENGTH else _longer_entry(entry)
        for path, entry in tree.items()
    }


def _longer_entry(entry: "Entry") -> Sequence[object]:
    """Encode an entry that has more fields than the first release knew."""
    later = list(entry._asdict().items())[ENTRY_LENGTH:]
    added = {name: value for name, value in later if value != entry._field_defaults[name]}
    return [*entry[:ENTRY_LENGTH], added] if added else entry[:ENTRY_LENGTH]


def _array(values: Sequence[object], added: Mapping[str, object]) -> bytes:
    return canonical_json([*values, added] if added else values)


def _object(value: Any, names: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields in `names` under their stored names, and the added fields."""
    known = {stored: getattr(value, attribute) for stored, attribute in names.items()}
    return known | _added(value, names)


def _added(value: Any, names: Mapping[str, str]) -> dict[str, Any]:
    """Return the hashed fields that are not in `names` and not at their defaults."""
    return {
        field.name: getattr(value, field.name)
        for field in fields(value)
        if field.name not in names.values()
        and field.metadata.get("hashed", True)
        and getattr(value, field.name) != _default(field)
    }


def _default(field: "Field[Any]") -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _plain(value: object) -> object:
    """Convert a value that `json` cannot encode by itself."""
    if isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(value):  # the value of an added field
        return _added(value, {})
    raise TypeError(f"a {type(value).__name__} cannot be hashed")
