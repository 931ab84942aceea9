"""Formats a command's help, and the error for a command line that cannot be parsed."""

import re
from typing import Any

import typer
from typer.core import TyperCommand

from bakeoff.core.errors import UsageError


class Command(TyperCommand):
    """A command whose help omits Python types and groups the flags under their topics."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [
            str(param.metavar) for param in self.params if param.param_type_name == "argument"
        ]
        flags = [
            param for param in self.params if param.param_type_name == "option" and param.required
        ]
        return ["[OPTIONS]", *(f"{param.opts[0]} {param.metavar}" for param in flags), *arguments]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        topics: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        parameters: list[Any] = self.get_params(ctx)
        for param in parameters:
            if param.param_type_name == "argument":
                topics["Arguments"].append((param.metavar.split()[0].strip("[.]"), param.help))
            elif record := param.get_help_record(ctx):
                topics.setdefault(param.rich_help_panel or "Options", []).append(
                    (record[0], param.help)
                )
        for topic, rows in topics.items():
            if rows:
                with formatter.section(topic):
                    formatter.write_dl(rows)


def as_usage_error(error: typer.TyperException) -> UsageError:
    """Convert a parser error to a `UsageError` whose hint has the command's first example."""
    context = getattr(error, "ctx", None)
    message = getattr(error, "format_message", error.__str__)().replace("Value error, ", "")
    message = re.sub(r"^Got unexpected extra argument\S* \((.*)\)$", r"did not expect \1", message)
    hint = f"`{context.command_path if context else 'bakeoff'} --help` shows how to use it"
    examples = re.findall(r"(?m)^ +(bakeoff .*)", context.command.help or "") if context else []
    if examples and context and context.parent:
        hint += f"; for example: `{examples[0]}`"
    return UsageError(message[:1].lower() + message[1:].removesuffix("."), hint)
