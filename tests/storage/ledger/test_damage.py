"""Damaged, read-only and busy roots. Tests take a copy of one benchmark of scripted replies."""

import json
import os
import shutil
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support.bench import DOLLAR, GREET, ROOT, column, make_task, trial_folder
from support.command import BAKEOFF
from support.files import contents
from support.programs import need
from support.races import make_repository, raced
from support.users import as_ordinary_user

import bakeoff
from bakeoff.admin import history, lookup
from bakeoff.admin import prune as pruning
from bakeoff.admin.check_out import check_out
from bakeoff.admin.prune import prune
from bakeoff.benchmark.report import report
from bakeoff.core.errors import BakeoffError, UsageError, as_bakeoff_error
from bakeoff.core.observer import Observer
from bakeoff.core.outcomes import Owner, Verdict
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.racing.applying.apply import apply
from bakeoff.racing.requests import ApplyRequest
from bakeoff.scripted import ScriptedServer, steps
from bakeoff.storage import Store
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.transitions import conclude

LEDGER = ROOT / "ledger.db"
TRANSCRIPT = trial_folder("verify") / "events.jsonl"


def bench(server, **flags):
    return bakeoff.bench("tasks", models="m", base_url=server.url, trust=True, **flags)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The tasks `greet` and `verify`, both solved, and the ledger as it was after the first."""
    folder = tmp_path_factory.mktemp("original")
    script = steps(f"{GREET}; echo mine > notes.txt", usage=DOLLAR)
    with pytest.MonkeyPatch.context() as patch, ScriptedServer(script) as model:
        patch.chdir(folder)
        for name in [name for name in os.environ if name.startswith("XDG_") or "KEY" in name]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        make_task()
        bench(model)
        shutil.copy(LEDGER, "older.db")
        make_task("verify")
        assert column(bench(model).trials, "solved") == [True, True]
        patch.undo()
        yield folder, model


@pytest.fixture
def server(original, tmp_path):
    folder, model = original
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    model.requests.clear()
    return model


def cut(path, share=0.5):
    os.truncate(path, int(path.stat().st_size * share))


def sql(statement):
    with closing(sqlite3.connect(LEDGER, isolation_level=None)) as database:
        database.execute(statement)


def scramble():
    with LEDGER.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 16384)


def lose_first_wal():
    """Until its first checkpoint, the file holds only the journal mode."""
    LEDGER.unlink()
    sql("PRAGMA journal_mode = WAL")


def record():
    with Ledger(ROOT) as ledger:
        return ledger.records()[1]


def manifest():
    return Store(ROOT / "store").path(record().candidate)


def blob(name):
    store = Store(ROOT / "store")
    candidate = store.candidate(record().candidate)
    return store.path(candidate.base if name == "tree" else candidate.changed[name].sha256)


LEDGER_DAMAGE = {
    "emptied": lambda: cut(LEDGER, 0),
    "truncated": lambda: cut(LEDGER),
    "scrambled": scramble,
    "no database": lambda: LEDGER.write_text("<<<<<<< HEAD\n" * 100),
    "deleted": LEDGER.unlink,
    "first WAL lost": lose_first_wal,
    "table dropped": lambda: sql("DROP TABLE runs"),
    "record unreadable": lambda: sql("UPDATE runs SET record = '{'"),
}
UNPROVABLE = {
    **LEDGER_DAMAGE,
    "older copy": lambda: shutil.copy("older.db", LEDGER),
    "later WAL lost": lambda: sql("UPDATE trials SET record = json_remove(record, '$.candidate')"),
    "manifest deleted": lambda: manifest().unlink(),
    "manifest cut": lambda: cut(manifest()),
    "tree deleted": lambda: blob("tree").unlink(),
}
TRANSCRIPT_DAMAGE = {
    "second half gone": lambda: cut(TRANSCRIPT),
    "first half gone": lambda: TRANSCRIPT.write_text(
        "".join(TRANSCRIPT.read_text().splitlines(keepends=True)[6:])
    ),
    "emptied": lambda: cut(TRANSCRIPT, 0),
    "deleted": TRANSCRIPT.unlink,
    "folder deleted": lambda: shutil.rmtree(TRANSCRIPT.parent),
}


@pytest.mark.parametrize("damage", UNPROVABLE)
def test_prune_deletes_nothing_in_any_root_when_it_cannot_prove_what_is_unused(
    server, home, damage
):
    shutil.copytree(ROOT, ".bakeoff/a-sound-root")
    cache = home / ".cache/bakeoff/scratch/cache/old"
    for folder in (cache, cache.parents[1] / "trials"):
        folder.mkdir(parents=True)
    UNPROVABLE[damage]()
    before = contents(Path(".bakeoff"))
    with pytest.raises(UsageError, match="nothing was deleted"):
        prune(Path.cwd(), every_run=True, images=True)
    assert contents(Path(".bakeoff")) == before and cache.exists()


@pytest.mark.parametrize("damage", LEDGER_DAMAGE)
def test_every_command_names_a_damaged_ledger_and_none_replaces_it(server, damage):
    LEDGER_DAMAGE[damage]()
    before = contents(ROOT)
    commands = [
        lambda: history.list_runs(Path.cwd()),
        lambda: lookup.locate(Path.cwd(), "last"),
        lambda: report(ROOT),
        bakeoff.load,
    ]
    if damage not in ("table dropped", "record unreadable"):  # `bench` reads no earlier run
        commands.append(lambda: bench(server, repeat=2))
    for command in commands:
        with pytest.raises(BakeoffError, match=r"ledger.db is (damaged|missing)") as raised:
            command()
        assert "restore ledger.db" in raised.value.hint
    assert contents(ROOT) == before and not server.requests


def test_list_names_a_damaged_root_and_lists_the_others(server):
    shutil.copytree(ROOT, ".bakeoff/other")
    LEDGER.unlink()
    listed = history.list_runs(Path.cwd()).extra
    assert column(listed["runs"], "root") == [str(Path(".bakeoff/other").absolute())] * 2
    assert column(listed["damaged"], "root") == [str(ROOT.absolute())]
    assert lookup.locate(Path.cwd(), listed["runs"][0]["id"]).root.name == "other"


def test_an_error_of_sqlite_is_not_called_a_bug():
    error = as_bakeoff_error(sqlite3.OperationalError("database is locked"))
    assert "database is locked" in error.message and "Bakeoff" not in error.hint


@pytest.mark.parametrize("damage", TRANSCRIPT_DAMAGE)
def test_a_regrade_names_a_damaged_transcript_and_regrades_the_others(server, damage):
    TRANSCRIPT_DAMAGE[damage]()
    assert bench(server).exit_status == 0
    for name in ("greet", "verify"):
        make_task(name, check="false")
    result = bench(server, regrade=True)
    assert result.exit_status == 1 and f"{TRANSCRIPT} is damaged" in result.error.message
    assert column(result.trials, "solved") == [False, True] and not server.requests
    with pytest.raises(UsageError, match="verifier changed"):  # its score is still the old one's
        bench(server)


@pytest.mark.parametrize("lost", [manifest, lambda: blob("notes.txt")])
def test_a_regrade_keeps_the_score_of_a_lost_candidate(server, lost):
    (path := lost()).unlink()
    result = bench(server, regrade=True)
    assert f"{path} is missing" in result.error.message
    assert column(result.trials, "solved") == [True, True] and not server.requests


def test_a_trial_to_be_verified_again_is_not_paid_for_again_until_that_is_asked_for(server):
    errored = conclude(replace(record(), verdict=Verdict.error(Owner.VERIFIER, "it crashed")))
    with Ledger(ROOT) as ledger:
        ledger.release(errored)
    cut(TRANSCRIPT)
    for flags in ({}, {"regrade": True}, {"resume": "last"}, {"resume": errored.id}):
        assert f"--redo {errored.id}" in bench(server, **flags).error.hint
    bench(server, redo=errored.id, dry_run=True)
    assert not server.requests
    result = bench(server, redo=errored.id)
    assert [(row["solved"], row["steps"], row["cost_usd"]) for row in result.trials] == [
        (True, 2, 4)
    ]
    assert result.extra["spend"] == {"run_usd": 2, "total_usd": 6}
    with pytest.raises(UsageError, match="is not damaged"):
        bench(server, redo=errored.id)
    assert prune(Path.cwd()).extra["stored_bytes"] > 0


def test_trials_that_an_older_ledger_lacks_are_read_from_their_folders_and_not_paid_for(server):
    shutil.copy("older.db", LEDGER)
    assert column(bench(server).trials, "solved") == [True, True] and not server.requests
    assert prune(Path.cwd()).extra["stored_bytes"] > 0


def test_a_task_named_verify_is_shown(server):
    found = lookup.locate(Path.cwd(), "last", agent="m")
    assert [record.task for record in found.records] == ["greet", "verify"]


@pytest.mark.parametrize("way", ["mount", "user"])
def test_a_read_only_root_is_read_with_what_only_its_wal_holds(server, tmp_path, way):
    with Ledger(ROOT) as ledger, ledger.running("bench", {"title": "only in the WAL"}):
        shutil.copytree(ROOT, "shared", ignore=shutil.ignore_patterns("*-shm"))
    root = tmp_path / "shared"
    program = (
        "import bakeoff, subprocess\n"
        "assert len(bakeoff.load('/mnt').trials) == 2\n"
        "for words in ('list --json --bench-root', 'show --json --bench-root', 'report'):\n"
        f"    subprocess.run([{BAKEOFF!r}, *words.split(), '/mnt'], check=True)"
    )
    command = [Path(BAKEOFF).with_name("python"), "-c", program]
    view = [need("bwrap"), "--dev-bind", "/", "/", "--chdir", "/"]
    if way == "mount":
        command = [*view, "--ro-bind", root, "/mnt", *command]
    else:
        command = [*view, "--cap-add", "ALL", "--bind", root, "/mnt", *as_ordinary_user(command)]
    before = contents(root)
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    listed, shown, summary = ran.stdout.split("\n", 2)
    assert json.loads(listed)["runs"][0]["title"] == "only in the WAL"
    assert json.loads(shown)["run"]["title"] == "only in the WAL"
    assert "100%" in summary and "cannot write the report's files in /mnt" in ran.stderr
    assert contents(root) == before


async def test_prune_skips_a_root_that_a_command_looked_for_before_it_existed(original):
    with Project(Options(), Observer(), ROOT):
        assert not ROOT.parent.exists()
        shutil.copytree(original[0] / ROOT, ROOT)
        assert prune(Path.cwd()).extra["busy"] == [str(ROOT.absolute())]


async def test_a_race_that_starts_in_mid_sweep_waits_and_can_be_applied(monkeypatch):
    make_repository()
    await raced()
    sweeping, waiting, sweep = threading.Event(), threading.Event(), pruning._delete_blobs

    class Waiter(Observer):
        def notice(self, text):
            if "prune" in text:
                waiting.set()

    def paused(*arguments):
        sweeping.set()
        assert waiting.wait(60)
        return sweep(*arguments)

    monkeypatch.setattr(pruning, "_delete_blobs", paused)
    with ThreadPoolExecutor() as pool:
        pruned = pool.submit(prune, Path.cwd(), every_run=True)
        assert sweeping.wait(60)
        await raced(Waiter())
    assert pruned.result().extra["stored_bytes"] > 0
    check_out(lookup.locate(Path.cwd(), "last", agent="right"), Path(".bakeoff/out"))
    assert (await apply(ApplyRequest(agent="right"), Options(), Observer())).exit_status == 0


def test_prune_deletes_a_killed_write_and_no_file_of_the_users(server):
    killed, notes = Path(f"{manifest()}.0a1b2c.tmp"), manifest().with_name("notes.txt")
    killed.touch()
    notes.touch()
    prune(Path.cwd())
    assert (killed.exists(), notes.exists(), manifest().exists()) == (False, True, True)


def test_no_file_is_named_like_source_code_and_prettier_is_turned_off(server):
    suffixes = {path.suffix for path in Path(".bakeoff").rglob("*") if path.is_file()}
    data = {"", ".db", ".csv", ".jsonl", ".jsonp", ".patch"}
    assert suffixes - data == {".json", ".md", ".html"}
    assert json.loads(Path(".bakeoff/.prettierrc").read_text()) == {"rangeEnd": 0}
