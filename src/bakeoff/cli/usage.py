"""How a command's help is laid out, and what is said when a command line cannot be parsed."""

import re
from typing import Any

import typer
from typer.core import TyperCommand

from bakeoff.core.errors import UsageError


class Command(TyperCommand):
    """Shows each parameter as it is typed, with no Python type, and flags under their topics."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [str(it.metavar) for it in self.params if it.param_type_name == "argument"]
        flags = [it for it in self.params if it.param_type_name == "option" and it.required]
        return ["[OPTIONS]", *(f"{it.opts[0]} {it.metavar}" for it in flags), *arguments]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        topics: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        parameters: list[Any] = self.get_params(ctx)
        for it in parameters:
            if it.param_type_name == "argument":
                topics["Arguments"].append((it.metavar.split()[0].strip("[.]"), it.help))
            elif record := it.get_help_record(ctx):
                topics.setdefault(it.rich_help_panel or "Options", []).append((record[0], it.help))
        for topic, rows in topics.items():
            if rows:
                with formatter.section(topic):
                    formatter.write_dl(rows)


def as_usage_error(error: typer.TyperException) -> UsageError:
    """The parser's complaint in our own style, with the command's first example as the remedy."""
    context = getattr(error, "ctx", None)
    said = getattr(error, "format_message", error.__str__)()
    said = re.sub(r"^Got unexpected extra argument\S* \((.*)\)$", r"did not expect \1", said)
    hint = f"`{context.command_path if context else 'bakeoff'} --help` shows how to use it"
    examples = re.findall(r"(?m)^ +(bakeoff .*)", context.command.help or "") if context else []
    if examples and context and context.parent:
        hint += f"; for example: `{examples[0]}`"
    return UsageError(said[:1].lower() + said[1:].removesuffix("."), hint)
