"""The interface of the wire formats in which the built-in agent can write requests."""

import json
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from bakeoff.core.agent import NO_REASONING, Endpoint
from bakeoff.core.events import ToolCall
from bakeoff.llm.conversation import Turn
from bakeoff.llm.errors import CallError
from bakeoff.llm.payloads import (
    Json,
    dump,
)
from bakeoff.llm.wires.base import Wire
from bakeoff.llm.wires.reply import parse_arguments

EMPTY = "(empty)"
"""Sent in place of an empty message, which most servers reject."""


@dataclass(frozen=True)
class ToolDefinition:
    """A tool that is offered to a model. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: Json


@dataclass(frozen=True)
class RequestOptions:
    """The settings from which a wire writes a request."""

    endpoint: Endpoint
    reasoning: str
    output_limit: int
    """The most output tokens to ask for, or 0 for no limit."""
    tool: ToolDefinition | None
    rejected: Mapping[str, str]
    """The parameters that this model has rejected so far, each with the server's message."""

    @property
    def uses_reasoning(self) -> bool:
        return self.reasoning != NO_REASONING


class ClientWire(Wire):
    """A wire format in which `ModelClient` can also write requests."""

    path: ClassVar[str]
    """The path to which the client sends its requests."""

    @abstractmethod
    def build_request(self, options: RequestOptions, system: str, stream: bool) -> Json:
        """Return a request without the conversation, which is appended to `messages_field`."""

    @abstractmethod
    def encode_turn(self, turn: Turn, is_last: bool) -> list[Json]:
        """Convert one turn of a conversation to this format's messages."""

    @abstractmethod
    def find_rejected_parameter(
        self, error: CallError, request: Json, options: RequestOptions
    ) -> str | None:
        """Return the parameter that caused an error, if `build_request` can replace or omit it."""

    def encode_request(self, request: Json, turns: list[bytes]) -> bytes:
        """Return the JSON body of a request, with the encoded turns appended to its messages."""
        name = self.messages_field
        first, *rest = [*map(dump, request[name]), *turns]
        others = dump({key: value for key, value in request.items() if key != name})
        # One join builds the body, so that a long conversation is copied only once.
        pieces = [others[:-1] + b"," + dump(name) + b":[" + first, *rest]
        pieces[-1] += b"]}"
        return b",".join(pieces)


def encode_arguments(call: ToolCall) -> str:
    """Return a call's arguments as a valid JSON object, because servers reject anything else.

    Valid arguments keep their exact text, so that the server's prompt cache still matches.
    """
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(call.arguments), dict):
            return call.arguments
    return dump(parse_arguments(call)).decode()
