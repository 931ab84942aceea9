"""`bakeoff list`, `show` and `prune`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bakeoff.admin.requests import ListRequest, ShowRequest
from bakeoff.cli.options import with_flags
from bakeoff.cli.output import Output, console, leave


def _only(flag: str, what: str) -> Any:
    return typer.Option(flag, help=f"Only {what}.")


@with_flags()
def list_(
    *,
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this one.")] = None,
    bench: Annotated[bool, _only("--bench", "benchmarks")] = False,
    run: Annotated[bool, _only("--run", "races")] = False,
    spec: Annotated[bool, _only("--spec", "specs")] = False,
    message: Annotated[bool, _only("--message", "messages")] = False,
    reduce: Annotated[bool, _only("--reduce", "reductions")] = False,
    verify: Annotated[bool, _only("--verify", "verifications")] = False,
    interactive: Annotated[bool, _only("--interactive", "launches of an agent")] = False,
    request: ListRequest,
    output: Output,
    _ignored: Annotated[bool, typer.Option("--verbose", "--all-statuses", hidden=True)] = False,
) -> None:
    """List what has been run here, newest first.

    \b
    Examples:
      bakeoff list
      bakeoff list --run last
    """
    from bakeoff.admin import history, lookup
    from bakeoff.cli.history import print_found, print_runs

    flags = {"bench": bench, "run": run, "spec": spec, "message": message, "reduce": reduce}
    flags |= {"verify": verify, "interactive": interactive}
    commands = [command for command, wanted in flags.items() if wanted]
    if run_id:
        found = lookup.locate(Path.cwd(), run_id, commands, bench_root=request.bench_root)
        shown = replace(history.show(found), command="list")
        if not output.json:
            print_found(console(), found, shown)
        leave(shown, output)
    result = history.list_runs(Path.cwd(), commands, request.limit, request.bench_root)
    if not output.json:
        print_runs(console(), result)
    leave(result, output)


@with_flags()
def show(request: ShowRequest, output: Output) -> None:
    """Show one run or trial.

    \b
    Examples:
      bakeoff show last
      bakeoff show last --agent claude --diff
      bakeoff show 3fa9 --checkout /tmp/candidate
    """
    from bakeoff.admin import history, lookup
    from bakeoff.admin.check_out import check_out
    from bakeoff.cli import history as view
    from bakeoff.core.result import Artifact

    diff, transcript, checkout = request.diff, request.transcript, request.checkout
    found = lookup.locate(
        Path.cwd(),
        request.id,
        agent=request.agent,
        all_levels=not (diff or transcript or checkout),
        bench_root=request.bench_root,
    )
    result = history.show(found, diff=diff, transcript=transcript)
    if checkout:
        check_out(found, checkout)
        result = replace(result, artifacts=[*result.artifacts, Artifact("checkout", checkout)])
    if output.json:
        leave(result, output)
    if transcript:
        view.print_transcript(console(), found.folder(found.single_trial()).events())
    if result.trial and result.trial.patch is not None:
        view.print_diff(console(), found, result.trial.patch)
    if checkout:
        console().print(f"The candidate is in {checkout}", soft_wrap=True)
    if not (transcript or diff or checkout):
        view.print_found(console(), found, result)


@with_flags()
def prune(
    *,
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Also this race's untouched starting files.")
    ] = None,
    every_run: Annotated[bool, typer.Option("--all", help="Also those of every race.")] = False,
    images: Annotated[
        bool, typer.Option("--images", help="Also finished trials' images, which --regrade needs.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show how much would be freed.")
    ] = False,
    bench_root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Look in this root, not under .bakeoff.")
    ] = None,
    output: Output,
    _ignored: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
) -> None:
    """Free disk space, keeping what `apply` and reports need.

    Deletes caches, unused scratch folders and unreferenced stored files. After --run or --all a
    race can still be shown and applied, but not checked out. To verify or resume it, its starting
    files are taken from the repository again.

    The copies of files that a chat's /diff needs stay until you delete that chat's folder, in
    $XDG_STATE_HOME/bakeoff/chats (by default under ~/.local/state).

    \b
    Examples:
      bakeoff prune
      bakeoff prune --all --dry-run
    """
    from bakeoff.admin.prune import prune
    from bakeoff.core.files import MB

    result = prune(
        Path.cwd(),
        run=run,
        every_run=every_run,
        images=images,
        dry_run=dry_run,
        bench_root=bench_root,
    )
    if not output.json:
        scratch, stored = result.scratch_bytes / MB, result.stored_bytes / MB
        console().print(
            f"{'Would free' if dry_run else 'Freed'} {scratch:,.1f} MB of scratch and caches, "
            f"and {stored:,.1f} MB of stored files.",
            *([f"Container images: {removed:,}."] if (removed := result.images) else []),
            *(f"\nAnother command is using {root}, so it was skipped." for root in result.busy),
        )
    leave(result, output)


def register(app: typer.Typer) -> None:
    app.command("list")(list_)
    app.command()(show)
    app.command()(prune)
