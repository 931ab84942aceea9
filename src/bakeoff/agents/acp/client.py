"""Bakeoff's side of the protocol. Only this module imports the SDK, which is slow to load."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from acp.utils import request_model_from_dict, serialize_params
from pydantic import BaseModel, ValidationError

from bakeoff.agents.acp.channel import Channel
from bakeoff.agents.acp.endings import ProtocolError
from bakeoff.core.version import VERSION
from bakeoff.llm.payloads import Json

Response = TypeVar("Response", bound=BaseModel)

_AUTH_REQUIRED = RequestError.auth_required().code
_PREFERRED_PERMISSIONS = ("allow_once", "allow_always", "reject_once")
"""Allowing once comes first, because an agent may write a lasting rule into the workspace."""


class Client:
    """A connection to one agent, with at most one session.

    Its methods raise `ProtocolError` for an error or a malformed answer, and `ConnectionError` if
    the agent has ended.
    """

    def __init__(self, channel: Channel, cwd: str, servers: Sequence[Json] = ()) -> None:
        self.session: str | None = None
        self._connection = Connection(self._answer, channel)
        self._cwd = cwd
        self._servers = [schema.McpServerStdio.model_validate(server) for server in servers]
        self._agent = schema.InitializeResponse(protocol_version=PROTOCOL_VERSION)
        self._options: Sequence[object] = ()
        self._is_cancelled = False

    async def initialize(self) -> str | None:
        """Agree on the protocol, and return the agent's version if it gives one."""
        no_files = schema.FileSystemCapabilities(read_text_file=False, write_text_file=False)
        request = schema.InitializeRequest(
            protocol_version=PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(fs=no_files, terminal=False),
            client_info=schema.Implementation(name="bakeoff", version=VERSION),
        )
        self._agent = await self._ask("initialize", request, schema.InitializeResponse)
        if (version := self._agent.protocol_version) != PROTOCOL_VERSION:
            message = f"speaks version {version} of ACP, and Bakeoff speaks {PROTOCOL_VERSION}"
            raise ProtocolError(message)
        return self._agent.agent_info.version if self._agent.agent_info else None

    async def new_session(self) -> None:
        """Start a session. If the agent wants a login, choose its method that takes an API key."""
        request = schema.NewSessionRequest(cwd=self._cwd, mcp_servers=[*self._servers])
        try:
            response = await self._ask("session/new", request, schema.NewSessionResponse)
        except ProtocolError as error:
            methods = (method.id for method in self._agent.auth_methods or ())
            method = next((name for name in methods if "key" in name.lower()), None)
            if error.code != _AUTH_REQUIRED or not method:
                raise
            login = schema.AuthenticateRequest(method_id=method)
            await self._ask("authenticate", login, schema.AuthenticateResponse)
            response = await self._ask("session/new", request, schema.NewSessionResponse)
        self.session, self._options = response.session_id, response.config_options or ()

    async def resume_session(self, session: str) -> bool:
        """Continue an earlier session. Return False if the agent cannot, or no longer has it."""
        offers = self._agent.agent_capabilities or schema.AgentCapabilities()
        request = schema.LoadSessionRequest(
            cwd=self._cwd, session_id=session, mcp_servers=[*self._servers]
        )
        # Both take the same parameters, but `session/load` also replays the conversation.
        methods = {
            "session/resume": offers.session_capabilities and offers.session_capabilities.resume,
            "session/load": offers.load_session,
        }
        for method in (name for name, is_offered in methods.items() if is_offered):
            with suppress(ProtocolError):
                response = await self._ask(method, request, schema.LoadSessionResponse)
                self.session, self._options = session, response.config_options or ()
                return True
        return False

    async def set_reasoning(self, level: str) -> None:
        """Choose a reasoning level, if the session has an option for it and accepts the level."""
        assert self.session
        for option in self._options:
            if isinstance(option, schema.SessionConfigOptionSelect) and (
                option.category == "thought_level"
            ):
                request = schema.SetSessionConfigOptionSelectRequest(
                    config_id=option.id, session_id=self.session, value=level
                )
                with suppress(ProtocolError):  # the gateway warns if the level is not asked for
                    answer = schema.SetSessionConfigOptionResponse
                    await self._ask("session/set_config_option", request, answer)

    async def prompt(self, text: str) -> str:
        """Send a prompt, wait until the agent has finished, and return its stop reason."""
        assert self.session
        block = schema.TextContentBlock(type="text", text=text)
        request = schema.PromptRequest(session_id=self.session, prompt=[block])
        return (await self._ask("session/prompt", request, schema.PromptResponse)).stop_reason

    async def cancel(self) -> None:
        """Ask the agent to stop working on the prompt."""
        assert self.session
        self._is_cancelled = True
        notice = serialize_params(schema.CancelNotification(session_id=self.session))
        with suppress(ConnectionError):
            await self._connection.send_notification("session/cancel", notice)

    async def close(self) -> None:
        await self._connection.close()

    async def _ask(self, method: str, request: BaseModel, response: type[Response]) -> Response:
        """Send a request to the agent, and return its validated response."""
        try:
            return await request_model_from_dict(self._connection, method, request, response)
        except RequestError as error:
            data = f" {error.data}" if error.data else ""
            message = f"answered {method} with an error: {error}{data}"
            raise ProtocolError(message, error.code) from None
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            message = f"gave a malformed answer to {method}: {place}: {first['msg']}"
            raise ProtocolError(message) from None

    async def _answer(self, method: str, params: object, _is_notification: bool) -> BaseModel:
        """Answer a request of the agent. Permission is granted, since the sandbox confines it.

        All other requests, such as for files and terminals, are refused: they would run here,
        outside the sandbox.
        """
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        options = params.get("options") if isinstance(params, dict) else None
        offered = schema.RequestPermissionRequest.model_validate(
            # Only the options matter, so an unusual tool call must not fail the request.
            {"sessionId": "", "toolCall": {"toolCallId": ""}, "options": options}
        ).options
        for kind in () if self._is_cancelled else _PREFERRED_PERMISSIONS:
            if option := next((offer for offer in offered if offer.kind == kind), None):
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
