"""Converts Voratiq's settings into the tables of a bakeoff.toml."""

import os
import shutil
from pathlib import Path
from typing import Any, ClassVar

import yaml

from bakeoff.config.schema import validate
from bakeoff.config.tables import SettingsFile, StagesTable
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text

FOLDER = ".voratiq"
_STAGES = tuple(StagesTable.model_fields)
_HOSTS = {"allowedDomains": "allow_hosts", "deniedDomains": "deny_hosts"}
_PATHS = {"allowWrite": "allow_write", "denyRead": "deny_read"}


class _Loader(yaml.SafeLoader):
    """Loads YAML scalars as text, so that 4.10 does not become 4.1, nor `no` become False."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in rules if tag.endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuse a key that appears twice, where PyYAML would silently keep the last value."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue  # the constructor refuses it
            if key.value in seen:
                problem = f'"{key.value}" is given twice'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        super().flatten_mapping(node)


class Conversion:
    """Reads a repository's `.voratiq/` folder into `tables`, and lists the rest in `dropped`."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self.dropped: list[str] = []
        """The settings that have no equivalent in Bakeoff."""
        self.tables: dict[str, Any] = {}
        readers = {
            "agents": self._agents,
            "orchestration": self._profiles,
            "verification": self._verification,
            "environment": self._environment,
            "sandbox": self._sandbox,
        }
        for name, convert in readers.items():
            for path in sorted((repository / FOLDER).glob(f"{name}.y*ml"))[:1]:
                self._path = path
                tables = convert(_read(path))
                validate(tables, SettingsFile, path)
                self.tables |= tables

    def _agents(self, data: object) -> dict[str, Any]:
        agents: dict[str, Any] = {}
        for item in _as_list(self._table(data, "", "agents").get("agents")):
            keys = ("id", "provider", "model", "enabled", "binary", "extraArgs")
            entry = self._table(item, "agents", *keys)
            name, kind, binary = entry.get("id"), entry.get("provider"), entry.get("binary")
            if not (isinstance(name, str) and isinstance(kind, str)) or name in agents:
                message = f"{self._path}: agent {len(agents) + 1} needs a provider and its own id"
                raise UsageError(message, "correct it")
            agents[name] = {
                "kind": kind.lower(),
                "model": entry.get("model"),
                "enabled": entry.get("enabled", True),
                "binary": None if binary == shutil.which(kind) else binary,
                "extra_args": entry.get("extraArgs", ()),
            }
        checked = validate({"agents": agents}, SettingsFile, self._path)
        return checked.model_dump(exclude_defaults=True)

    def _profiles(self, data: object) -> dict[str, Any]:
        profiles: dict[str, Any] = {}
        named = self._table(self._table(data, "", "profiles").get("profiles"), "profiles")
        for name, stages in named.items():
            profile = profiles[name] = {}
            for stage, block in self._table(stages, f"profiles.{name}", *_STAGES).items():
                where = f"profiles.{name}.{stage}"
                agents = self._table(block, where, "agents").get("agents")
                profile[stage] = self._names(agents, f"{where}.agents", "id")
        return {"profiles": profiles}

    def _verification(self, data: object) -> dict[str, Any]:
        checks: dict[str, Any] = {}
        rubrics = {}
        for stage, block in self._table(data, "", "spec", "run", "reduce", "message").items():
            keys = ("rubric", "programmatic") if stage == "run" else ("rubric",)
            table = self._table(block, stage, *keys)
            checks |= self._table(table.get("programmatic"), "run.programmatic")
            names = self._names(table.get("rubric"), f"{stage}.rubric", "template")
            rubrics[stage] = [file for name in names for file in self._template(name)]
        return {"checks": checks, "rubrics": rubrics}

    def _template(self, name: str) -> list[str]:
        """Return the files of a rubric template, and record what cannot be converted."""
        folder = f"{FOLDER}/verify/templates/{name}"
        if (self.repository / folder / "schema.yaml").exists():
            self.dropped.append(f"{folder}/schema.yaml (judges answer in one fixed form)")
        files = (f"{folder}/prompt.md", f"{folder}/rubric.md")
        if not (existing := [file for file in files if (self.repository / file).is_file()]):
            self.dropped.append(f"{folder} (it has no prompt.md or rubric.md)")
        return existing

    def _environment(self, data: object) -> dict[str, Any]:
        keys, share = {"node": "dependencyRoots", "python": "path"}, []
        for name, block in self._table(data, "", *keys).items():
            paths = self._table(_unless_off(block), name, keys[name]).get(keys[name])
            for path in _as_list(_unless_off(paths)):
                inside = os.path.relpath(self.repository / str(path), self.repository)
                if inside.split("/")[0] in (".", "..", "~"):
                    self.dropped.append(f"{self._path.name}: {path} (it is not in the repository)")
                else:
                    share.append(inside)
        return {"workspace": {"share": share}}

    def _sandbox(self, data: object) -> dict[str, Any]:
        providers = self._table(self._table(data, "", "providers").get("providers"), "providers")
        sandbox: dict[str, dict[str, Any]] = {}
        rules = []
        for name, block in providers.items():
            where = f"providers.{name}"
            table = self._table(block, where, "network", "filesystem", *_HOSTS)
            network = self._table(table.pop("network", None), f"{where}.network", *_HOSTS)
            files = self._table(table.pop("filesystem", None), f"{where}.filesystem", *_PATHS)
            rules.append([*table.items(), *network.items(), *files.items()])
            for key, values in rules[-1]:
                merged = sandbox.setdefault((_HOSTS | _PATHS)[key], {})
                merged |= {repr(value): value for value in _as_list(values)}  # a list has no hash
        if any(rule != rules[0] for rule in rules):
            self.dropped.append(f"{self._path.name}: rules per provider (all agents get them all)")
        return {"sandbox": {key: list(merged.values()) for key, merged in sandbox.items()}}

    def _names(self, items: object, where: str, key: str) -> list[Any]:
        """Return the names in a list whose items are names, or mappings with the name at `key`."""
        return [
            item if isinstance(item, str) else self._table(item, where, key).get(key)
            for item in _as_list(items)
        ]

    def _table(self, value: object, where: str, *known: str) -> dict[str, Any]:
        """Return a mapping's non-empty entries, and record keys not in `known` as dropped."""
        if not isinstance(value := value or {}, dict):
            message = f"{self._path}: {where or 'the file'} should be lines of `key: value`"
            raise UsageError(message, "check the colons, dashes and indentation")
        for key in value if known else ():
            if key not in known:
                self.dropped.append(f"{self._path.name}: {f'{where}.{key}'.lstrip('.')}")
        return {key: item for key, item in value.items() if item and (key in known or not known)}


def _unless_off(value: object) -> object:
    return None if str(value).lower() in ("false", "no", "off") else value


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _read(path: Path) -> object:
    text = read_text(path, MAX_SETTINGS_BYTES, "settings file").replace("\xa0", " ")
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document]
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        where = f"{path}: line {mark.line + 1}" if mark else path
        hint = "indent with spaces, not tabs" if "'\\t'" in str(problem) else "correct it"
        raise UsageError(f"{where}: not valid YAML: {problem}", hint) from None
    if len(documents) > 1:
        raise UsageError(f"{path} holds several YAML documents", "remove the --- between them")
    return documents[0] if documents else None
