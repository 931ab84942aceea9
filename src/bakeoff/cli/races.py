"""How a race, a verification and an operator end in the terminal."""

import os
import shlex
from pathlib import Path

from rich.console import Console
from rich.text import Text

from bakeoff.cli.tables import table
from bakeoff.core.result import Result
from bakeoff.core.text import count, one_line, printable
from bakeoff.report.race import ranked, standings


def show_candidates(console: Console, result: Result) -> None:
    extra, shown = result.extra, standings(result)
    if result.command in ("message", "reduce"):
        for it in filter(lambda it: it["text"], extra["candidates"]):
            console.print(Text(f"\n{one_line(it['agent'])}", "bold"))
            console.print(Text(printable(it["text"])), soft_wrap=True)
    header = [name if n in shown.words else f">{name}" for n, name in enumerate(shown.header)]
    console.print()
    console.print(table(header, shown.rows))
    console.print(Text(f"{shown.note}\n", "dim"))
    for it in ranked(result):
        if it["problem"] and not result.error:
            _line(console, "", f"{it['agent']} {it['problem']}")
    if winner := extra.get("winner"):
        _line(console, "Winner", f"{winner} ({extra['reason']})")
    for caution in extra.get("cautions", ()):
        _line(console, "Caution", caution)
    for it in extra["candidates"]:
        if it.get("text") and winner in (None, it["agent"]):
            _line(console, "File", _near(it["path"]))
    _line(console, "Page", _near(result.artifacts[0].path))
    if extra.get("applied"):
        show_applied(console, result)
    elif not result.error and (command := _next_command(result)):
        _line(console, "Next", command)


def show_applied(console: Console, result: Result) -> None:
    applied = result.extra["applied"]
    files = count(len(applied["paths"]), "file") if applied["paths"] else "it was already there"
    commit = f", committed as {applied['commit'][:12]}" if applied["commit"] else ""
    _line(console, "Applied", f"the patch of {applied['agent']}: {files}{commit}")


def _next_command(result: Result) -> str:
    extra = result.extra
    made = [it for it in ranked(result) if not it["problem"]]
    if "winner" in extra:
        command, run_id = extra["made_from"]["command"], extra["made_from"]["id"]
    elif result.command == "run" or len(made) > 1:
        return f"bakeoff verify --{result.command} {result.id}"
    else:
        command, run_id = result.command, result.id
    if command == "spec":
        return f"bakeoff run --spec {shlex.quote(_near(made[0]['path']))}"
    return f"bakeoff apply --run {run_id}" if command == "run" else ""


def _near(path: str | Path) -> str:
    return min(os.path.relpath(path), str(path), key=len)


def _line(console: Console, label: str, text: str) -> None:
    head = Text(f"{label}: " if label else "", "bold")
    line = Text.assemble(head, one_line(text, 1000))
    console.print(line, soft_wrap=label in ("File", "Page", "Next"))
