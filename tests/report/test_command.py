"""`bakeoff report`, on a root that `bakeoff bench` made."""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.answers import SOLVE, suite
from support.command import bakeoff
from support.files import contents, write
from support.results import results

from bakeoff.core.codec import encode
from bakeoff.storage.ledger import Ledger
from bakeoff.storage.ledger.detail import MAX_BYTES, MAX_CHECKS, write_detail


@pytest.fixture
def root(tmp_path):
    tasks = suite(tmp_path, half=f'[ "$BAKEOFF_TASK_ID" = beta ] || {SOLVE}', whole=SOLVE)
    bakeoff("bench", tasks, "--agent", "half,whole")
    return tmp_path / ".bakeoff/bench"


def test_every_form_of_the_report_gives_the_same_figures(root):
    found = bakeoff("report", "--json").json
    assert (found["command"], found["status"], len(found["trials"])) == ("report", "succeeded", 4)
    rates = [(agent["key"], agent["solve_rate"]) for agent in found["agents"]]
    assert rates == [("whole-none", 1), ("half-none", 0.5)]
    assert (found["pairs"][0]["difference"], found["lineups"][0]["coverage"]) == (0.5, 1)
    assert "| half | 50% | 1-99% |" in bakeoff("report", "--format", "markdown").stdout
    text = bakeoff("report").stdout
    assert "half 50% 1-99%" in " ".join(text.split())
    assert text.endswith("Report: .bakeoff/bench/report.html\n")


def test_a_moved_root_gets_all_its_report_files_back(root, tmp_path):
    moved = shutil.move(root, tmp_path / "elsewhere")
    details = {path: path.read_text() for path in moved.glob("*/*/*/detail.jsonp")}
    for path in [*details, *(moved / n for n in ("report.html", "metrics.csv", "benchmark.json"))]:
        path.unlink()
    ran = bakeoff("report", moved, "--format", "json")
    assert len(details) == 4
    assert {path: path.read_text() for path in details} == details
    assert all(row["dir"].startswith(str(moved)) for row in ran.rows)
    for artifact in ran.json["artifacts"]:
        assert str(tmp_path) not in (moved / artifact["path"]).read_text()
    with (moved / "metrics.csv").open() as file:
        assert all((moved / row["dir"]).is_dir() for row in csv.DictReader(file))
    assert f"did you mean {moved}?" in bakeoff("report", moved / "report.html", expect=2).stderr


def test_a_folder_that_holds_no_benchmark_is_refused_and_left_alone(tmp_path):
    write(tmp_path, {"astra/benchmark.json": "{}", "astra/report.html": "theirs"})
    before = contents(tmp_path)
    assert "bakeoff bench" in bakeoff("report", "--json", expect=2).json["error"]["hint"]
    assert "Astra" in bakeoff("report", "astra", expect=2).stderr
    assert "give one" in bakeoff("report", "--json", "--format", "markdown", expect=2).stderr
    assert contents(tmp_path) == before


def test_races_are_not_reported_as_a_benchmark(tmp_path):
    with Ledger(tmp_path / ".bakeoff") as ledger, ledger.running("run", {}):
        assert "holds no benchmark" in bakeoff("report", ".bakeoff", expect=2).stderr


def test_a_huge_trial_gets_a_detail_of_bounded_size_that_keeps_both_ends_and_the_failures(tmp_path):
    (record,) = results("a", "0")
    checks = [{"name": str(n), "passed": n != 4999, "message": ""} for n in range(5000)]
    diff = "first\n" + "+é\n" * MAX_BYTES + "last\n"
    write(
        tmp_path / record.dir, {"diff.patch": diff, "verifier.json": json.dumps({"checks": checks})}
    )
    write_detail(tmp_path, record)
    script = (tmp_path / record.dir / "detail.jsonp").read_text()
    detail = json.loads(script.removeprefix("bakeoffTrial(").removesuffix(");\n"))
    lines = list(dict.fromkeys(detail["diff"].splitlines()))
    assert (lines[:2], "left out" in lines[2], lines[3:]) == (["first", "+é"], True, ["last"])
    assert len(detail["diff"]) < MAX_BYTES
    verdict = detail["verdict"]
    assert (verdict["checks"][0]["name"], len(verdict["checks"])) == ("4999", MAX_CHECKS)
    assert (verdict["passed"], verdict["total"]) == (4999, 5000)


def test_importing_the_report_loads_nothing_heavy():
    program = "import sys, bakeoff.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"jinja2", "pydantic", "rich", "aiohttp"} & set(loaded)


def test_no_form_ranks_an_agent_with_one_scored_trial_and_29_errors(root):
    records = results("lucky", "1 " + "M " * 29, cost=0.001)
    records += results("good", "1 " * 20 + "0 " * 10) + results("poor", "1 " * 14 + "0 " * 16)
    with closing(sqlite3.connect(root / "ledger.db")) as database, database:
        database.execute("DELETE FROM trials")
        rows = [(record.id, json.dumps(encode(record))) for record in records]
        database.executemany("INSERT INTO trials (id, record) VALUES (?, ?)", rows)
    found = bakeoff("report", "--json").json
    ranks = [(agent["key"], agent["ranked"]) for agent in found["agents"]]
    assert ranks == [("good-none", True), ("poor-none", True), ("lucky-none", False)]
    assert found["agents"][2]["solve_rate"] == 1
    assert found["pairs"][0]["p_adjusted"] == pytest.approx(2 / 2**6)
    assert found["advice"][0] == "Use good-none: it is better than poor-none."
    assert "lucky" not in json.dumps([found["advice"], found["lineups"], found["profile"]])
    page = (root / "report.html").read_text()
    assert 'data-rank=""></span>lucky<' in page and 'data-rank="3"' not in page
    for text in (page, bakeoff("report").stdout, bakeoff("report", "--format", "markdown").stdout):
        words = " ".join(text.split())
        assert "lucky is too little measured to rank or recommend" in words
        assert "unranked (100%)" in words and "vs lucky" not in words
