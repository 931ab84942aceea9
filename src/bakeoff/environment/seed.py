"""A starting tree as a folder with a git directory of its own, made once and then copied.

workspace/   the files, and a small `.git` that borrows its objects
objects/     the base and its history: read-only in a sandbox, so no trial copies them
ignores/     only the base's `.gitignore` files
"""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from bakeoff.core.task import History, Task
from bakeoff.environment.ecosystems import CACHES, DEPENDENCIES
from bakeoff.environment.scratch import Scratch, key_of
from bakeoff.workspace import Store, run_git
from bakeoff.workspace.git import split_paths

OBJECTS_INSIDE = Path("/bakeoff/objects")
_LAYOUT = 1
_SHA1 = "[core]\n\trepositoryformatversion = 0\n"
_SHA256 = "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectFormat = sha256\n"
"""Only where it is needed, as older libraries for git refuse any extension."""
_CONFIG = """\
[core]
\tcheckStat = minimal
\ttrustctime = false
[user]
\tname = Agent
\temail = agent@example.org
[gc]
\tauto = 0
"""
_SAME_EACH_TIME = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Bakeoff"), ("DATE", "2000-01-01T00:00:00Z"))
}


def seed(scratch: Scratch, store: Store, task: Task, *, remap: bool) -> Path:
    key = key_of("seed", _LAYOUT, task.base, task.history and task.history.commit, remap)
    borrowed = OBJECTS_INSIDE if remap else scratch.root / "cache" / key / "objects"

    def make(folder: Path) -> None:
        tree = {it: entry for it, entry in store.tree(task.base).items() if not in_git(it)}
        workspace = folder / "workspace"
        store.lay(tree, workspace)
        rules = {it: entry for it, entry in tree.items() if it.split("/")[-1] == ".gitignore"}
        store.lay(rules, folder / "ignores")
        git_dir = _init(workspace / ".git", task.history)
        if history := task.history:
            packed = scratch.cached(
                key_of("history", history.commit), lambda it: _pack(it, history)
            )
            shutil.copytree(packed / "git", git_dir, copy_function=_link, dirs_exist_ok=True)
        _commit(workspace, task.history)
        (git_dir / "objects").rename(folder / "objects")
        (git_dir / "objects/info").mkdir(parents=True)
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(borrowed) + b"\n")

    return scratch.cached(key, make)


def in_git(path: str) -> bool:
    return "/.git/" in f"/{path.lower()}/"


def ignored(seed_folder: Path, paths: Collection[str]) -> list[str]:
    """Those of the paths that the base's rules ignore. The agent's own rules have no say."""
    if not paths:
        return []
    names = b"".join(b"./%s\0" % os.fsencode(path) for path in paths)
    env = {"GIT_DIR": f"{seed_folder}/workspace/.git", "GIT_WORK_TREE": f"{seed_folder}/ignores"}
    arguments = ("check-ignore", "--no-index", "--stdin", "-z")
    done = run_git(*arguments, cwd=seed_folder / "ignores", input=names, env=env, check=False)
    return [path.removeprefix("./") for path in split_paths(done.stdout)]


def _init(git_dir: Path, history: History | None) -> Path:
    """By hand, which saves a process and leaves out the sample hooks that each trial would copy."""
    for name in ("objects/pack", "refs/heads", "info"):
        (git_dir / name).mkdir(parents=True)
    long_names = history and len(history.commit) == 64
    (git_dir / "config").write_text((_SHA256 if long_names else _SHA1) + _CONFIG)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    (git_dir / "info/exclude").write_text("".join(f"{it}\n" for it in (*DEPENDENCIES, *CACHES)))
    return git_dir


def _pack(folder: Path, history: History) -> None:
    """Copy what one commit reaches. Run in the user's repository, git would write there."""
    asked = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    said = run_git(f"--git-dir={history.git_dir}", *asked, user_config=True).stdout
    theirs, ours = Path(os.fsdecode(said.removesuffix(b"\n"))), _init(folder / "git", history)
    if (theirs / "shallow").exists():
        shutil.copy(theirs / "shallow", ours / "shallow")
    alternates = ours / "objects/info/alternates"
    alternates.parent.mkdir()
    alternates.write_bytes(os.fsencode(theirs / "objects") + b"\n")
    arguments = ("pack-objects", "-q", "--revs", "--delta-base-offset", "--missing=allow-any")
    commit = f"{history.commit}\n".encode()
    run_git(f"--git-dir={ours}", *arguments, ours / "objects/pack/pack", input=commit)
    alternates.unlink()


def _link(source: str, target: str) -> None:
    if not os.path.exists(target):
        os.link(source, target)


def _commit(workspace: Path, history: History | None) -> None:
    """Uncommitted work is committed too, so that `git diff` and `git stash` mean the agent's."""

    def git(*arguments: str, check: bool = True) -> str:
        settings = ["core.fsync=none", "core.logAllRefUpdates=false", "core.safecrlf=false"]
        settings += [] if history else ["core.bigFileThreshold=1"]  # one pack, not a file each
        flags = [word for setting in settings for word in ("-c", setting)]
        done = run_git(*flags, *arguments, cwd=workspace, env=_SAME_EACH_TIME, check=check)
        return done.stdout.decode(errors="replace")

    git("add", "--all", "--force", "--ignore-errors", check=False)
    if not history:
        git("commit", "--quiet", "--allow-empty", "--message=Starting workspace")
        return
    (workspace / ".git/refs/heads/main").write_text(history.commit + "\n")
    if git("diff-index", "--cached", "--name-only", "HEAD"):
        git("commit", "--quiet", "--message=Uncommitted work")
