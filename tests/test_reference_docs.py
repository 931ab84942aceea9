"""The manual lists exactly the commands, flags, settings and MCP tools, with their defaults."""

import re
from pathlib import Path
from typing import get_args

import typer

from bakeoff.cli.app import build
from bakeoff.config.schema import Table
from bakeoff.config.tables import SettingsFile
from bakeoff.core.isolation import Policy
from bakeoff.engine.options import Options
from bakeoff.mcp.tools import TOOLS

DOCS = Path(__file__).parents[1] / "docs"
FLAG = r"`(--?[a-z][a-z-]*)"
KEY = r"`(\w+)`"


def sections(page, heading):
    """Return the text under each heading that matches, by the pattern's group."""
    parts = re.split(r"^#+ (.*)\n", (DOCS / page).read_text(), flags=re.M)[1:]
    titles = [re.fullmatch(heading, title) for title in parts[::2]]
    return {title[1]: text for title, text in zip(titles, parts[1::2], strict=True) if title}


def listed(text, name):
    """Return the names in the first column of a section's table, each with its Default cell."""
    rows = [re.split(r"(?<!\\)\|", line)[1:] for line in re.findall(r"^\|.*", text, re.M)]
    has_defaults = rows and rows[0][1].strip() == "Default"
    return {
        found: row[1].strip(" `") if has_defaults else ""
        for row in rows[2:]
        for found in re.findall(name, row[0])
    }


def commands(command, name=""):
    """Return the visible options of each command that can be run, by name and flag."""
    children = getattr(command, "commands", {})
    options = [option for option in command.params if option.param_type_name == "option"]
    flags = {flag: option for option in options if not option.hidden for flag in option.opts}
    found = {name or "bakeoff": flags} if flags or not children else {}
    for word, child in children.items():
        found |= commands(child, f"{name} {word}".strip())
    return found


def table_in(annotation):
    """Return the model in a field's type, and whether the user names its instances."""
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation, False
    for argument in get_args(annotation):
        if found := table_in(argument):
            return found[0], True
    return None


def settings_tables(model=SettingsFile, prefix=""):
    """Return the fields of each table of a settings file, by a name such as `agents.NAME`."""
    tables = {}
    for key, field in model.model_fields.items():
        if found := table_in(field.annotation):
            table, is_named = found
            name = f"{prefix}{key}.NAME" if is_named else prefix + key
            tables |= {name: table.model_fields, **settings_tables(table, f"{name}.")}
    return tables


def as_written(value):
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


COMMANDS = commands(typer.main.get_command(build()))
COMMAND_SECTIONS = sections("commands.md", r"`(.*)`")
SHARED_GROUPS = {
    name.lower(): listed(text, FLAG)
    for name, text in sections("commands.md", r"(?!Shared)(\w+) flags").items()
}
SHARED_FLAGS = {flag: cell for group in SHARED_GROUPS.values() for flag, cell in group.items()}
SETTINGS_SECTIONS = {
    name.replace("MODEL", "NAME"): listed(text, KEY)
    for name, text in sections("settings.md", r"`\[(.*)\]`").items()
}


def test_each_command_has_a_section_and_a_link_in_the_overview():
    overview = sections("commands.md", "(Commands)")["Commands"]
    assert set(COMMAND_SECTIONS) == set(COMMANDS)
    assert set(re.findall(r"\[`(.*?)`\]", overview)) == set(COMMANDS)


def test_each_command_lists_exactly_its_flags():
    used = set()
    for name, text in COMMAND_SECTIONS.items():
        line = "".join(re.findall(r"^Shared flags:[^.]*", text, re.M))
        shared = set(re.findall(FLAG, line))
        for group in re.findall(r"\(#(\w+)-flags\)", line):
            shared |= set(SHARED_GROUPS[group])
        assert shared | set(listed(text, FLAG)) == set(COMMANDS[name]), name
        used |= shared
    assert used == set(SHARED_FLAGS)


def test_the_defaults_of_flags_are_those_of_the_code():
    for name, text in COMMAND_SECTIONS.items():
        for flag, cell in listed(text, FLAG).items():
            default = COMMANDS[name][flag].default
            if cell and default is not None:
                assert cell == as_written(default), (name, flag)

    limits = Options().limits()
    defaults = {
        "--steps": limits.steps,
        "--wall": limits.wall_seconds,
        "--timeout": limits.command_timeout_seconds,
        "--request-timeout": limits.request_timeout_seconds,
        "--outage-wait": limits.outage_wait_seconds,
    }
    written = {flag: cell for flag, cell in SHARED_FLAGS.items() if cell.isdigit()}
    assert written == {flag: as_written(value) for flag, value in defaults.items()}


def test_each_table_of_the_settings_lists_exactly_its_keys():
    keys = {name: set(fields) for name, fields in settings_tables().items()}
    keys["checks"] = set()  # the user names its keys
    assert {name: set(rows) for name, rows in SETTINGS_SECTIONS.items()} == keys
    assert {name.split(".")[0] for name in keys} | {"version"} == set(SettingsFile.model_fields)


def test_the_defaults_of_settings_are_those_of_the_code():
    for name, fields in settings_tables().items():
        for key, field in fields.items():
            cell = SETTINGS_SECTIONS[name][key]
            if field.is_required() or field.default_factory or field.default is None:
                continue
            if cell or field.default:
                assert cell == as_written(field.default), (name, key)

    for key in ("memory_mb", "processes"):
        assert SETTINGS_SECTIONS["sandbox"][key] == as_written(getattr(Policy(), key))


def test_each_mcp_tool_lists_exactly_its_arguments():
    text = sections("mcp.md", "(Tools)")["Tools"]
    running_agents = re.search(r"Tools that run agents \((.*?)\) also take (.*?)\.", text, re.S)
    paid, shared = (set(re.findall(KEY, part)) for part in running_agents.groups())
    documented, destructive = {}, set()
    for names, cell in re.findall(r"^\| (`.*?) \| (.*) \|$", text, re.M):
        own = set(re.findall(KEY, cell.partition(". ")[0]))  # later sentences are remarks
        for name in re.findall(KEY, names):
            documented[name] = own | shared if name in paid else own
            destructive |= {name} if "marked destructive" in cell else set()
    assert documented == {name: set(tool.arguments.model_fields) for name, tool in TOOLS.items()}
    assert paid == {name for name, tool in TOOLS.items() if tool.paid}
    assert destructive == {name for name, tool in TOOLS.items() if tool.destructive}
