"""Turns the user's working tree into the task that a race or a shell starts from."""

from dataclasses import replace

from bakeoff.config import Settings
from bakeoff.config.tables import services_of
from bakeoff.core.records import RACING
from bakeoff.core.task import Environment, History, Task
from bakeoff.core.text import format_paths
from bakeoff.engine.project import Project
from bakeoff.storage import ask_git
from bakeoff.storage.checkout import describe_checkout, sparse_paths, starting_tree
from bakeoff.storage.globs import has_magic


def environment_of(project: Project) -> Environment:
    """Return the environment that the settings give a copy of the repository.

    The workspace is mounted at the repository's own path, because editable installs point there.
    """
    root, table = project.repository, project.settings.workspace
    share = tuple(path for path in table.share if has_magic(path) or (root / path).exists())
    return replace(
        variables_and_services(project.settings),
        setup=table.setup,
        share=share,
        share_root=str(root),
        mount=str(root),
    )


def variables_and_services(settings: Settings) -> Environment:
    """Return the variables and services alone, which also apply without a workspace copy."""
    table = settings.workspace
    return Environment(
        env=table.env, pass_env=table.pass_env, services=services_of(settings.services)
    )


def starting_task(project: Project, instruction: str = "") -> Task:
    """Return a task made of the working tree as it is now, with its git history. This blocks."""
    repository, store = project.repository, project.store
    tree = starting_tree(store, repository)
    if absent := sorted(sparse_paths(repository) - tree.keys()):
        project.observer.notice(
            f"agents do not get the files that this partial clone has not fetched: "
            f"{format_paths(absent)}"
        )
    denied = tuple(f"{path}/" for path in project.settings.policy.deny_read)
    inside = tuple(path for path in denied if path.startswith(f"{repository}/"))
    visible = {
        path: entry
        for path, entry in tree.items()
        if not f"{repository}/{path}/".startswith(inside)
    }
    head = ask_git(repository, "rev-parse", "--verify", "HEAD")
    if head and len(visible) < len(tree):
        project.observer.notice("agents get no git history, which may hold what deny_read hides")
        head = ""
    base = store.put_tree(
        {path: entry for path, entry in visible.items() if path.split("/")[0] != ".bakeoff"}
    )
    git_dir = repository / ask_git(repository, "rev-parse", "--git-common-dir")
    return Task(
        RACING,
        "1",
        instruction,
        base,
        environment=environment_of(project),
        context=project.store_context(),
        history=History(str(git_dir.resolve()), head) if head else None,
        drop_ignored=True,
        checkout=describe_checkout(repository),
        from_working_tree=True,
    )
