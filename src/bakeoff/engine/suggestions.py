"""Suggests settings for a project's `.env` and databases, as comments in its first bakeoff.toml.

They stay comments because only the user can say what agents may see. No value is ever shown.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from bakeoff.config import SETTINGS_NAME, load_settings
from bakeoff.config.endpoints import key_names
from bakeoff.core.errors import UsageError
from bakeoff.core.files import MAX_SETTINGS_BYTES, read_text
from bakeoff.storage import run_git
from bakeoff.storage.git import split_paths
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

_DOTENV_FILES = (".env", ".env.local", ".env.test", ".env.test.local")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([A-Z_][A-Z0-9_]*)[ \t]*=[ \t]*("(?:\\.|[^"\\])*"|'[^']*'|.*)""",
    re.MULTILINE,
)
_DOTENV_LOADERS = r"dotenv|django-environ|\benvirons\b|decouple|pydantic[-_]settings|--env-file"
_DEPENDENCY_LISTS = ("requirements*.txt", "requirements/*.txt", "Pipfile", "*compose.y*ml")
_DEBIAN_POSTGRES = "/usr/lib/postgresql/*/bin"


@dataclass(frozen=True)
class _Server:
    """A kind of server: how to tell that a project uses it, and how to run it as a service."""

    title: str
    clients: str
    """A regular expression for its client libraries."""
    scheme: str
    """A regular expression for the scheme of its URLs."""
    url_variable: str
    url: str
    """Its URL as a service, without the scheme."""
    table: str
    program: str
    env: Mapping[str, str]


_POSTGRES = _Server(
    "PostgreSQL",
    r"""psycopg|asyncpg|pg8000|postgres|["']pg["']|jackc/pgx|lib/pq""",
    r"postgres(?:ql)?(?:\+\w+)?",
    "DATABASE_URL",
    "postgres@127.0.0.1:${BAKEOFF_PORT_DB}/postgres",
    """\
[services.db]
port = 5432
start = '''
initdb --no-sync -A trust -U postgres -E UTF8 -D "$BAKEOFF_SERVICE_DIR" &&
exec postgres -F -D "$BAKEOFF_SERVICE_DIR" -p $BAKEOFF_PORT_DB -k "" \\
  -c dynamic_shared_memory_type=mmap
'''
ready = "pg_isready -h 127.0.0.1 -p $BAKEOFF_PORT_DB -U postgres\"""",
    "initdb",
    {"PGHOST": "127.0.0.1", "PGPORT": "${BAKEOFF_PORT_DB}", "PGUSER": "postgres"},
)
_REDIS = _Server(
    "Redis",
    r"redis\b",
    "redis",
    "REDIS_URL",
    "127.0.0.1:${BAKEOFF_PORT_REDIS}/0",
    """\
[services.redis]
port = 6379
start = 'redis-server --bind 127.0.0.1 --port $BAKEOFF_PORT_REDIS --dir "$BAKEOFF_SERVICE_DIR"'
ready = "redis-cli -p $BAKEOFF_PORT_REDIS ping\"""",
    "redis-server",
    {},
)


@dataclass(frozen=True)
class Suggestions:
    """What to tell the user, and the lines to add to the settings as comments."""

    notices: Sequence[str]
    share: Sequence[str]
    lines: Sequence[str]
    """Keys of [workspace], and then tables. An explanation starts with `#` and is written with
    two, so that the whole block can be uncommented at once."""

    def added_to(self, text: str) -> str:
        """Return a settings file with the suggestions at the end of its [workspace] table."""
        import tomlkit

        head, header, rest = text.partition("\n[workspace]\n")
        table, blank, tail = f"\n{rest}".partition("\n\n")
        keys, lines = table.strip().splitlines(), list(self.lines)
        if self.share:
            note = "# Uncomment to let every agent, and so its model's provider, read all of it:"
            if shared := tomlkit.parse(table).get("share"):
                entries = [f"{tomlkit.string(path).as_string()}," for path in shared]
                entries += [f"#{note}", *(f'# "{path}",' for path in self.share)]
                keys = [key for key in keys if not key.startswith("share = ")]
                keys += ["share = [", *(f"    {entry}" for entry in entries), "]"]
            else:
                lines[:0] = [note, f"share = {_array(self.share)}"]
        keys += [f"#{line}" if line.startswith("#") else f"# {line}" for line in lines]
        return head + header + "".join(f"{key}\n" for key in keys) + blank[1:] + tail


def suggest_settings(repository: Path) -> Suggestions:
    """Return the variables and services that a repository's tests seem to need."""
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", *_DOTENV_FILES)
    ignored = set(split_paths(run_git(*listing, cwd=repository, user_config=True).stdout))
    files = [name for name in _DOTENV_FILES if name in ignored]  # `.env` may be a virtualenv
    variables = {name: value for file in files for name, value in _read_dotenv(repository / file)}
    dependencies = _dependencies(repository)
    notices, lines, tables, env = [], [], [], dict[str, str]()
    for server in (_POSTGRES, _REDIS):
        if server_env := _variables_for(server, variables, dependencies):
            env |= server_env
            tables += _table_for(server).splitlines()
            notices.append(
                f"this project seems to use {server.title}; uncomment its lines in "
                f"{SETTINGS_NAME} to give each sandbox a server of its own"
            )
    keys = key_names(load_settings(Path("/")).providers)
    secrets = [variables[name] for name in keys if variables.get(name)]
    names = [
        name
        for name, value in variables.items()
        if name not in {*env, *keys} and not any(secret in value for secret in secrets)
    ]
    # Sharing a file that holds a model's key would put that key into the sandbox.
    share = files if not secrets and re.search(_DOTENV_LOADERS, dependencies) else []
    if names and not share:
        lines.append("# Uncomment to let every agent read these. Keep those that tests need,")
        lines.append(f"# and export them before you run Bakeoff: set -a; . ./{files[0]}")
        lines.append(f"pass_env = {_array(names)}")
    if env:
        lines.append("# Uncomment the rest to give each sandbox its own empty database.")
        lines += [f'env.{name} = "{value}"' for name, value in env.items()]
    if files:
        remedy = f"; if tests need it, see [workspace] in {SETTINGS_NAME}" if names or share else ""
        notices.insert(0, f"git ignores {', '.join(files)}, so no sandbox gets it{remedy}")
    return Suggestions(notices, share, [*lines, *tables])


def _read_dotenv(path: Path) -> list[tuple[str, str]]:
    """Return the names and values in a `.env` file, or none if it cannot be read."""
    with suppress(UsageError):
        assignments = _ASSIGNMENT.findall(read_text(path, MAX_SETTINGS_BYTES, "file"))
        return [(name, value.strip().strip("\"'")) for name, value in assignments]
    return []


def _dependencies(repository: Path) -> str:
    """Return the text of the files that list a project's dependencies, without their comments."""
    project = ProjectFiles(repository)
    manifests = (name for ecosystem in ecosystems() for name in ecosystem.manifests)
    names = [*_DEPENDENCY_LISTS, *manifests]
    return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(map(project.text, names))).lower()


def _variables_for(
    server: _Server, variables: Mapping[str, str], dependencies: str
) -> dict[str, str]:
    """Return the variables that point a project to a server, or none if it uses none."""
    schemes = {
        name: match[1]
        for name, value in variables.items()
        if (match := re.match(f"({server.scheme})://", value))
    }
    if not schemes and re.search(server.clients, dependencies):
        schemes = {server.url_variable: server.title.lower()}
    urls = {name: f"{scheme}://{server.url}" for name, scheme in schemes.items()}
    return {**urls, **server.env} if urls else {}


def _table_for(server: _Server) -> str:
    """Return a server's table, adapted to where this machine has its programs."""
    if shutil.which(server.program):
        return server.table
    if server is _POSTGRES and glob(f"{_DEBIAN_POSTGRES}/{server.program}"):
        return server.table.replace("initdb", f"PATH=$(printf %s: {_DEBIAN_POSTGRES})$PATH\ninitdb")
    return f"# Install {server.title} first: {server.program} is not on the PATH.\n{server.table}"


def _array(names: Sequence[str]) -> str:
    return "[" + ", ".join(f'"{name}"' for name in names) + "]"
