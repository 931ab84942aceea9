"""The ways in which an ACP agent can end without submitting, and who caused each."""

from bakeoff.core.outcomes import ExitStatus, Stop
from bakeoff.llm.errors import REFUSAL_HINT, UnusableReply

START_HINT = (
    "check that its command starts it in ACP mode; a program, script or library outside the "
    "system's folders needs allow_read under [sandbox]"
)
GATEWAY_HINT = (
    "have its command point it at $OPENAI_BASE_URL, with the key $OPENAI_API_KEY and the model "
    "$BAKEOFF_MODEL; see docs/acp.md"
)


class ProtocolError(Exception):
    """The agent answered with an error, or broke the protocol.

    The message is worded to follow the agent's name, as in "NAME answered ...".
    """

    def __init__(self, message: str, code: object = None) -> None:
        super().__init__(message)
        self.code = code


def stop_for(name: str, reason: str) -> Stop:
    """Return the ending for one of the protocol's stop reasons, other than `end_turn`."""
    if reason == "refusal":
        message = f"the model of {name} refused the task"
        return UnusableReply(ExitStatus.MODEL_ERROR, message, REFUSAL_HINT)
    if limit := {"max_tokens": "tokens", "max_turn_requests": "model calls"}.get(reason):
        message = f"{name} reached its own limit on {limit}"
        return Stop(ExitStatus.LIMITS_EXCEEDED, message, "raise it in the agent's own settings")
    return Stop(ExitStatus.AGENT_ERROR, f"{name} cancelled its own work")
