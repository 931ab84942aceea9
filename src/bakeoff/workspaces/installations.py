"""Works out which of the host's files a program needs, leaving out whatever may hold a login."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bakeoff.core.files import MB, in_home
from bakeoff.sandbox.view import is_within
from bakeoff.workspaces.ecosystems import ecosystems

_PREFIX_FOLDERS = ("lib", "lib64", "libexec", "include", "share")
"""The folders of an unknown installation that sandboxes see. The prefix itself stays hidden,
because tools such as Docker keep logins there."""
_HOMEBREW_FOLDERS = (
    *("bin", "sbin", "Cellar", "opt", "Frameworks", "Library", *_PREFIX_FOLDERS),
    *("etc/ca-certificates", "etc/openssl@3/cert.pem"),
)
"""The parts of Homebrew that sandboxes see. `var` and most of `etc` hold servers' private files."""
_SETTINGS_FILES = (
    *(".env", ".netrc", ".npmrc", "etc/npmrc", "pip.conf", ".condarc", "condarc", "vars"),
    *("conda-meta/state", "conda-meta/history", "pkgs/urls.txt", "pkgs/urls", "conf/settings.xml"),
    *("pipx_metadata.json", "uv-receipt.toml", "gradle.properties", "credentials"),
)
_LOGIN_IN_SETTINGS = re.compile(
    rb"(?i)token|password|secret|_auth|api_?key|://[^/\s]*@|/t/[\w-]{8}"
)
_LOGIN_IN_SCRIPT = re.compile(
    rb"(?:TOKEN|SECRET|PASSWORD|_KEY)=[\"']?[\w+-]{4}"
    rb"|(?i:token|secret|password|api_?key|bearer)[\"']?[ =:]+[\"']?(?=[\w+/-]*\d)[\w+/-]{12}"
    rb"|://[\w.-]+:[\w.%-]+@|PRIVATE KEY-----"
)


def installation(program: Path) -> list[Path]:
    """Return the paths that a program needs: its installation, and that of its interpreter."""
    needed = []
    for file in filter(None, (program, _interpreter(program))):
        for place in dict.fromkeys((*_link_chain(file), file.resolve())):
            # A mount would turn a link into a copy, so a link needs its folder to be visible.
            is_link = file == program and place.is_symlink()
            needed += _known_installation(place) or ([] if is_link else _unknown(place))
    return needed


def required_installations(folder: Path) -> list[Path]:
    """Return the installations that a folder of dependencies needs, such as a venv's Python."""
    programs = (path for ecosystem in ecosystems() for path in ecosystem.required_programs(folder))
    return [_recognise(program) or program for program in programs]


def list_programs(folder: Path) -> list[Path]:
    """Return the programs in a folder, except scripts that seem to contain a login."""
    with suppress(OSError):
        return [path for path in sorted(folder.iterdir()) if _is_safe_program(path)]
    return []


def login_files(installations: Iterable[Path]) -> list[Path]:
    """Return the settings files in these installations that may hold a login."""
    files = (folder / name for folder in installations for name in _SETTINGS_FILES)
    return [file for file in files if os.path.isfile(file) and may_hold_login(file)]


def may_hold_login(settings_file: Path) -> bool:
    """Return whether a settings file seems to contain a token or a password."""
    text = re.sub(rb"(?s)<!--.*?-->", b"", _head(settings_file, MB))  # Maven's has examples
    return bool(_LOGIN_IN_SETTINGS.search(text))


def is_general(folder: Path) -> bool:
    """Return whether a folder holds much besides one tool, as the home and `~/.local` do."""
    general = ("", ".local", ".local/share", ".cache", ".config", "Library", "Library/Caches")
    homes = (in_home(), in_home().resolve())
    return len(folder.parts) <= 2 or any(
        is_within(home / name, folder) for home in homes for name in general
    )


def in_checkout(folder: Path) -> bool:
    """Return whether a folder is part of someone's project, which could be a benchmark's answer."""
    projects = (path for path in (folder, *folder.parents) if not is_general(path))
    return any(os.path.lexists(path / ".git") and not _is_homebrew(path) for path in projects)


def _known_installation(program: Path) -> list[Path]:
    """Return the venv, the Homebrew folders or the language's installation of a program."""
    prefix = program.parent.parent
    if ecosystems().has_dependency_marker(prefix) and not is_general(prefix):
        return [prefix, *required_installations(prefix)]
    for folder in filter(_is_homebrew, program.parents):
        return _existing(folder, _HOMEBREW_FOLDERS)
    return [root] if (root := _recognise(program)) else []


def _recognise(program: Path) -> Path | None:
    """Return the conda environment or the language's installation that holds a program."""
    conda = (folder for folder in program.parents if os.path.isdir(folder / "conda-meta"))
    roots = (ecosystem.installation_of(program) for ecosystem in ecosystems())
    for folder in filter(None, (next(conda, None), *roots)):
        if not is_within(in_home(), folder) and folder != in_home(".local"):
            return folder
    return None


def _unknown(program: Path) -> list[Path]:
    """Return a program of no known kind, with the usual folders of an installation around it."""
    folder = program.parent
    prefix = folder.parent if folder.name in ("bin", "sbin") else folder
    if is_general(prefix) or in_checkout(prefix):
        return [program]
    return [program, *_existing(prefix, _PREFIX_FOLDERS)]


def _is_homebrew(folder: Path) -> bool:
    return os.path.isdir(folder / "Cellar")


def _existing(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if os.access(folder / name, os.R_OK)]


def _link_chain(path: Path) -> Iterator[Path]:
    """Yield a path, and each one that it leads to by symbolic links.

    A folder that is reached through a link may be mounted under that name. A relative link in it
    then starts from there, so both names of its target are needed.
    """
    while os.path.exists(path):
        yield path
        if not path.is_symlink():
            return
        as_named, path = (
            Path(os.path.normpath(folder / os.readlink(path)))
            for folder in (path.parent, path.parent.resolve())
        )
        if as_named.resolve() == path.resolve():
            yield as_named


def _interpreter(script: Path) -> Path | None:
    """Return the program in a script's `#!` line, or in the `exec` line that pip writes instead."""
    match = re.match(
        rb"#!(?:/bin/sh\n'''exec' [\"']?([^\"'\n]+?)[\"']? \"| ?(/\S+))", _head(script)
    )
    path = match and Path(os.fsdecode(match[1] or match[2]).replace("\0", ""))
    return path if path and path.is_absolute() and os.path.isfile(path) else None


def _is_safe_program(path: Path) -> bool:
    """Return whether a file is an executable binary, or a script with no login in it."""
    if path.name.startswith(".") or not (os.path.isfile(path) and os.access(path, os.X_OK)):
        return False
    if (head := _head(path)).startswith(b"#!"):
        return not _LOGIN_IN_SCRIPT.search(_head(path, MB))
    return head.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"))  # or Mach-O


def _head(path: Path, size: int = 512) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(size)
    return b""
