"""The addresses of trials in report.html, and what the page remembers and shows on a phone."""

import json

import pytest
from playwright.sync_api import expect
from support.answers import SOLVE, suite
from support.browser import opened
from support.command import bakeoff
from support.files import write
from support.offline import offline
from support.results import results

from bakeoff.report import write_report
from bakeoff.storage.ledger.detail import write_detail

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


@offline
def test_trials_have_addresses_and_are_stepped_through_and_compared(tmp_path):
    wrong = r"printf 'one\n  two\n' > answer.txt"
    tasks = suite(tmp_path, good=SOLVE, wrong=wrong)
    bakeoff("bench", tasks, "--agent", "good,wrong,idle")
    with opened(tmp_path / ".bakeoff/bench/report.html") as page:
        home, title, panel = page.url, page.locator("#trial-title"), page.locator("dialog")
        page.get_by_label("alpha@1 · wrong · run 1").click()
        expect(page.locator(".check pre")).to_be_visible()
        assert page.inner_text(".check pre") == "found one\n  two"
        assert "Failure" not in page.inner_text(".facts")  # its cause is not known
        page.get_by_role("button", name="Previous").click()
        expect(title).to_have_text("alpha@1 · good · run 1")
        expect(page.get_by_role("button", name="Previous")).to_be_disabled()
        for key in "jj":
            page.keyboard.press(key)
        expect(page.locator(".facts")).to_contain_text("Failurechanged nothing")
        page.get_by_role("button", name="Next").click()
        expect(title).to_have_text("beta@1 · good · run 1")

        page.get_by_role("tab", name="Diff").click()
        page.get_by_label("Compare with").select_option(label="wrong · run 1: failed")
        shared = page.url
        assert shared.startswith(f"{home}#trial=beta@1/good")
        page.go_back()
        expect(panel).to_be_hidden()
        assert page.url == home
        for arrive in page.go_forward, page.reload, lambda: page.goto(shared):
            arrive()
            left, right = page.locator(".panel").nth(0), page.locator(".panel").nth(1)
            expect(left).to_contain_text("+right")
            expect(right).to_contain_text("+one")
            assert left.bounding_box()["y"] == right.bounding_box()["y"]

        page.goto("about:blank")
        page.goto(shared)
        expect(title).to_have_text("beta@1")
        page.go_back()
        expect(panel).to_be_hidden()
        assert page.url == home

        page.goto(f"{home}#trial=../elsewhere&tab=nonsense")
        expect(panel).to_contain_text("This page has no trial in ../elsewhere.")
        page.keyboard.press("Escape")
        expect(panel).to_be_hidden()

        page.fill("#search", "beta")
        page.select_option("#only", "split")
        page.goto("about:blank")
        page.go_back()
        expect(page.locator("#search")).to_have_value("beta")
        expect(page.locator("#grid tbody th")).to_have_text(["beta@1"])


@offline
def test_a_phone_shows_the_cost_and_cues_the_rest_and_the_theme_needs_no_storage(tmp_path):
    write_report(tmp_path, results("claude-sonnet", "11 10", 12.5) + results("b", "10 00"), [])
    with opened(tmp_path / "report.html", 390) as page:
        cost = page.locator("#leaderboard").get_by_role("cell", name="$16.67").bounding_box()
        assert cost["x"] + cost["width"] <= 390
        cue = "getComputedStyle(document.querySelector('#spend .scroll'), '::after').content"
        assert page.evaluate(cue) == '"More columns →"'
        page.set_viewport_size({"width": 1400, "height": 900})
        expect(page.locator("[data-overflow]")).to_have_count(0)

        for theme in "dark", "light":
            page.click("#theme")
            page.reload()
            expect(page.locator("html")).to_have_attribute("data-theme", theme)
        page.add_init_script(
            "Object.defineProperty(window, 'localStorage', {get() { throw Error('refused') }})"
        )
        page.reload()
        page.click("#theme")
        page.reload()
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")


@offline
def test_the_arguments_of_a_tool_call_keep_their_line_breaks(tmp_path):
    (record,) = results("a", "0")
    arguments = json.dumps({"timeout": 5, "cmd": 'echo "a"\nls', "content": "x\ny"})
    calls = [{"id": "1", "name": "exec_command", "arguments": arguments}]
    event = {"type": "replied", "text": "", "calls": calls}
    write(tmp_path / record.dir, {"events.jsonl": json.dumps(event)})
    write_detail(tmp_path, record)
    write_report(tmp_path, [record], [])
    with opened(tmp_path / "report.html") as page:
        page.goto(f"{page.url}#trial={record.dir}&tab=transcript")
        assert page.inner_text(".reply pre") == 'echo "a"\nls\n\ntimeout: 5\ncontent:\nx\ny'
