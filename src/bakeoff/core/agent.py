"""Describes agents: their kinds, endpoints and limits. No stored value holds an API key."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, cast

from bakeoff.core.registry import Registry
from bakeoff.core.url_keys import UrlKeys, hide_keys
from bakeoff.core.usage import NamedPrice, Price
from bakeoff.core.variant import Variant

if TYPE_CHECKING:
    from bakeoff.core.protocols import Agent

WireName: TypeAlias = Literal["chat", "responses", "messages", "gemini"]
Cloud: TypeAlias = Literal["azure", "bedrock", "vertex", "aws"]
Actions: TypeAlias = Literal["fences", "tools"]

VENDORS = {
    "claude": "bakeoff.agents.vendors.claude:Claude",
    "codex": "bakeoff.agents.vendors.codex:Codex",
    "gemini": "bakeoff.agents.vendors.gemini:Gemini",
    "opencode": "bakeoff.agents.vendors.opencode:OpenCode",
}
"""The `Adapter` of each vendor's CLI, by the name of its program. A new CLI needs one line here."""
CONTROLS = ("reference", "idle")
"""Agents that call no model and test the task itself."""
_OWN_KINDS = {
    "acp": "bakeoff.agents.acp:AcpAgent",
    "builtin": "bakeoff.agents.builtin:BuiltinAgent",
    "command": "bakeoff.agents.command:CommandAgent",
    "replay": "bakeoff.agents.replay:ReplayAgent",
    **VENDORS,
}
_ENGINE_KINDS = (*CONTROLS, "python")
"""Kinds with no class: the engine runs the controls itself, and Python callers pass an object."""
AGENTS: "Registry[Callable[..., Agent]]" = Registry(
    "bakeoff.agents", "agent", _OWN_KINDS, reserved=_ENGINE_KINDS
)
"""Every kind that the settings can name. A vendor's entry is an adapter: see `vendor`."""
NO_REASONING = "none"


class Vendor(Protocol):
    """The part of a CLI's `Adapter` that is needed to read settings and route model calls."""

    provider: str
    wire: WireName | None
    key_variables: tuple[str, ...]


def vendor(kind: str) -> Vendor:
    """Return the adapter of one of `VENDORS`."""
    return cast(Vendor, AGENTS.load(kind)())


@dataclass(frozen=True)
class Endpoint:
    """The server that receives an agent's model calls, and how to talk to it."""

    base_url: str
    model: str | None
    """The model's name in requests. None lets a vendor's CLI choose."""
    wire: WireName = "chat"
    key_env: str | None = None
    """The name of the variable that holds the API key."""
    provider: str | None = None
    max_parallel: int = 0
    rpm: int = 0
    key_header: str | None = None
    """The header that carries the key, if it is not the wire format's own."""
    header_sources: tuple[str, ...] = ()
    """Where its extra headers are read from. See `config/headers.py`."""
    cloud: Cloud | None = None
    model_prefix: str = ""
    """The prefix that the cloud requires before the model's usual name."""
    problem: tuple[str, str] | None = None
    """The message and the hint for a set-up that Bakeoff cannot serve. It then has no address."""
    is_wire_set: bool = False
    """Whether the user chose `wire`. If not, the built-in agent uses Responses if required."""
    url_keys: UrlKeys = field(default=(), repr=False, compare=False, metadata={"exclude": True})
    """The keys in the query of the address, for which `base_url` has `[key]`. Never stored."""

    def __post_init__(self) -> None:
        url, keys = hide_keys(self.base_url)
        if keys:
            object.__setattr__(self, "base_url", url)
            object.__setattr__(self, "url_keys", keys)


@dataclass(frozen=True)
class AgentSpec:
    """An agent as the user configured it: its kind, model and arguments."""

    name: str
    kind: str
    model: str | None = None
    reasoning: str = NO_REASONING
    actions: Actions = "fences"
    command: str | None = None
    binary: str | None = None
    extra_args: tuple[str, ...] = ()
    endpoint: Endpoint | None = None
    price: Price | None = None
    cap_price: Price | Literal["catalog"] | None = field(default=None, metadata={"hashed": False})
    """Set while `price` is not trusted. Spending limits then use the higher of the two."""
    predictions: str | None = field(default=None, metadata={"hashed": False})
    """The absolute path of the file whose patches a `replay` agent applies."""
    predictions_sha256: str | None = None
    prices: tuple[NamedPrice, ...] = field(
        default=(), compare=False, metadata={"hashed": False, "exclude": True}
    )
    """The current `[prices]` tables, for the other models that it may call. They are not stored."""
    extends: str | None = field(default=None, metadata={"hashed": False})
    """The name of the agent that its table extends, with which reports compare it."""
    variant: Variant | None = None

    @property
    def key(self) -> str:
        """The name and reasoning level, which together identify the agent in results."""
        return f"{self.name}-{self.reasoning}"

    @property
    def requested_model(self) -> str | None:
        """The model's name as it is sent to the endpoint, without a provider's prefix."""
        return self.endpoint.model if self.endpoint else self.model

    @property
    def names_files(self) -> bool:
        """Whether it has a setting that can name a script, a prompt file or a program."""
        return bool(self.command or self.extra_args or self.binary)

    @property
    def is_plugin(self) -> bool:
        """Whether its kind comes from another package, which may no longer be installed."""
        return self.kind not in _OWN_KINDS and self.kind not in _ENGINE_KINDS


@dataclass(frozen=True, slots=True)
class Limits:
    """The steps, time and money that one trial may use. A limit of 0 means no limit."""

    steps: int = 60
    wall_seconds: float = 3600
    command_timeout_seconds: float = 60
    max_cost_usd: float = 0
    max_output_tokens: int | None = None
    """None lets the model and the reasoning level decide: see `llm.output_limit`."""
    output_characters: int = 16_000
    retries: int = 5
    request_timeout_seconds: float = 300
    """The longest that a model's server may stay silent. A reply may take longer in all."""
    outage_wait_seconds: float = 900
