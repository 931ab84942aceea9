"""Writes a proven change as a task folder. These functions block."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from bakeoff.config.schema import read_toml_text
from bakeoff.config.trust import record_trust
from bakeoff.core.candidate import Tree
from bakeoff.core.errors import UsageError
from bakeoff.core.observer import Observer
from bakeoff.engine.runtime import Runtime
from bakeoff.mining.change import Change
from bakeoff.mining.proof import Proof
from bakeoff.quality.findings import Findings, checked_hashes
from bakeoff.storage import Store
from bakeoff.tasks import load_task, project_file
from bakeoff.tasks.metadata import labels_of
from bakeoff.tasks.snapshots import save_snapshot
from bakeoff.tasks.writing import draft_beside, task_files, update_metadata


def resolve_suite(out: Path, repository: Path, observer: Observer) -> Path:
    """Return `--out` as an absolute path, or raise `UsageError` if it cannot hold tasks."""
    out = out.resolve()
    if not next(path for path in (out, *out.parents) if path.exists()).is_dir():
        raise UsageError(f"{out} cannot be a folder, as a file is in the way", "name another --out")
    if repository.is_relative_to(out) or project_file(out):
        hint = f"give the tasks a folder of their own, such as ../{repository.name}-tasks"
        raise UsageError(f"{out} is a task, or holds the repository", hint)
    # Most test runners skip folders whose names start with a dot.
    if out.is_relative_to(repository) and not str(out.relative_to(repository)).startswith("."):
        observer.notice(f"{out} is in the repository, where your test runner may find its tests")
    return out


def without_denied_paths(tree: Tree, runtime: Runtime) -> Tree:
    """Return the tree without the paths that sandboxes may not read.

    Those are the user's `deny_read` paths, and the suite itself if it was committed.
    """
    repository = runtime.project.repository
    denied = (f"{path}/" for path in runtime.workspaces.policy.deny_read)
    inside = tuple(path for path in denied if path.startswith(f"{repository}/"))
    return {
        path: entry
        for path, entry in tree.items()
        if not f"{repository}/{path}/".startswith(inside)
    }


def task_name(title: str, key: str) -> str:
    """Return a folder name made of the title's first words and the start of `key`."""
    words = re.findall(r"[^\W_]+", re.sub(r"\(#\d+\)", "", title).lower())
    start = "-".join(words).encode()[:41].decode(errors="ignore")
    whole = start == "-".join(words) or "-" not in start
    return f"{(start if whole else start.rpartition('-')[0]) or 'task'}-{key[:7]}"


def findings_in(folder: Path) -> Findings:
    """Return the findings in a task's metadata. They are unknown if its file cannot be read."""
    try:
        file = tomllib.loads(read_toml_text(folder / "project.toml", "task file"))
    except (UsageError, ValueError):
        return Findings()
    return Findings.from_labels(labels_of(file.get("metadata")))


def write_task(
    store: Store,
    folder: Path,
    change: Change,
    proof: Proof,
    instruction: str,
    metadata: Mapping[str, object],
) -> None:
    """Write a task folder atomically and record it as trusted. An existing one is kept."""
    if folder.exists():
        return
    task, has_test_names = change.task(), proof.names_tests
    assert task.verifier
    environment = task.environment
    services = {
        name: {key: value for key, value in asdict(service).items() if value is not None}
        for name, service in environment.services.items()
    }
    tables: dict[str, Mapping[str, object]] = {
        "project": {
            "id": folder.name,
            "version": 1,
            "snapshot": save_snapshot(store, store.tree(task.base), folder.parent),
        },
        "environment": {
            "mount": environment.mount,
            "share": [f"{environment.share_root}/{path}" for path in environment.share] or None,
            "setup": environment.setup,
            "allow_hosts": environment.allow_hosts or None,
            "env": dict(environment.env) or None,
            "pass_env": environment.pass_env or None,
        },
        **({"services": services} if services else {}),
        "verification": {
            "format": "junit" if has_test_names else task.verifier.format,
            "command": task.verifier.command,
            "tests": "tests.json" if has_test_names else None,
            "protect": task.verifier.protect,
            "inline_tests": task.verifier.inline_tests or None,
            "timeout_seconds": task.verifier.timeout_seconds,
        },
        "checks": change.recipe.checks,
        "metadata": metadata,
    }
    lists = {"fail_to_pass": proof.fail_to_pass, "pass_to_pass": proof.pass_to_pass}
    hidden = store.tree(change.files)
    files = task_files(
        store, tables, instruction, lists if has_test_names else None, hidden, change.source
    )
    with draft_beside(folder) as draft:
        store.extract(files, draft)
        loaded = load_task(draft, store)
        update_metadata(draft / "project.toml", checked_hashes(loaded.task))
        record_trust(folder / "project.toml", loaded.permissions)
        draft.rename(folder)
