"""Explains why a command that works in the user's checkout failed in a sandbox."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bakeoff.core.files import in_home
from bakeoff.core.isolation import Policy
from bakeoff.sandbox.view import is_within, is_within_any, system_folders
from bakeoff.storage import ask_git
from bakeoff.workspaces.workspace import INSIDE

_MAX_CHARACTERS = 20_000
_NAME = r"([\w.+-]{1,100})"
_MISSING_PROGRAM = re.compile(
    rf"(?m)(?:^|: ){_NAME}: (?:command )?not found$"
    rf"|\benv: \W?{_NAME}\W?: No such file"
    rf"|^make(?:\[\d+\])?: {_NAME}: No such file"
    rf'|exec: "{_NAME}": executable file not found'
    rf'|Cannot run program "{_NAME}"'
    rf"|\bspawn(?:Sync)? {_NAME} ENOENT"
)
_CANNOT_READ = re.compile(
    r"(?i)no such file|not found|ENOENT|(?:does not|doesn't) exist|cannot (?:open|find|access)"
    r"|can't open|could not find|bad interpreter|permission denied|EACCES"
)
_CANNOT_WRITE = re.compile(r"(?i)read-only file system|EROFS")
_PATH = re.compile(r"""["'](\.{0,2}/[^"'\n]+)["']|(?<![\w.:/-])(\.{0,2}/[^\s:"'`,;()]+)""")
_LOGINS = re.compile(
    r"(?i)/\.(?:ssh|aws|gnupg|kube|docker|netrc|npmrc|pypirc|env)\b|credential|secret|token"
)
_PRIVATE_TO_A_SANDBOX = (Path("/proc"), Path("/dev"), Path("/sys"), Path("/run"), INSIDE)


def explain_failure(
    command: str,
    output: str,
    *,
    checkout: Path | None = None,
    readable: Sequence[Path] = (),
    policy: Policy | None = None,
) -> str | None:
    """Return what a failed command could not see in its sandbox, and the setting that fixes it.

    Returns None if the output names nothing that the host has and the sandbox lacks. `readable`
    lists the toolchains that the sandbox had; `WorkspaceFactory.explain_failure` fills that in.
    Nothing is run. Pass only the output of the user's own code, never a candidate's, which could
    choose what the user is told to allow.
    """
    view = _View(checkout, readable, policy or Policy())
    output = output[-_MAX_CHARACTERS:].replace("\r\n", "\n")
    return next(_explanations(command, output, view), None)


@dataclass(frozen=True)
class _View:
    """What a sandbox showed of the host."""

    checkout: Path | None
    readable: Sequence[Path]
    policy: Policy

    def shows(self, path: Path) -> bool:
        allowed = map(Path, (*self.policy.allow_read, *self.policy.allow_write))
        return is_within_any(path, (*system_folders(), *self.readable, *allowed))

    def denial(self, path: Path) -> str | None:
        """Return the entry of `deny_read` that hides a path, if there is one."""
        return next((rule for rule in self.policy.deny_read if is_within(path, Path(rule))), None)


def _explanations(command: str, output: str, view: _View) -> Iterator[str]:
    for missing in _MISSING_PROGRAM.finditer(output):
        yield from _explain_program(missing[missing.lastindex or 0], command, view)
    for line in output.splitlines():
        if (writing := _CANNOT_WRITE.search(line)) or _CANNOT_READ.search(line):
            for quoted, bare in _PATH.findall(line):
                path = _on_host(quoted or bare.rstrip("."), view)
                if path and not is_within_any(path, _PRIVATE_TO_A_SANDBOX):
                    yield from (_explain_write if writing else _explain_read)(path, view)


def _explain_program(name: str, command: str, view: _View) -> Iterator[str]:
    if program := shutil.which(name):
        for path in (Path(program).absolute(), Path(program).resolve()):
            if view.checkout and is_within(path, view.checkout):
                yield from _explain_ignored(path, view.checkout)
                relative = path.relative_to(view.checkout)
                yield f"the project's folders are not on a sandbox's PATH: write ./{relative}"
            elif not view.shows(path) or view.denial(path):
                yield from _explain_read(path, view, allow=path.parent)
    elif name in re.findall(_NAME, command):
        yield f"{name} is not on your PATH either: install it, or correct it under [checks]"


def _explain_read(path: Path, view: _View, allow: Path | None = None) -> Iterator[str]:
    if not os.path.exists(path):
        return
    if denied := view.denial(path):
        yield f"{_short(path)} is hidden, as is all of {_short(Path(denied))}: see deny_read"
    elif view.checkout and is_within(path, view.checkout):
        yield from _explain_ignored(path, view.checkout)
    elif not view.shows(path) and not is_within(in_home(), path):
        allow = allow if allow and not is_within(in_home(), allow) else _tool_folder(path)
        yield (
            f"the sandbox cannot see {_short(path)}: "
            f"add allow_read = {_toml_list(_short(allow))} under [sandbox]{_warning(path)}"
        )


def _explain_ignored(path: Path, checkout: Path) -> Iterator[str]:
    """Explain a path in the checkout, which a workspace lacks only if git ignores it."""
    relative = path.relative_to(checkout)
    for name in map(str, (*reversed(relative.parents[:-1]), relative)):
        if ask_git(checkout, "check-ignore", "--", name):
            yield (
                f"git ignores {shlex.quote(name)}, so the sandbox has it only if it is shared: "
                f"add share = {_toml_list(name)} under [workspace]{_warning(path)}"
            )
            return


def _explain_write(path: Path, view: _View) -> Iterator[str]:
    folder = next(filter(os.path.isdir, (path, *path.parents)))
    is_shared_widely = is_within(in_home(), folder) or is_within_any(folder, system_folders())
    if os.access(folder, os.W_OK) and not is_shared_widely and not view.denial(folder):
        yield (
            f"the sandbox cannot write to {_short(folder)}: add allow_write = "
            f"{_toml_list(_short(folder))} under [sandbox], which lets every agent change it"
        )


def _on_host(text: str, view: _View) -> Path | None:
    """Return the path that the same command would have used in the checkout."""
    if "\0" in text or (text.startswith(".") and not view.checkout):
        return None
    # A backend that cannot remap paths keeps the home in the trial's scratch folder.
    if match := re.match(rf"(?:{INSIDE}|.*/scratch/trials/\w+)/home/(.+)", text):
        return Path(os.path.normpath(in_home(match[1])))
    if view.checkout and (match := re.match(r".*/scratch/trials/\w+/workspace/(.+)", text)):
        text = match[1]
    return Path(os.path.normpath(os.path.join(view.checkout or "/", text)))


def _tool_folder(path: Path) -> Path:
    """Return the tool's folder for a path in the user's cache or data folder, or else the path."""
    for base in map(in_home, (".cache", ".local/share", "Library/Caches")):
        if base in path.parents:
            return base / path.relative_to(base).parts[0]
    return path


def _warning(path: Path) -> str:
    is_login = _LOGINS.search(str(path))
    return "; it may hold a login, which agents could then read" if is_login else ""


def _short(path: Path) -> str:
    return f"~/{path.relative_to(in_home())}" if in_home() in path.parents else str(path)


def _toml_list(text: str) -> str:
    return json.dumps([text], ensure_ascii=False)
