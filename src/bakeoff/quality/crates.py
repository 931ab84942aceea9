"""Finds the Rust crates that hidden tests use, and that only the reference solution depends on."""

import re

from bakeoff.quality.files import text_of
from bakeoff.quality.task_text import TaskText, holds

_KEY = re.compile(r"(?:\[.*dependencies\.)?([\w-]+)")


def needed_crates(task: TaskText) -> list[str]:
    """Return those that the instruction does not name. Without them the tests do not compile."""
    lines = (*task.failing.lines, *task.failing.must_compile)
    used = {name for line in lines for name in re.findall(r"(?<![\w:])(\w+)::", line.code)}
    # The verifier adds its own `[dev-dependencies]`, and the solution's manifest lacks those.
    added = {
        key[1]
        for file in task.solution
        if file.path.endswith("Cargo.toml")
        for line in file.added
        if (key := _KEY.match(line.text.strip()))
    }
    manifests = (entry for path, entry in task.tree.items() if path.endswith("Cargo.toml"))
    known = "\n".join([task.instruction, *(text_of(task.store, entry) for entry in manifests)])
    return sorted(
        crate
        for crate in added
        if crate.replace("-", "_") in used
        and not holds(known.replace("-", "_"), crate.replace("-", "_"))
    )
