"""Turn an agent's HTTP request into the model call that the gateway sends to the provider."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from bakeoff.core.agent import Endpoint, WireName
from bakeoff.llm.payloads import Json, as_dict, as_str, dump, parse
from bakeoff.llm.wires import WIRES
from bakeoff.llm.wires.base import Wire
from bakeoff.llm.wires.hosted import find_hosted_options

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_DROPPED_HEADERS = re.compile(
    r"host|connection|keep-alive|te|upgrade|expect|cookie|forwarded|accept-encoding"
    r"|(content|transfer|proxy|x-forwarded|x-http|x-method|x-original|x-rewrite)-.*"
    r"|openai-(organization|project)|x-goog-user-project"
)
"""Headers that apply to one connection only, or could reroute a call or bill another account."""


@dataclass(frozen=True)
class ModelCall:
    """An agent's request to its model, ready to be sent to the provider."""

    endpoint: Endpoint
    """The trial's endpoint, with the wire format and the model that this request uses."""
    url: str
    headers: Mapping[str, str]
    request: Json
    """The request as the agent sent it."""
    body: bytes
    """The request as it is sent to the provider."""
    is_free: bool
    """Whether the request only counts tokens."""
    added_fields: tuple[str, ...]
    """The fields that the gateway added to the request to make the provider report usage."""

    @property
    def wire(self) -> Wire:
        return WIRES[self.endpoint.wire]

    @cached_property
    def is_compaction(self) -> bool:
        return self.wire.is_compaction(self.request)

    def find_hosted_tools(self) -> list[str]:
        """Return the names of the tools and downloads that the provider would run for this call."""
        if self.is_free:
            return []
        options = find_hosted_options(self.request, self.endpoint.model or "")
        return list(dict.fromkeys([*self.wire.find_hosted_tools(self.request), *options]))

    def without_added_fields(self) -> "ModelCall":
        return replace(self, body=dump(self.request), added_fields=())


def parse_call(
    endpoint: Endpoint, path: str, query: Mapping[str, str], headers: Mapping[str, str], body: bytes
) -> ModelCall:
    """Build the model call for an agent's request.

    Raise `LookupError` if the path is not that of a model call, and `ValueError` if the body is
    not a JSON object.
    """
    path = _without_version(path)
    wire_name, path_groups = _match_path(path)
    wire = WIRES[wire_name]
    # Of two equal keys, the provider might read the one that the gateway did not check.
    if not (request := as_dict(parse(body, unique_keys=True))):
        raise ValueError("the body is not a JSON object, or it repeats a key")
    if added_fields := wire.fields_for_usage(request):
        body = dump(request | added_fields)
    url, _, endpoint_query = wire.url(endpoint.base_url, path).partition("?")
    relayed = [f"{name}={value}" for name, value in wire.relayed_query if query.get(name) == value]
    full_query = "&".join(filter(None, [endpoint_query, *relayed]))
    model = path_groups.get("model") or as_str(request.get("model")) or endpoint.model
    return ModelCall(
        endpoint=replace(endpoint, wire=wire_name, model=model),
        url=f"{url}?{full_query}".removesuffix("?"),
        headers={name.lower(): value for name, value in headers.items() if _is_relayed(name)},
        request=request,
        body=body,
        is_free=bool(path_groups.get("count")),
        added_fields=tuple(added_fields),
    )


def wire_of_path(path: str, default: WireName) -> Wire:
    """Return the wire format that a path belongs to, or `default` if it belongs to none."""
    try:
        return WIRES[_match_path(_without_version(path))[0]]
    except LookupError:
        return WIRES[default]


def _without_version(path: str) -> str:
    return re.sub(r"^/v1(beta)?(?=/)", "", path)


def _match_path(path: str) -> tuple[WireName, dict[str, str]]:
    """Return the wire format that a path belongs to, and the named groups of its pattern."""
    for name, wire in WIRES.items():
        if match := re.fullmatch(wire.path_pattern, path, re.ASCII):
            return name, match.groupdict()
    raise LookupError("this gateway relays model calls and nothing else")


def _is_relayed(header: str) -> bool:
    return header.lower() not in KEY_HEADERS and not _DROPPED_HEADERS.fullmatch(header.lower())
