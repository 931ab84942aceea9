"""report.html in Chromium, opened from disk with no network."""

import shlex
import shutil

import pytest
from playwright.sync_api import expect
from support.answers import solve_once_exists, suite
from support.browser import opened
from support.command import bakeoff, finish, start, wait_until
from support.files import write
from support.offline import offline
from support.results import drawn, results

from bakeoff.core.records import RunRecord
from bakeoff.core.usage import CostSource, Usage
from bakeoff.report import write_report
from bakeoff.scripted import ScriptedServer, steps
from bakeoff.storage.ledger.detail import write_detail

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

HOSTILE = "</script></pre><img src=x onerror=alert(1)><script>alert(2)</script>"


def written(root, records, status="succeeded"):
    write_report(root, records, [RunRecord("1", "bench", 0, status)])
    return root / "report.html"


def tasks_shown(page):
    return page.locator("#grid tbody th").all_inner_texts()


@offline
def test_a_mark_leads_to_its_checks_diff_and_transcript_as_text_in_a_moved_root(
    tmp_path,
):
    script = steps(f"echo {shlex.quote(HOSTILE)} | tee answer.txt", summary=HOSTILE)
    with ScriptedServer(script) as server:
        bakeoff("bench", suite(tmp_path, ["alpha"]), "--model", HOSTILE, "--base-url", server.url)
    moved = shutil.move(tmp_path / ".bakeoff/bench", tmp_path / "moved #1 100% é")
    with opened(moved / "report.html") as page:
        assert HOSTILE in page.inner_text("#leaderboard")
        assert "the answer is right" not in page.content()
        page.click("#grid .mark.failed")
        panel = page.get_by_role("tabpanel")
        expect(panel).to_contain_text(f"the answer is rightfound {HOSTILE}")
        for tab, selector, text in [
            ("Diff", ".add", f"+{HOSTILE}"),
            ("Transcript", ".output", HOSTILE),
            ("Task", ".block", "Put the right answer to alpha"),
        ]:
            page.get_by_role("tab", name=tab).click()
            expect(panel.locator(selector).first).to_contain_text(text)
            assert page.locator("img, dialog script").count() == 0
        page.get_by_role("link", name="task.md").click()
        expect(page.locator("body")).to_contain_text("Put the right answer")


@offline
def test_all_of_it_can_be_reached_by_keyboard(tmp_path):
    bakeoff("bench", suite(tmp_path), "--agent", "reference,idle")
    with opened(tmp_path / ".bakeoff/bench/report.html") as page:
        while not page.locator(".mark:focus").count():
            page.keyboard.press("Tab")
        for key in ("ArrowRight", "ArrowDown", "ArrowLeft", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#trial-title")).to_have_text("beta@1 · reference · run 1")
        expect(page.get_by_role("tab", name="Checks")).to_be_focused()
        page.keyboard.press("ArrowRight")
        expect(page.locator(".diff .add")).to_have_text("+right")
        page.keyboard.press("Escape")
        expect(page.get_by_label("beta@1 · reference · run 1: solved")).to_be_focused()
        page.keyboard.press("Tab")
        assert not page.locator(".mark:focus").count()


@offline
def test_tasks_are_filtered_and_tables_sorted_by_value(tmp_path):
    records = results("a", "1 1 0 M", 9, seconds=50) + results("b", "1 0 0 1", 1200, seconds=61)
    with opened(written(tmp_path, records + results("c", "1 0 0 1", None))) as page:
        for only, tasks in {"split": [1], "none": [2], "errors": [3], "every": [0, 3]}.items():
            page.select_option("#only", only)
            assert tasks_shown(page) == [f"t{number}@1" for number in tasks]
        page.select_option("#only", "all")
        page.locator("#grid").get_by_role("button", name="a", exact=True).click()
        assert tasks_shown(page) == ["t2@1", "t0@1", "t1@1", "t3@1"]
        page.fill("#search", " T1")
        assert tasks_shown(page) == ["t1@1"]
        for column, order in [
            ("Cost /trial", "bac"),
            ("Cost /trial", "abc"),
            ("Time /trial", "bac"),
        ]:
            page.locator("#spend").get_by_role("button", name=column).click()
            assert [name[0] for name in page.locator("#spend tbody th").all_inner_texts()] == [
                *order
            ]
        page.click("#grid .mark")
        expect(page.locator("dialog")).to_contain_text("There are no details in t1@1/a-none")


@offline
def test_it_fits_a_phone_follows_the_theme_and_needs_no_colour(tmp_path):
    records = results("x" * 80, "1 0 M I G P", task_version="v" * 80) + results("b", "11 01", 2)
    with opened(written(tmp_path, records, "running"), 360, color_scheme="dark") as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        background = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(background) == "rgb(17, 19, 23)"
        page.click("#theme")
        assert page.evaluate(background) == "rgb(247, 247, 245)"
        signs = "marks => marks.map(mark => getComputedStyle(mark, '::before').content)"
        assert len(set(page.eval_on_selector_all("#grid .mark", signs))) == 6


@offline
def test_an_open_page_follows_a_real_run_to_its_end(tmp_path):
    report, go = tmp_path / ".bakeoff/bench/report.html", tmp_path / "go"

    with ScriptedServer(solve_once_exists(go)) as server:
        run = start("bench", suite(tmp_path), "--model", "scripted", "--base-url", server.url)
        try:
            wait_until(report.exists)
            with opened(report) as page:
                expect(page.locator("#grid .mark.running")).to_have_count(2)
                expect(page.get_by_role("progressbar")).to_be_visible()
                page.fill("#search", "beta")
                go.touch()
                expect(page.get_by_role("progressbar")).to_be_hidden()
                expect(page.locator("#grid .mark.solved")).to_have_count(1)
                expect(page.locator("h1")).to_contain_text("solves 100%")
                expect(page.locator("#search")).to_be_focused()
            finish(run)
        finally:
            run.kill()


@offline
def test_an_update_keeps_the_readers_order_and_place(tmp_path):
    first, second = results("a", drawn(0.9, 60, 1)), results("b", drawn(0.2, 60, 1))
    with opened(written(tmp_path, first + second[1:], "running")) as page:
        for _ in "down", "up":
            page.locator("#leaderboard").get_by_role("button", name="Solved").click()
        mark = page.get_by_label("t40@1 · a")
        mark.focus()
        top = mark.bounding_box()["y"]
        written(tmp_path, first + second, "running")
        expect(page.locator("#grid .mark")).to_have_count(120)
        expect(mark).to_be_focused()
        assert mark.bounding_box()["y"] == pytest.approx(top, abs=2)
        assert page.locator("#leaderboard tbody th").all_inner_texts() == ["b", "a"]


@offline
def test_ten_thousand_trials_are_drawn_a_screenful_at_a_time_and_all_can_be_found(tmp_path):
    records = [r for seed in range(5) for r in results(f"a{seed}", drawn(0.5, 500, 4, seed))]
    with opened(written(tmp_path, records)) as page:
        assert len(tasks_shown(page)) == 40
        page.click("#more")
        expect(page.locator("#shown")).to_have_text("Showing 80 of 500 tasks.")
        page.fill("#search", "t499")
        assert page.locator("#grid .mark").count() == 20


@offline
def test_details_load_from_the_file_that_the_first_release_wrote(tmp_path):
    (record,) = results("a", "0")
    write(tmp_path / record.dir, {"diff.patch": "+an earlier change\n"})
    write_detail(tmp_path, record)
    (tmp_path / record.dir / "detail.jsonp").rename(tmp_path / record.dir / "detail.js")
    with opened(written(tmp_path, [record])) as page:
        page.click("#grid .mark.failed")
        page.get_by_role("tab", name="Diff").click()
        expect(page.locator("#trial")).to_contain_text("+an earlier change")


@offline
def test_a_trials_panel_marks_an_estimated_cost(tmp_path):
    (record,) = results("a", "0", usage=Usage(900, 0, 0, 100, 0, 0.25, CostSource.ESTIMATED))
    write(tmp_path / record.dir, {"diff.patch": ""})
    write_detail(tmp_path, record)
    with opened(written(tmp_path, [record])) as page:
        page.click("#grid .mark.failed")
        expect(page.locator("#trial .facts")).to_contain_text("~$0.2500")
