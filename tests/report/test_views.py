"""Filtered, grouped and merged reports, on roots that `bakeoff bench` made."""

import asyncio
import csv
import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import pytest
from support.answers import SOLVE, suite
from support.browser import opened
from support.command import bakeoff
from support.files import contents, write
from support.offline import offline

from bakeoff import UsageError, bench, load, predictions
from bakeoff.core.observer import Observer
from bakeoff.mcp.tools import TOOLS

pytestmark = pytest.mark.slow
HALF = f'[ "$BAKEOFF_TASK_ID" = beta ] || {SOLVE}'
FIRST_RELEASE = Path(__file__).parents[1] / "stored/format-1.tar.gz"


@pytest.fixture(autouse=True)
def tasks(tmp_path):
    return suite(tmp_path, half=HALF, whole=SOLVE)


def rates(agents):
    return {agent["key"].removesuffix("-none"): agent["solve_rate"] for agent in agents}


def describe(task, text, version=1):
    write(Path("tasks", task), {"project.toml": f"[project]\nversion = {version}\n{text}"})


def test_a_filtered_report_says_what_it_covers_and_leaves_the_root_alone():
    found = bakeoff("bench", "tasks", "--agent", "half,whole", "--bench-root", "a", "--json").json
    assert rates(found["agents"]) == {"whole": 1, "half": 0.5}
    before = contents(Path("a"))
    flags = ["report", "a", "--exclude-task", "b*", "--exclude-agent", "whole"]
    found = bakeoff(*flags, "--json").json
    assert (rates(found["agents"]), len(found["trials"]), found["artifacts"]) == (
        {"half": 1},
        1,
        [],
    )
    covers = "This covers 1 of 4 trials"
    assert covers in found["warnings"][0] and covers in bakeoff(*flags).stdout
    assert covers in bakeoff(*flags, "--format", "markdown", "--out", "out").stdout
    assert covers in Path("out/report.html").read_text()
    assert [each["instance_id"] for each in predictions("half", "a", task="alpha")] == ["alpha"]
    over_mcp = asyncio.run(TOOLS["report"].call({"roots": ["a"], "task": ["beta"]}, Observer()))
    assert rates(over_mcp.extra["agents"]) == {"whole": 1, "half": 0}

    for wrong, said in [
        ({"task": ["alpha", "betta"]}, 'did you mean "beta"'),
        ({"exclude_task": "alhpa"}, 'did you mean "alpha"'),
        ({"exclude_agent": "hafl"}, 'did you mean "half"'),
        ({"agent": ""}, "matches no agent"),
        ({"task": "alpha", "exclude_task": "a*"}, "leaves no trial"),
        ({"task": "alpha", "out": "a"}, "would be overwritten"),
        ({"task": "alpha", "out": "a/some"}, "inside the root"),
        ({"out": "bakeoff.toml"}, "not a folder"),
        ({"by": "language"}, "no task has"),
    ]:
        with pytest.raises(UsageError) as raised:
            load("a", **wrong)
        assert said in f"{raised.value.message} {raised.value.hint}"
    assert contents(Path("a")) == before


def test_bench_leaves_out_a_task_even_if_it_cannot_be_loaded():
    write(Path("tasks"), {"broken/project.toml": "[", "beta/project.toml": "project.id = 'b2'"})
    result = bench("tasks", agents="whole", exclude_task="broken,b2")
    assert [row["task"] for row in result.trials] == ["alpha"]
    ran = bakeoff("bench", "tasks", "--limit", "1", "--exclude-task", "broken,alhpa", expect=2)
    assert 'did you mean "alpha"' in ran.stderr


def test_merged_roots_count_each_trial_once_and_never_pool_different_things(tmp_path):
    bench("tasks", agents="half", bench_root="a")
    bench("tasks", agents=["half", "whole"], bench_root="deep/b")
    shutil.copytree("a", "copy")
    Path("link").symlink_to("a")
    found = bakeoff("report", "a", "deep/b", "link", "copy", "--out", "out", "--json").json
    assert [(each["key"], each["trials"]) for each in found["agents"]] == [
        ("whole-none", 2),
        ("half-none", 4),
    ]
    assert "Left out 2 trials" in found["warnings"][0] and len(found["roots"]) == 3
    assert all(Path(row["dir"], "diff.patch").exists() for row in found["trials"])
    with Path("out/metrics.csv").open() as file:
        assert [Path("out", row["dir"]).is_dir() for row in csv.DictReader(file)] == [True] * 6
    assert "+right" in predictions("whole", ["a", "deep/b"])[0]["model_patch"]

    suite(tmp_path, half=SOLVE, whole=SOLVE)
    write(Path("tasks"), {"beta/instruction.md": "Something else.\n"})
    bench("tasks", agents=["half", "whole"], bench_root="c")
    with pytest.raises(UsageError, match="beta@1 has a different prompt in a and c"):
        load(["a", "c"])
    with pytest.raises(UsageError, match="half-none has different settings in a and c"):
        load(["a", "c"], exclude_task="beta")
    assert rates(load(["a", "c"], exclude_agent="half").extra["agents"]) == {"whole": 1}


def test_a_replaced_version_stays_in_the_rows_but_does_not_count():
    describe("beta", "", version=9)
    bench("tasks", agents=["half", "whole"])
    describe("beta", "", version=10)
    asked = bench("tasks", agents="whole", task="beta").extra["agents"]
    assert [(each["key"], each["trials"]) for each in asked] == [("whole-none", 1)]
    found = bakeoff("report", "--json").json
    assert (rates(found["agents"]), found["replaced"]) == ({"whole": 1, "half": 1}, ["beta@9"])
    assert len(found["trials"]) == 5
    assert "newer one replaced: beta@9" in Path(".bakeoff/bench/report.html").read_text()
    assert len(Path(".bakeoff/bench/metrics.csv").read_text().splitlines()) == 6
    assert rates(load(all_versions=True).extra["agents"]) == {"whole": 1, "half": 0.5}
    with pytest.raises(UsageError, match="newer one replaced"):
        load(agent="half", task="beta")


def test_groups_follow_the_tasks_files_and_outlive_them():
    describe("alpha", "[metadata]\ntags = ['web', 'db']\nsize = 10\n")
    describe("beta", "[metadata]\ntags = ['db']\nsize = 9.0\nhard = true\n")
    bench("tasks", agents="half")

    def groups(key):
        return [(value, rates(a)["half"]) for value, a in load(by=key).extra["groups"].items()]

    describe("alpha", "[metadata]\nlater = 2026-01-02\n")
    assert groups("later") == [("2026-01-02", 1), ("(none)", 0)]
    shutil.rmtree("tasks")
    assert groups("tags") == [("db", 0.5), ("web", 1)]
    assert groups("size") == [("9", 0), ("10", 1)]
    Path(".bakeoff/bench/task-folders.json").unlink()  # the first release wrote none
    assert groups("hard") == [("true", 0), ("(none)", 1)]
    ran = bakeoff("report", "--by", "tags", "--format", "markdown", "--out", "out")
    assert "| db | half | 2 | 50% |" in ran.stdout
    assert "By tags" in Path("out/report.html").read_text()


@offline
def test_a_merged_page_opens_trials_of_the_first_release_without_changing_its_root(tmp_path):
    Path("old").mkdir()
    subprocess.run(["tar", "--no-same-owner", "-xzf", FIRST_RELEASE, "-C", "old"], check=True)
    before = contents(Path("old/root"))
    bench("tasks", agents="whole", task="alpha", bench_root="new #1")
    found = load(["old/root", "new #1"], by="language", out="pages/merged").extra
    assert list(found["groups"]) == ["(none)", "(unknown)"]
    assert "no [metadata] of greet@1" in json.dumps(found["warnings"])
    assert contents(Path("old/root")) == before
    with opened(Path("pages/merged/report.html")) as page:
        for task, line in (("alpha", "+right"), ("greet", "+hello")):
            page.click(f'#grid .mark.solved[data-title^="{task}"]')
            page.get_by_role("tab", name="Diff").click()
            assert line in page.inner_text("dialog .diff")
            page.get_by_role("tab", name="Task").click()
            link = page.get_by_role("link", name="diff.patch").evaluate("link => link.pathname")
            assert line in Path(unquote(link)).read_text()
            page.keyboard.press("Escape")
