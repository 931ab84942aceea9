"""Checks that a skill is one that every CLI loads. The CLIs silently skip an invalid one."""

import re
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_INSTRUCTION_BYTES, read_text

SKILL_FILE = "SKILL.md"
_MAX_NAME, _MAX_DESCRIPTION = 64, 1024
_HEADER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(\n|$)", re.DOTALL)
_HEADER_HINT = "start it with the lines ---, name: NAME, description: WHEN TO USE IT, and ---"


def check_skill(folder: Path) -> None:
    """Raise `UsageError` unless the folder holds a valid skill that a model can choose to use."""
    if not folder.is_dir():
        hint = f"name the folder that holds its {SKILL_FILE}, relative to the settings file"
        raise UsageError(f"the skill {folder} is not a folder", hint)
    if not (path := folder / SKILL_FILE).is_file():
        inner = sorted(file.parent.name for file in folder.glob(f"*/{SKILL_FILE}"))
        hint = f"name each skill in it: {', '.join(inner)}" if inner else "add one"
        raise UsageError(f"the skill {folder} has no {SKILL_FILE}", hint)
    header = read_header(read_text(path, MAX_INSTRUCTION_BYTES, "skill"), path)
    for key in ("name", "description"):
        if not (isinstance(value := header.get(key), str) and value.strip()):
            raise UsageError(f"{path}: its header has no {key}", _HEADER_HINT)
    if header["name"] != folder.name:
        message = f'{path}: its name is "{header["name"]}", and its folder is "{folder.name}"'
        raise UsageError(message, "make them the same")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", folder.name) or len(folder.name) > _MAX_NAME:
        hint = f"use up to {_MAX_NAME} lower-case letters, digits and single dashes"
        raise UsageError(f'{path}: "{folder.name}" is not a valid name for a skill', hint)
    if len(str(header["description"])) > _MAX_DESCRIPTION:
        message = f"{path}: its description has more than {_MAX_DESCRIPTION:,} characters"
        raise UsageError(message, "shorten it")
    if str(header.get("disable-model-invocation")).lower() == "true":
        message = f"{path}: with disable-model-invocation, only a person can start this skill"
        raise UsageError(message, "remove that line")


def read_header(text: str, where: object) -> dict[str, object]:
    """Return the YAML header of a skill's text."""
    import yaml

    if not (match := _HEADER.match(text)):
        raise UsageError(f"{where} does not start with a header", _HEADER_HINT)
    try:
        header = yaml.safe_load(match[1])
    except (yaml.YAMLError, ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        hint = "write KEY: VALUE lines, with quotes around a value that holds a colon"
        raise UsageError(f"{where}: its header is not valid YAML", hint)
    return header
