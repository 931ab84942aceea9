"""The conversation that is sent to a model, built from a trial's events."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from bakeoff.core.events import Event, Noted, Observed, Prompted, Replied
from bakeoff.llm.output_limit import is_overrun
from bakeoff.llm.payloads import Json, dump

UserInput: TypeAlias = Prompted | Observed
"""Text for the model: a prompt, or the result of a command."""
Turn: TypeAlias = Replied | Sequence[UserInput]
"""One reply of the model, or all the input between two replies."""
TurnEncoder: TypeAlias = Callable[[Turn, bool], list[Json]]
"""Converts a turn to the messages of a wire format. The flag is true for the last turn."""

DROPPED = "(output dropped: the context was full)"


class Conversation:
    """A system prompt and alternating turns.

    Encoded turns are cached, so that a long conversation is not encoded again for each request.
    """

    def __init__(self) -> None:
        self.system = ""
        self.overruns = 0
        """How many replies spent their whole output limit on thinking."""
        self._turns: list[Replied | list[UserInput]] = []
        self._encoding: tuple[TurnEncoder, object] | None = None
        self._encoded: list[bytes] = []

    def add(self, event: Event) -> None:
        """Update the conversation with an event. A system prompt starts a new conversation."""
        match event:
            case Prompted(role="system"):
                self.system, self._turns, self._encoded = event.text, [], []
            case Replied():
                self._turns.append(event)
                self.overruns += is_overrun(event)
            case Prompted() | Observed():
                # Consecutive inputs share a turn, because many servers require alternating roles.
                if self._turns and isinstance(last := self._turns[-1], list):
                    last.append(event)
                else:
                    self._turns.append([event])
            case Noted(topic="compacted"):
                self._shrink()
            case Noted(topic="unsigned"):
                self._drop_signatures()

    @property
    def is_empty(self) -> bool:
        return not self._turns

    @property
    def can_shrink(self) -> bool:
        """Whether any command output is left that could be dropped to free context."""
        return bool(self._find_outputs())

    @property
    def has_signatures(self) -> bool:
        """Whether any reply carries data to send back to the provider, such as signed thinking."""
        return any(isinstance(turn, Replied) and turn.echo for turn in self._turns)

    def encode(self, encoder: TurnEncoder, wire: object) -> list[bytes]:
        """Return the JSON of each turn's messages, ready to be joined by commas into an array.

        The cache is emptied when `encoder` or `wire` changes.
        """
        if (encoder, wire) != self._encoding:
            self._encoding, self._encoded = (encoder, wire), []
        for turn in self._turns[len(self._encoded) : -1]:
            self._encoded.append(dump(encoder(turn, False))[1:-1])
        return [*self._encoded, *(dump(encoder(turn, True))[1:-1] for turn in self._turns[-1:])]

    def _find_outputs(self) -> list[tuple[list[UserInput], int]]:
        """Return the turn and index of each command output that is longer than `DROPPED`."""
        return [
            (turn, index)
            for turn in self._turns
            if isinstance(turn, list)
            for index, entry in enumerate(turn)
            if isinstance(entry, Observed) and len(entry.text) > len(DROPPED)
        ]

    def _shrink(self) -> None:
        """Drop the older half of all command output. Keep the newest unless it is the only one."""
        outputs = self._find_outputs()
        excess = sum(len(turn[index].text) for turn, index in outputs) / 2
        for turn, index in outputs[:-1] or outputs:
            if excess > 0:
                excess -= len(turn[index].text)
                turn[index] = replace(turn[index], text=DROPPED)
        self._encoded = []

    def _drop_signatures(self) -> None:
        self._turns = [
            turn if isinstance(turn, list) else replace(turn, echo=None) for turn in self._turns
        ]
        self._encoded = []
