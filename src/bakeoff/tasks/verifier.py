"""Loads a task's verifier from its [verification] table and its verifier/ folder."""

import json
import re
from pathlib import PurePosixPath

from bakeoff.config.schema import validate
from bakeoff.core.candidate import Entry
from bakeoff.core.files import MAX_REPORT_BYTES, MAX_SETTINGS_BYTES, read_text
from bakeoff.core.task import Service, Verifier
from bakeoff.tasks.folder import TaskFolder
from bakeoff.tasks.metadata import UNHASHED
from bakeoff.tasks.schema import TestsFile, VerificationTable

ENTRY_POINT = "verifier/run_verifier.py"
_FLAGS = {"--candidate": "BAKEOFF_CANDIDATE", "--report": "BAKEOFF_REPORT"}
_BENCH_TABLE = re.compile(r"^[ \t]*\[bench\].*?(?=^[ \t]*\[\w|\Z)", re.MULTILINE | re.DOTALL)
_CHECKS_TABLE = re.compile(
    r"^[ \t]*\[[ \t]*checks[ \t]*\].*?(?=^[ \t]*\[\w|\Z)", re.MULTILINE | re.DOTALL
)
_UNHASHED_LINE = re.compile(rf"\n*^\[metadata\] *# {UNHASHED}$|\n.*# {UNHASHED}$", re.MULTILINE)


def load_verifier(folder: TaskFolder, table: VerificationTable | None) -> Verifier | None:
    """Return the task's verifier, or None if it has neither the table nor files in verifier/."""
    files = folder.path("verifier", "folder")
    if table is None and not (files.is_dir() and any(files.glob("[!.]*"))):
        return None
    table = table or VerificationTable()
    command = (table.command or "").strip() or _default_command(folder, table)
    if table.format == "json":
        tree = _task_tree(folder, table)
    else:
        tree = folder.verifier_tree(files) if files.is_dir() else {}
    words = {PurePosixPath(word).name for word in re.findall(r"[^\s\"';&|()]+", command)}
    for name, entry in tree.items():
        if name.rpartition("/")[2] in words:
            tree[name] = folder.repair_script(entry, name)
    service = Service(
        table.start, table.base_url, table.readiness_url, table.readiness_seconds, table.token_env
    )
    return Verifier(
        command=command,
        format=table.format,
        files=folder.store.put_tree(tree) if tree else None,
        timeout_seconds=table.timeout_seconds,
        report=table.report,
        pass_score=table.pass_score,
        protect=(table.protect or ()) if table.format == "json" else table.protect,
        required=table.required,
        setup=table.setup,
        undo_hooks=table.format != "json" if table.undo_hooks is None else table.undo_hooks,
        inline_tests=table.inline_tests,
        service=service if table.base_url or table.readiness_url or table.token_env else None,
        **(_read_test_list(folder, table.tests).model_dump() if table.tests else {}),
    )


def _read_test_list(folder: TaskFolder, name: str) -> TestsFile:
    path = folder.path(name, "list of tests")
    try:
        data = json.loads(read_text(path, MAX_REPORT_BYTES, "list of tests"))
    except (ValueError, RecursionError) as error:
        raise folder.error(f'"{name}" is not JSON: {error}', "correct it") from None
    return validate(data, TestsFile, path)


def _default_command(folder: TaskFolder, table: VerificationTable) -> str:
    """Return the command for run_verifier.py, with those standard flags that it declares."""
    script = folder.path(ENTRY_POINT, "verifier")
    if not script.is_file():
        raise folder.error(
            f"nothing says how to verify: there is no command, and no {ENTRY_POINT}",
            'add "command" and "format" under [verification]',
        )
    source = script.read_bytes().replace(b"\0", b"").decode(errors="replace")
    flags = _FLAGS | ({"--base-url": "BAKEOFF_BASE_URL"} if table.base_url else {})
    words = ["python3", ENTRY_POINT if table.format == "json" else script.name]
    for flag, variable in flags.items():
        if re.search(rf"add_argument\([^)]*[\"']{flag}[\"']", source):
            words.append(f'{flag} "${variable}"')
    return " ".join(words)


def _task_tree(folder: TaskFolder, table: VerificationTable) -> dict[str, Entry]:
    """Store the task's folder for a `json` verifier, and return its entries.

    The solution is left out. So are the report, bakeoff.toml, the [bench] and [checks] tables and
    the findings of `tasks check`, so that changing them does not make stored scores stale.
    """
    solution = folder.path("solution", "folder").relative_to(folder.root).as_posix()
    report = PurePosixPath(table.report or "verifier-report.json").as_posix()
    tree = folder.verifier_tree(folder.root, {"solution", solution, report, "bakeoff.toml"})
    text = read_text(folder.file, MAX_SETTINGS_BYTES, "task file")
    text = _CHECKS_TABLE.sub("", _UNHASHED_LINE.sub("", text))
    name = ".astra/project.toml" if ".astra/project.toml" in tree else "project.toml"
    return tree | {name: folder.store.put_entry(_BENCH_TABLE.sub("", text).strip().encode())}
