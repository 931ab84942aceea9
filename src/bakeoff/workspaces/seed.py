"""Builds a task's seed: the cached folder that its workspaces are copied from. It contains:

workspace/   the starting files, and a small `.git` that uses objects/ as an alternate
objects/     the git objects of the base and its history, which sandboxes mount read-only
ignores/     the ignore rules that apply when a workspace is frozen
"""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from bakeoff.core.errors import UsageError
from bakeoff.core.task import Checkout, History, Task
from bakeoff.storage import Store, run_git
from bakeoff.storage.checkout import CARRIED_SETTINGS
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.first_commit import commit_start
from bakeoff.workspaces.ignores import BY_PRODUCTS, exclude_file
from bakeoff.workspaces.scratch import Scratch, key_of

OBJECTS_INSIDE = Path("/bakeoff/objects")
_LAYOUT_VERSION = 3
_SHA1 = "[core]\n\trepositoryformatversion = 0\n"
_SHA256 = "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectFormat = sha256\n"
"""Used only for SHA-256 repositories, because older git libraries reject any extension."""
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


def build_seed(scratch: Scratch, store: Store, task: Task, *, remap: bool) -> Path:
    """Return the folder of a task's seed, building it unless it is cached."""
    commit, checkout = task.history and task.history.commit, task.checkout or Checkout()
    added = [(plugin.dependencies, plugin.caches) for plugin in ecosystems().plugins]
    # A benchmark gets no tags: one that was made after the task could describe its solution.
    tags = _reachable_tags(task.history) if task.history and task.from_working_tree else ""
    inputs = (task.base, commit, repr(task.checkout), BY_PRODUCTS, remap, *added)
    key = key_of("seed", _LAYOUT_VERSION, *inputs, *([tags] if tags else []))
    alternate = OBJECTS_INSIDE if remap else scratch.root / "cache" / key / "objects"

    def make(folder: Path) -> None:
        tree = {path: entry for path, entry in store.tree(task.base).items() if not in_git(path)}
        workspace = folder / "workspace"
        store.extract(tree, workspace)
        rules = {path: entry for path, entry in tree.items() if path.split("/")[-1] == ".gitignore"}
        store.extract(rules, folder / "ignores")
        _write_rules(_init(folder / "ignores/.git", None), checkout, BY_PRODUCTS)
        git_dir = _init(workspace / ".git", task.history)
        if history := task.history:
            packed = scratch.cached(
                key_of("history", history.commit, tags), lambda cache: _pack(cache, history, tags)
            )
            shutil.copytree(packed / "git", git_dir, copy_function=_link, dirs_exist_ok=True)
            (git_dir / "packed-refs").write_text(tags, encoding="utf-8")
        # `git add -A` should skip by-products, so that adding one takes `git add -f`.
        by_products = BY_PRODUCTS if task.from_working_tree or task.checkout else ()
        _write_rules(
            git_dir, checkout, (*by_products, *ecosystems().dependencies, *ecosystems().caches)
        )
        commit_start(workspace, task)
        (git_dir / "objects").rename(folder / "objects")
        (git_dir / "objects/info").mkdir(parents=True)
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(alternate) + b"\n")

    return scratch.cached(key, make)


def in_git(path: str) -> bool:
    """Return whether a path is a `.git` or lies inside one, in any letter case."""
    return "/.git/" in f"/{path.lower()}/"


def _init(git_dir: Path, history: History | None) -> Path:
    """Create a git directory without `git init`, which costs a process and adds sample hooks."""
    for name in ("objects/pack", "refs/heads", "info"):
        (git_dir / name).mkdir(parents=True)
    long_names = history and len(history.commit) == 64
    (git_dir / "config").write_text((_SHA256 if long_names else _SHA1) + _CONFIG)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    return git_dir


def _reachable_tags(history: History) -> str:
    """Return the tags of the base commit and its ancestors, as the lines of `packed-refs`."""
    query = (f"--merged={history.commit}", "--format=%(objectname) %(refname)", "refs/tags")
    listed = run_git(
        f"--git-dir={history.git_dir}", "for-each-ref", *query, user_config=True, check=False
    )
    return listed.stdout.decode(errors="replace")


def _pack(folder: Path, history: History, tags: str) -> None:
    """Pack the objects that the base commit and its tags reach. The repository is only read."""
    _require_commit(history)
    query = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    output = run_git(f"--git-dir={history.git_dir}", *query, user_config=True).stdout
    theirs, ours = Path(os.fsdecode(output.removesuffix(b"\n"))), _init(folder / "git", history)
    if (theirs / "shallow").exists():
        shutil.copy(theirs / "shallow", ours / "shallow")
    alternates = ours / "objects/info/alternates"
    alternates.parent.mkdir()
    alternates.write_bytes(os.fsencode(theirs / "objects") + b"\n")
    arguments = ("pack-objects", "-q", "--revs", "--delta-base-offset", "--missing=allow-any")
    tips = "".join(f"{name}\n" for name in (history.commit, *re.findall(r"(?m)^\w+", tags)))
    run_git(f"--git-dir={ours}", *arguments, ours / "objects/pack/pack", input=tips.encode())
    alternates.unlink()


def _require_commit(history: History) -> None:
    """Raise `UsageError` if the repository is not where it was, or has lost the base commit."""
    if not os.path.exists(history.git_dir):
        raise UsageError(
            f"the task's git history was in {history.git_dir}, which has been moved or deleted",
            "move the repository back, or run the agents again where it is now",
        )
    query = (f"--git-dir={history.git_dir}", "rev-parse", "--verify", "--quiet")
    lookup = run_git(*query, f"{history.commit}^{{commit}}", user_config=True, check=False)
    if lookup.returncode == 1:
        raise UsageError(
            f"the task starts from the commit {history.commit[:12]}, which {history.git_dir} lacks",
            "fetch that commit, or run the agents again",
        )


def _link(source: str, target: str) -> None:
    if not os.path.exists(target):
        os.link(source, target)


def _write_rules(git_dir: Path, checkout: Checkout, excludes: Iterable[str]) -> None:
    """Give a git directory the user's ignore patterns, attributes and settings."""
    (git_dir / "info/exclude").write_bytes(exclude_file(excludes, checkout.excludes))
    # A task may come from someone else's results, and other settings can run programs.
    settings = {
        name: value for name, value in checkout.settings.items() if re.match(CARRIED_SETTINGS, name)
    }
    if checkout.attributes:
        (git_dir / "info/attributes").write_bytes(os.fsencode(checkout.attributes))
    if checkout.global_attributes:
        (git_dir / "info/global-attributes").write_bytes(os.fsencode(checkout.global_attributes))
        settings["core.attributesFile"] = ".git/info/global-attributes"
    for name, value in settings.items():
        run_git("config", f"--file={git_dir}/config", "--", name, value, cwd=git_dir)
