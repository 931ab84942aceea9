"""Finds the installed versions of Node and its package managers that a project pins."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from bakeoff.core.files import in_home
from bakeoff.workspaces.ecosystems.node.package_json import parse_object
from bakeoff.workspaces.ecosystems.project_files import Layout
from bakeoff.workspaces.ecosystems.user_tools import PinnedTool, read_settings


def pinned_tools(layout: Layout) -> Iterator[PinnedTool]:
    """Yield the pinned tools, in the order in which they go on the PATH."""
    manifest = parse_object(layout.text("package.json"))
    yield from _pnpm(str(manifest.get("packageManager")))
    yield from _volta(manifest.get("volta"))
    for name in (".nvmrc", ".node-version"):
        if words := re.sub("#.*", "", layout.text(name)).split():
            yield from _nvm_or_fnm(name, words[0])
            break


def _pnpm(package_manager: str) -> Iterator[PinnedTool]:
    """Yield the copy that pnpm downloaded to switch to. Corepack finds its own in its cache."""
    pinned, program = re.match(r"pnpm@(\d[\w.-]*)", package_manager), shutil.which("pnpm")
    if not pinned or not program or "corepack" in os.path.realpath(program):
        return
    data = in_home(".local/share", "XDG_DATA_HOME")
    for home in (in_home(str(data / "pnpm"), "PNPM_HOME"), in_home("Library/pnpm")):
        for pattern in (f".tools/*/{pinned[1]}", f"store/*/links/@*/pnpm/{pinned[1]}/*"):
            for script in home.glob(f"{pattern}/bin/pnpm"):
                root = script.parent.parent
                yield PinnedTool(script.parent, (root, root.resolve()))
                return
    package = Path(os.path.realpath(program)).parent
    manifests = (read_settings(folder / "package.json") for folder in (package, package.parent))
    if (used := parse_object("".join(manifests)).get("version", pinned[1])) != pinned[1]:
        yield PinnedTool(
            notice=f"package.json pins pnpm {pinned[1]}, which is not installed, so sandboxes "
            f"have pnpm {used}; run `pnpm --version` in the project to install it"
        )


def _volta(pins: object) -> Iterator[PinnedTool]:
    """Yield Volta's copies of the tools. Its shims would need to write to its folder."""
    home = in_home(".volta", "VOLTA_HOME")
    if str(home / "bin") not in os.get_exec_path():
        return
    platform = parse_object(read_settings(home / "tools/user/platform.json"))
    node = platform.get("node")
    defaults = platform | {"node": node.get("runtime") if isinstance(node, dict) else None}
    versions = defaults | (pins if isinstance(pins, dict) else {})
    for tool in filter(versions.get, ("npm", "pnpm", "yarn", "node")):
        if newest := _newest(home / "tools/image" / tool, str(versions[tool])):
            yield PinnedTool(newest / "bin", (newest,))
        else:
            yield PinnedTool.missing("Volta", tool, versions[tool], "volta fetch {tool}@{version}")


def _nvm_or_fnm(file: str, version: str) -> Iterator[PinnedTool]:
    """Yield the installed Node that best fits the version in a pin file."""
    nvm = in_home(".nvm", "NVM_DIR")
    fnm = in_home(str(in_home(".local/share", "XDG_DATA_HOME") / "fnm"), "FNM_DIR")
    managers = {"nvm": (nvm / "versions/node", ""), "fnm": (fnm / "node-versions", "installation")}
    installed = {name: place for name, place in managers.items() if os.path.isdir(place[0])}
    aliases = {str(path.relative_to(nvm / "alias")): path for path in nvm.glob("alias/**/*")}
    while version in aliases:  # such as lts/*, which names lts/jod, which names a version
        version = read_settings(aliases.pop(version)).strip() or version
    for versions, subfolder in installed.values():
        if newest := _newest(versions, "" if version in ("node", "stable") else version):
            yield PinnedTool(newest / subfolder / "bin", (newest,))
            return
    if installed and version != "system":
        yield PinnedTool.missing(file, "node", version, f"{next(iter(installed))} install")


def _newest(folder: Path, wanted: str) -> Path | None:
    """Return the subfolder with the highest version that starts with `wanted`, such as 22.1."""
    prefix = [part for part in wanted.removeprefix("v").split(".") if part not in ("", "x")]
    versions = {path: path.name.removeprefix("v").split(".") for path in folder.glob("*")}
    matching = (path for path, parts in versions.items() if parts[: len(prefix)] == prefix)
    return max(matching, key=lambda path: [part.zfill(9) for part in versions[path]], default=None)
