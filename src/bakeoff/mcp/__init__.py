"""Bakeoff's commands as MCP tools."""

from bakeoff.mcp.server import serve

__all__ = ["serve"]
