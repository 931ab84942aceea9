"""Writes a repository's first bakeoff.toml, from its files and the agents on the PATH."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff.agents.vendors import installed_vendors, resolve_access
from bakeoff.config import SETTINGS_NAME, Settings, load_keys, load_settings, select_agents
from bakeoff.core.agent import VENDORS, Limits
from bakeoff.core.checks import without_static_checks
from bakeoff.core.errors import BakeoffError
from bakeoff.core.example_models import SMALL_MODEL
from bakeoff.core.files import write_atomic
from bakeoff.core.observer import Observer
from bakeoff.engine.suggestions import suggest_settings
from bakeoff.llm import ModelHub
from bakeoff.workspaces.detection import DetectedCheck, detect_checks, share_of

_HEAD = "# Bakeoff's settings for this repository. `bakeoff doctor` checks them.\n"
_SECTIONS = {
    "agents": f"""\
# {", ".join(VENDORS)} and plug-ins need no table. Other agents look like these:
#   [agents.fast]
#   model = "{SMALL_MODEL}"
#   [agents.mine]
#   command = 'my-agent --file "$BAKEOFF_PROMPT_FILE"'""",
    "profiles": """\
# Who works at each stage, unless --agent or --model says otherwise, such as
#   run = ["claude", "codex"]    the racers; spec, message and reduce are alike
#   tests = ["codex"]            test writers, who see the spec and no patch
#   verify = ["claude"]          blind judges
# Each test writer and judge is one more paid agent in every race.""",
    "checks": '# A patch must pass each of these, in a sandbox: tests = "make test"',
    "rubrics": "# The judges' criteria.",
    "workspace": """\
# `share` gives each agent a private copy of these ignored paths.
# Or have them installed once: setup = "npm ci\"""",
    "sandbox": '# Sandboxes reach no host unless it is named: allow_hosts = ["example.org"]',
}
_ALWAYS_WRITTEN = ("checks", "workspace", "sandbox")
"""Sections that get a header even when they are empty, so that a user can add a key below it."""


@dataclass(frozen=True)
class Converted:
    """Whether a new settings file took settings from `.voratiq/`, and which it could not take."""

    any: bool = False
    dropped: Sequence[str] = ()


def init_on_first_use(repository: Path, observer: Observer) -> None:
    """Write the settings file and tell the user, unless the repository already has one."""
    if not os.path.lexists(path := repository / SETTINGS_NAME):
        source = ".voratiq/" if write_settings(repository, observer).any else "what was found here"
        observer.notice(f"first use: wrote {path} from {source}; please review it")


def write_settings(repository: Path, observer: Observer) -> Converted:
    """Write the settings file, replacing any that exists. Voratiq's settings are converted."""
    detected = detect_checks(repository)
    tables = _detect_settings(repository, detected)
    dropped: list[str] = []
    if converted := (repository / ".voratiq").is_dir():
        from bakeoff.config.voratiq import Conversion

        conversion = Conversion(repository)
        tables, dropped = tables | conversion.tables, conversion.dropped
    for what in dropped:
        observer.warning(f"no equivalent in Bakeoff: {what}")
    profile = tables["profiles"].get("default", {})
    if not converted and profile.get("tests"):
        observer.notice(
            f"{profile['tests'][0]} will write tests and {profile['verify'][0]} will judge in each "
            f"race, which costs extra; remove `tests` or `verify` in {SETTINGS_NAME} to save that"
        )
    suggestions = suggest_settings(repository)
    for notice in suggestions.notices:
        observer.notice(notice)
    missing = {name: check for name, check in detected.items() if not check.is_installed}
    for name, check in missing.items():
        observer.notice(
            f'the project uses {check.tool}, which is not installed, so the check "{name}" is '
            f"commented out in {SETTINGS_NAME}"
        )
    text = suggestions.added_to(_settings_text(tables, dropped, missing))
    write_atomic(repository / SETTINGS_NAME, text)
    return Converted(converted, dropped)


def _detect_settings(repository: Path, detected: Mapping[str, DetectedCheck]) -> dict[str, Any]:
    """Return the detected settings, without those that the user's own settings file has."""
    own, agents = load_settings(Path("/")), installed_vendors()
    ready = [name for name in agents if _is_ready(own, name)]
    share = share_of(repository)
    share = [path for path in share if f"**/{path}" not in share]
    checks = {
        name: check.command
        for name, check in detected.items()
        if check.is_installed and name not in own.checks
    }
    profile = {"run": agents, "spec": agents[:1], "message": agents, "reduce": agents[:1]}
    # Without tests nobody could win, so set a judge even if it is not logged in yet.
    judges = ready or ([] if without_static_checks({**checks, **own.checks}) else agents)
    profile |= {"tests": ready[-1:], "verify": judges[:1]}
    return {
        "profiles": {} if "default" in own.profiles else {"default": profile},
        "checks": checks,
        "workspace": {"share": share and [*dict.fromkeys([*own.workspace.share, *share])]},
    }


def _is_ready(settings: Settings, vendor: str) -> bool:
    """Return whether an installed CLI has a key or a login. This contacts no server."""
    try:
        (spec,) = select_agents(settings, agents=[vendor])
        resolve_access(spec, ModelHub(load_keys([spec])), Limits())
    except BakeoffError:
        return False
    return True


def _settings_text(
    tables: Mapping[str, Any], dropped: Sequence[str], missing: Mapping[str, DetectedCheck]
) -> str:
    """Return the text of a settings file, with a comment above each section."""
    import tomlkit

    notes = (f"# Not converted: {tomlkit.string(what).as_string()}\n" for what in dropped)
    parts = [_HEAD + "".join(notes)]
    for name, comment in _SECTIONS.items():
        if (table := _without_empty_values(tables.get(name, {}))) or name in _ALWAYS_WRITTEN:
            parts.append(f"{comment}\n{tomlkit.dumps({name: table})}")
        elif name != "rubrics":
            parts.append(f"{comment}\n")
        if name == "checks":
            parts[-1] += "".join(
                f"# {key} = {tomlkit.string(check.command).as_string()}  # needs {check.tool}\n"
                for key, check in missing.items()
            )
    return "\n".join(parts)


def _without_empty_values(table: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_empty_values(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value or isinstance(value, dict | bool)
    }
