"""Finds the compilers, interpreters and package mirrors that sandboxes get from the user."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from bakeoff.core.errors import UsageError
from bakeoff.sandbox.view import is_within_any, system_folders
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.base import Ecosystem
from bakeoff.workspaces.ecosystems.installer import ask_tool
from bakeoff.workspaces.ecosystems.project_files import Layout
from bakeoff.workspaces.ecosystems.user_tools import Folder, Mirrors, user_variables
from bakeoff.workspaces.installations import (
    in_checkout,
    installation,
    is_general,
    list_programs,
    login_files,
    may_hold_login,
    required_installations,
)
from bakeoff.workspaces.scratch import Scratch, key_of
from bakeoff.workspaces.version_managers import find_version_managers, with_shims

_LOCAL_PROGRAMS = Path("/usr/local/bin")
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-z]/")
"""WSL puts thousands of Windows programs on the PATH, and none of them runs in a sandbox."""
_URL = re.compile(r"https?://[^\s,|\"']+")


@dataclass(frozen=True)
class Toolchains:
    """What a sandbox needs in order to run the user's tools."""

    readable: tuple[Path, ...]
    env: Mapping[str, str]
    """`PATH`, and the variables that locate and select toolchains."""
    home_files: Mapping[str, str] = field(default_factory=dict)
    """The text of settings files to write into a sandbox's home, by relative path."""
    hidden: tuple[Path, ...] = ()
    """The files inside `readable` that may hold a login."""
    notices: tuple[str, ...] = ()
    """What to tell the user about pinned versions that are not installed."""

    def with_pins(self, layout: Layout) -> "Toolchains":
        """Return these toolchains with the tools that a project pins first on the PATH."""
        pins = [pin for ecosystem in ecosystems() for pin in ecosystem.pinned_tools(layout)]
        if not pins:
            return self
        added = [path for pin in pins for path in pin.readable]
        added += [path for folder in added for path in required_installations(folder)]
        path = [*(str(pin.programs) for pin in pins if pin.programs), self.env["PATH"]]
        env = {name: value for pin in pins for name, value in pin.env.items()}
        return Toolchains(
            outermost([*self.readable, *added]),
            {**self.env, **env, "PATH": os.pathsep.join(path)},
            self.home_files,
            (*self.hidden, *login_files(added)),
            tuple(pin.notice for pin in pins if pin.notice),
        )


def readable_folders(folders: Iterable[Folder]) -> list[Folder]:
    """Return the folders that exist and can be read. HOME may belong to another user."""
    return [folder for folder in folders if os.access(f"{folder.path}/", os.R_OK | os.X_OK)]


def find_toolchains(
    scratch: Scratch, allowed: Sequence[str], denied: Sequence[str] = ()
) -> Toolchains:
    """Find the programs on the user's PATH and their installations, without running any.

    `allowed` lists the folders that sandboxes can read already, and `denied` those they must not.
    """
    searched = dict.fromkeys([*os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin"])
    entries = [Path(entry) for entry in searched if os.path.isabs(entry)]
    readable, env = _declared_toolchains()
    home_files: dict[str, str] = {}
    for manager in find_version_managers(entries):
        entries = with_shims(entries, manager)
        readable += manager.readable()
        env |= manager.env
        home_files |= manager.home_files
    names = (name for ecosystem in ecosystems() for name in ecosystem.programs)
    known = [Path(place) for place in map(shutil.which, names) if place and os.path.isabs(place)]
    readable += [path for program in known for path in installation(program)]
    for entry in entries:
        if ecosystems().has_dependency_marker(entry.parent):  # such as an activated venv
            readable += [entry.parent, *required_installations(entry.parent)]
    path, readable = _sandbox_path(scratch, entries, known, readable, allowed, denied)
    env["PATH"] = os.pathsep.join(map(str, path))
    folders = [folder for folder in dict.fromkeys(readable) if os.path.isdir(folder)]
    return Toolchains(outermost(readable), env, home_files, tuple(login_files(folders)))


def _sandbox_path(
    scratch: Scratch,
    entries: Sequence[Path],
    known: Sequence[Path],
    toolchains: Sequence[Path],
    allowed: Sequence[str],
    denied: Sequence[str],
) -> tuple[list[Path], list[Path]]:
    """Return a sandbox's PATH, and `toolchains` with what the programs on it need besides.

    `entries` is the user's PATH, and `known` lists the programs that ecosystems name.
    """
    readable = list(toolchains)
    path: list[Path] = []
    given = [*system_folders(), *map(Path, allowed)]
    refused = tuple(f"{folder}/" for folder in denied)
    for entry in entries:
        programs = [program for program in known if program.parent == entry]
        # The system's own programs need nothing more, but /usr/local/bin often links elsewhere.
        if entry == _LOCAL_PROGRAMS or not is_within_any(entry, [*given, *readable]):
            programs += _other_programs(entry, refused)
        for program in programs:
            if not is_within_any(program.resolve(), system_folders()):
                readable += installation(program)
            if entry != _LOCAL_PROGRAMS and is_within_any(entry, readable):
                break
        if is_within_any(entry, [*given, *readable]):
            path.append(entry)
        elif programs:
            folders, needed = _show_programs(scratch, entry, programs)
            path += folders
            readable += needed
    return path, readable


def _declared_toolchains() -> tuple[list[Path], dict[str, str]]:
    """Return the folders and the variables that the ecosystems name."""
    folders = readable_folders(
        folder for ecosystem in ecosystems() for folder in ecosystem.toolchains
    )
    readable = [folder.path for folder in folders]
    env = {folder.variable: str(folder.path) for folder in folders if not folder.subfolder}
    locations: dict[str, str] = {}
    for ecosystem in ecosystems():
        env |= user_variables(ecosystem.toolchain_variables)
        locations |= user_variables(ecosystem.installation_variables)
    for name, value in locations.items():
        places = [Path(place) for place in value.split(os.pathsep) if os.path.isabs(place)]
        if places := [place for place in places if os.path.isdir(place) and not is_general(place)]:
            readable += [*places, *(place.resolve() for place in places)]
            env[name] = os.pathsep.join(map(str, places))
    return readable, env


def _other_programs(entry: Path, denied: tuple[str, ...]) -> list[Path]:
    """Return the programs of a PATH entry that no ecosystem needs to know by name."""
    if _WINDOWS_DRIVE.match(str(entry)) or in_checkout(entry):
        return []
    return [
        program
        for program in list_programs(entry)
        if not any(f"{place}/".startswith(denied) for place in (program, program.resolve()))
    ]


def _show_programs(
    scratch: Scratch, entry: Path, programs: Sequence[Path]
) -> tuple[list[Path], list[Path]]:
    """Return the PATH entries that replace `entry`, and the folders that they need.

    A folder such as `~/.local/bin` may hold logins, so it is shown whole only if it holds nothing
    but these programs. Otherwise each file is mounted alone, and the links are made again.
    """
    links = [program for program in programs if program.is_symlink()]
    made = [_folder_of_links(scratch, links)] if links else []
    with suppress(OSError):
        if set(entry.iterdir()) == set(programs) and not is_general(entry):
            return [*made, entry], [*made, entry]
    return [*made, *([entry] if len(links) < len(programs) else [])], made


def inherited_settings(used: Iterable[Ecosystem], folder: Path) -> Iterator[Path]:
    """Yield the settings files above `folder` that tools will find, and so must be able to read.

    Landlock cannot hide that a file exists. Raises `UsageError` if one may hold credentials.
    """
    names = [name for ecosystem in used for name in ecosystem.inherited_settings]
    places = (above / name for above in folder.parents for name in names)
    for path in filter(os.path.isfile, places):
        if may_hold_login(path):
            raise UsageError(
                f"{path} may hold a login, and under Landlock tools would have to read it",
                f'set "scratch" in [sandbox] to a folder outside {path.parents[1]}, '
                "or use --sandbox bubblewrap",
            )
        yield path


def outermost(paths: Iterable[Path]) -> tuple[Path, ...]:
    """Return the paths that are neither inside another of them nor in a system folder."""
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not is_within_any(path, [*system_folders(), *kept]):
            kept.append(path)
    return tuple(kept)


def _folder_of_links(scratch: Scratch, programs: Iterable[Path]) -> Path:
    links = {program.name: str(program.resolve()) for program in programs}

    def make(folder: Path) -> None:
        (folder / "bin").mkdir()
        for name, target in links.items():
            (folder / "bin" / name).symlink_to(target)

    return scratch.cached(key_of("programs", links), make) / "bin"


def find_mirrors() -> Mirrors:
    """Merge the mirrors of all ecosystems, and strip the credentials from their addresses."""
    env: dict[str, str] = {}
    home_files: dict[str, str] = {}
    certificates: dict[str, str] = {}
    for ecosystem in ecosystems():
        mirrors = ecosystem.read_mirrors()
        env |= _strip_credentials(mirrors.env)
        home_files |= _strip_credentials(mirrors.home_files)
        for variable, file in mirrors.certificates.items():
            # The sandbox backend passes on a certificate that the user's environment names.
            if os.path.isfile(path := os.path.expanduser(file)) and variable not in os.environ:
                certificates[variable] = os.path.realpath(path)
    return Mirrors(env, certificates, home_files)


def find_registry_hosts(ecosystem: Ecosystem) -> tuple[str, ...]:
    """Return the hosts that an ecosystem's installers contact: its mirrors and its defaults."""
    mirrors = ecosystem.read_mirrors()
    texts = (
        *_strip_credentials(mirrors.env).values(),
        *_strip_credentials(mirrors.home_files).values(),
    )
    addresses = _URL.findall(" ".join(texts)) + ecosystem.installer.default_registries()
    if ecosystem.registry_command:
        addresses += ask_tool(*ecosystem.registry_command).split()
    hosts = (urlsplit(url if "//" in url else f"//{url}").netloc for url in addresses)
    return tuple(sorted({host.rpartition("@")[2] for host in hosts if host}))


def _strip_credentials(texts: Mapping[str, str]) -> dict[str, str]:
    return {name: re.sub(r"(?<=://)[^/\s]*@", "", text) for name, text in texts.items()}
