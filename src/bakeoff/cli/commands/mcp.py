"""`bakeoff mcp`."""

from typing import Annotated

import typer


def mcp(
    stdio: Annotated[bool, typer.Option("--stdio", help="The only transport.")] = False,
) -> None:
    """Serve Bakeoff's commands to an agent, as MCP tools.

    It works on the folder in which it is started.

    \b
    Examples:
      claude mcp add bakeoff -- bakeoff mcp --stdio
    """
    import asyncio

    from bakeoff.mcp import serve

    asyncio.run(serve())


def register(app: typer.Typer) -> None:
    app.command()(mcp)
