"""Finding task folders and loading them into a store. Everything here blocks."""

from bakeoff.tasks.folder import find_tasks, is_harbor, project_file
from bakeoff.tasks.load import LoadedTask, inline_task, load_task
from bakeoff.tasks.schema import BenchTable, safe_name

__all__ = [
    "BenchTable",
    "LoadedTask",
    "find_tasks",
    "inline_task",
    "is_harbor",
    "load_task",
    "project_file",
    "safe_name",
]
