"""report.html while a run goes on, in Chromium and in Firefox."""

import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support.answers import solve_once_exists, suite
from support.browser import opened
from support.command import finish, start, wait_until
from support.files import write
from support.firefox import opened_in_firefox
from support.offline import offline
from support.results import drawn, results

from bakeoff.core.records import RunRecord
from bakeoff.report import write_report
from bakeoff.scripted import ScriptedServer
from bakeoff.storage.ledger.detail import write_detail

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

PLACE = """({
  top: Math.round(document.querySelector("#spend").getBoundingClientRect().top),
  sideways: document.querySelector("#spend .scroll").scrollLeft,
  gridTop: document.querySelector("#tasks .scroll").scrollTop,
  sorted: [...document.querySelectorAll("[aria-sort]")].map((th) => th.textContent),
  columns: [...document.querySelectorAll("#grid thead th")].slice(0, 3).map((th) => th.textContent),
  selected: getSelection().toString(),
  focus: document.activeElement.textContent,
  filter: document.querySelector("#search").value,
  isOpen: document.querySelector("#profile").open,
})"""


def written(root, records, status="running", warnings=()):
    write_report(root, records, [RunRecord("1", "bench", 0, status)], warnings=warnings)
    return root / "report.html"


def text(page, selector):
    return page.evaluate(f"document.querySelector({selector!r})?.textContent ?? ''")


def run(page, statements):
    page.evaluate(f"(() => {{ {statements} }})()")


def follow_a_run(root, open_page):
    """Use a page in every way at once, while the ranks change and the sections above grow."""
    first, second = "1 0 " * 20, "0 1 " * 19
    before = results("a", first) + results("b", second + "0 G")
    after = results("a", first, 0.5) + results("b", "1 0 " + second, 0.01)
    after += results("c", drawn(0.3, 40, 1)) + results("d", drawn(0.2, 40, 1))
    with open_page(written(root, before), 500, 700) as page:
        page.click('#grid [data-key="agent:a-none"] button')
        page.click("#profile summary")
        page.click("#spend th:nth-child(2) button")
        run(
            page,
            """document.querySelector("#search").value = "t";
            document.querySelector("#tasks .scroll").scrollTop = 300;
            document.querySelector("#spend").scrollIntoView();
            document.querySelector("#spend .scroll").scrollLeft = 90;
            getSelection().selectAllChildren(document.querySelector("#spend tbody tr"));""",
        )
        place = page.evaluate(PLACE)
        assert place["sideways"] == 90 and "$0.10" in place["selected"] and not place["isOpen"]
        scrolled = page.evaluate("scrollY")
        written(root, after, warnings=["A warning that takes some room."] * 4)
        wait_until(lambda: "A warning" in text(page, ".notices"))
        assert page.evaluate("scrollY") > scrolled + 100
        assert page.evaluate(PLACE) == {**place, "top": pytest.approx(place["top"], abs=1)}
        assert text(page, "#leaderboard tbody th") == "b"
        assert text(page, "#grid tbody th") == "t1@1"  # still the first task that "a" fails
        run(page, "getSelection().removeAllRanges()")
        wait_until(lambda: "$0.10" not in text(page, "#spend tbody tr:nth-child(1)"))

        (trial,) = results("e", "0")
        written(root, [*after, *results("e", "G")])
        wait_until(lambda: page.evaluate("!!document.querySelector('#grid .mark.running')"))
        page.click("#grid .mark.running")
        page.click("#tab-diff")
        assert "has not ended" in text(page, "dialog")
        write(root / trial.dir, {"task.md": "Do it."})
        write_detail(root, replace(trial, steps=77))
        written(root, [*after, trial], "succeeded")
        wait_until(lambda: "Steps77" in text(page, "dialog"))
        assert text(page, "[role=tab][aria-selected=true]") == "Diff"
        assert not text(page, "#run-state")

        page.reload()
        wait_until(lambda: "Steps77" in text(page, "dialog"))
        page.go_back()
        wait_until(lambda: not page.evaluate("document.querySelector('dialog').open"))
        page.click("#theme")
        page.reload()
        assert page.evaluate("document.documentElement.dataset.theme") == "dark"


@offline
def test_updates_leave_the_reader_undisturbed_in_chromium(tmp_path):
    follow_a_run(tmp_path, opened)


@offline
def test_updates_leave_the_reader_undisturbed_in_firefox(tmp_path):
    follow_a_run(tmp_path, opened_in_firefox)


@offline
def test_a_quiet_run_is_running_a_killed_one_is_not_and_a_resumed_one_is_followed(tmp_path):
    report, go = tmp_path / ".bakeoff/bench/report.html", tmp_path / "go"

    with ScriptedServer(solve_once_exists(go)) as server:
        command = "bench", suite(tmp_path, ["alpha"]), "--model", "m", "--base-url", server.url
        process = start(*command)
        try:
            wait_until(lambda: report.exists() and '["running",1' in report.read_text())
            first = report.stat().st_mtime_ns
            wait_until(lambda: report.stat().st_mtime_ns > first)  # though the model is silent
            assert '"pause":60' not in report.read_text()
            with opened(report) as page:
                expect(page.locator("#run-state")).to_have_text("Running")
                process.kill()
                process.wait()
                page.clock.install(time=time.time() + 3600)
                page.reload()
                assert page.inner_text("#run-state") == "Stopped"
                assert "running" not in page.inner_text("#above").lower()
                assert "run the same command again" in page.inner_text("#age")
                assert page.locator("#grid .mark.running").count() == 0
                page.click("#grid .mark")
                go.touch()
                process = start(*command)
                finish(process)
                expect(page.get_by_role("tabpanel")).to_contain_text("the answer is right")
                expect(page.locator("#run-state")).to_have_count(0)
        finally:
            process.kill()


@offline
def test_a_finished_page_follows_a_resumed_run_and_sleep_is_not_taken_for_its_end(tmp_path):
    with opened(written(tmp_path, results("a", "1 I"), "aborted")) as page:
        page.clock.install()
        page.reload()
        written(tmp_path, results("a", "1 G"))
        page.clock.run_for(6000)
        expect(page.locator("#run-state")).to_have_text("Running")
        page.clock.fast_forward("08:00:00")
        page.clock.run_for(3000)
        assert page.inner_text("#run-state") == "Waiting"
        page.clock.run_for("02:30")
        assert page.inner_text("#run-state") == "Stopped"
