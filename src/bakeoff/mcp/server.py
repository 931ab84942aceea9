"""The MCP server, over standard input and output."""

import asyncio
import json
import math
import os
import signal
import time
from collections.abc import Collection
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from bakeoff.config.schema import validate
from bakeoff.core.errors import BakeoffError, UsageError, did_you_mean
from bakeoff.core.result import Result
from bakeoff.core.version import VERSION
from bakeoff.core.waiting import run_uninterrupted
from bakeoff.mcp.jobs import Job
from bakeoff.mcp.tools import TOOLS, Tool

Context = ServerRequestContext[Any]

_INSTRUCTIONS = (
    "Bakeoff races coding agents on this repository in sandboxes. The usual way is run, verify, "
    "show with diff, apply. Agents cost the user real money: set `budget`, and never repeat a call "
    'whose status is "running"; use `poll`.'
)
_RESULT_SCHEMA = {
    "type": "object",
    "properties": {
        "version": {"type": "integer"},
        "command": {"type": "string"},
        "id": {"type": ["string", "null"]},
        "status": {"enum": ["running", "succeeded", "failed", "errored", "aborted"]},
        "trials": {"type": "array", "items": {"type": "object"}},
        "artifacts": {"type": "array", "items": {"type": "object"}},
        "error": {"type": ["object", "null"]},
        "notices": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["version", "command", "id", "status", "trials", "artifacts", "error"],
}
_PROGRESS_SECONDS = 0.5


async def serve() -> None:
    """Serve until the client disconnects. Running jobs are then stopped, and can be resumed."""
    dispatcher = _Dispatcher()
    server: Server[Any] = Server(
        "bakeoff",
        version=VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=dispatcher.call,
    )

    def shut_down(number: int) -> None:
        # Use `os._exit`, because the thread that reads standard input cannot be interrupted.
        dispatcher.stop_all().add_done_callback(lambda _: os._exit(128 + number))

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, shut_down, number)
    async with stdio_server() as (reader, writer):
        try:
            await server.run(reader, writer, server.create_initialization_options())
        finally:
            await run_uninterrupted(dispatcher.stop_all())


async def _list_tools(_context: Context, _parameters: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_describe(tool) for tool in TOOLS.values()])


def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema={**tool.arguments.model_json_schema(), "additionalProperties": False},
        output_schema=_RESULT_SCHEMA,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=tool.destructive,
            open_world_hint=tool.paid,
        ),
    )


class _Dispatcher:
    """Runs each tool call as a job, and keeps the paid jobs for `poll` and `cancel`."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []

    async def call(
        self, context: Context, parameters: types.CallToolRequestParams
    ) -> types.CallToolResult:
        name = parameters.name
        try:
            if name not in TOOLS:
                raise UsageError(f'there is no tool "{name}"', did_you_mean(name, TOOLS))
            tool = TOOLS[name]
            arguments = validate(parameters.arguments or {}, tool.arguments, name).model_dump()
            if name in ("poll", "cancel"):
                job = self._find(arguments["job"])
            else:
                job = self._start(tool, arguments)
        except BakeoffError as error:
            return _answer(Result(name, "errored", error=error))
        if name == "cancel":
            await job.stop()
        await _watch(job, context, arguments.get("wait", math.inf))
        return _answer(job.result, job.notices, failed=False if name == "cancel" else None)

    def stop_all(self) -> asyncio.Future[list[None]]:
        return asyncio.gather(*(job.stop() for job in self.jobs))

    def _find(self, name: str) -> Job:
        for job in reversed(self.jobs):
            if name in ("last", job.name, job.latest.id):
                return job
        raise UsageError(f'there is no job "{name}"', "`list` shows the earlier runs")

    def _start(self, tool: Tool, arguments: dict[str, Any]) -> Job:
        job = Job(tool.name, lambda observer: tool.call(arguments, observer))
        if tool.paid:
            self.jobs.append(job)
        return job


async def _watch(job: Job, context: Context, seconds: float) -> None:
    """Report a job's progress until it ends or `seconds` pass. The job is never stopped here."""
    deadline, reports, reported = time.monotonic() + seconds, 0, ""
    while not job.task.done() and (left := deadline - time.monotonic()) > 0:
        if job.doing != reported:
            reports, reported = reports + 1, job.doing
            await context.session.report_progress(reports, None, reported)
        await asyncio.wait([job.task], timeout=min(left, _PROGRESS_SECONDS))


def _answer(
    result: Result, notices: Collection[str] = (), *, failed: bool | None = None
) -> types.CallToolResult:
    """Return a result as a tool's answer. `failed` overrides whether it is marked as an error."""
    fields = result.to_json()
    if notices:  # some clients, such as Claude Code, show their model only the structured content
        fields = {**fields, "notices": list(notices)}
    # A name that is not UTF-8 reaches here as a lone surrogate, which cannot be sent.
    text = json.dumps(fields, ensure_ascii=False).encode(errors="replace").decode()
    sent = json.loads(text)
    return types.CallToolResult(
        content=[types.TextContent(text=part) for part in (text, *sent.get("notices", ()))],
        structured_content=sent,
        is_error=result.status not in ("succeeded", "running") if failed is None else failed,
    )
