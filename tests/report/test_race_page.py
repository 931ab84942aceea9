"""A race's page in Chromium. Each test has one race, and checks many things on it."""

import asyncio
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import opened
from support.command import bakeoff
from support.files import git
from support.offline import offline
from support.races import CHECK, FIX, judge_preferring, make_repository

import bakeoff as api
from bakeoff.core.details import RunRef
from bakeoff.core.observer import Observer
from bakeoff.engine.options import Options
from bakeoff.racing.earlier_runs import load_earlier_run
from bakeoff.racing.page import write_race_page
from bakeoff.racing.repository import open_repository
from bakeoff.racing.submissions import read_submissions
from bakeoff.report.race_result import RaceResult

pytestmark = pytest.mark.slow

HOSTILE = "<img src=x onerror=alert(1)><!--<script>"
ODD_FILE = f"é {HOSTILE}.py"
# The hunk around line 30 begins inside a string.
SOURCE = 'text = """\n' + "words\n" * 27 + '"""\nvalue = 30\n'
EDIT = "sed -i -f edit.sed code.py"
AGENTS = {
    "best": f"{FIX}; {EDIT}; echo neat > mark; echo {shlex.quote('</script>' + HOSTILE)}",
    "twin": f"{FIX}; sed -i '2a extra = 1' code.py; {EDIT}",
    "bulky": f"{FIX}; seq 2000 > a_long; seq 90000 > b_huge; seq 3 > flake.lock; seq 4 > made.txt;"
    "printf '\\0\\1' > logo.png; mv sub/notes sub/moved; rm old; echo last > zebra",
    "odd": f"echo hullo > greeting; echo {shlex.quote(HOSTILE)} > {shlex.quote(ODD_FILE)}",
    "crash": "echo out of luck >&2; exit 3",
    "judge": judge_preferring("neat"),
    "writer": "echo 'grep -qx hello greeting # new' > tests/run.sh",
}
FILES = {
    "code.py": SOURCE,
    "edit.sed": 's/= 30$/= "😀" if True else 3/\n',
    "old": "gone\n",
    ".gitattributes": "made.txt linguist-generated\n",
}


def page_of(run_id):
    return Path(".bakeoff/runs", run_id, "report.html")


def card(page, name):
    found = page.locator(".candidate", has=page.locator(f"summary > b:text-is({name!r})"))
    found.evaluate("card => card.open = true")
    return found


def fold(page, path):
    return page.locator("#comparison .diff-file", has=page.get_by_text(path, exact=True).first)


def run_shown(scope, label, more=""):
    """Run a command of the page in a shell, as if it were pasted."""
    command = scope.locator(f'[data-command="{label}"] code').text_content()
    script = f'bakeoff() {{ {shlex.quote(sys.executable)} -m bakeoff "$@"; }}; {command} {more}'
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@offline
def test_five_candidates_can_be_reviewed():
    checks = {**CHECK, "lint": "false"}
    make_repository(AGENTS, checks, verify=["judge"], tests=["writer"], files=FILES)
    race = api.race(spec="change.md")
    with opened(page_of(race.id)) as page:
        check_file_list(page)
        check_comparison(page)
        check_large_patch(page)
        check_grid(page)
        check_panels(page)
        page.get_by_label("Left candidate").select_option(label="odd (not eligible)")
        expect(page.locator("#comparison .add", has_text=HOSTILE)).to_have_text(f"+{HOSTILE}")
        assert ODD_FILE in page.locator("#comparison .path").all_inner_texts()
        assert HOSTILE in card(page, "best").inner_text()
        assert page.locator("img").count() == 0
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def check_file_list(page):
    rows = page.locator("#files tbody tr")
    expect(rows.first).to_contain_text("greetingchanged by 4 of 4")
    assert rows.first.locator("td").all_inner_texts() == ["+1 -1 A"] * 3 + ["+1 -1"]
    assert rows.count() == 12
    moved = rows.filter(has_text="sub/notes").get_by_role("button")
    expect(moved).to_have_text("renamed from sub/notes")
    expect(rows.filter(has_text="b_huge")).to_contain_text("+90,000")


def check_comparison(page):
    page.get_by_label("Right candidate").select_option(label="twin (eligible)")
    expect(fold(page, "greeting").locator("summary")).to_contain_text("the same in both")
    code = fold(page, "code.py")
    left, right = code.locator(".del").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    assert left.bounding_box()["x"] < right.bounding_box()["x"]
    added = code.locator(".add").first
    assert added.locator(".syntax-s").all_inner_texts() == ['"😀"']
    assert added.locator(".syntax-k").all_inner_texts() == ["if", "True", "else"]
    colour = "node => getComputedStyle(node).color"
    light = added.locator(".syntax-s").evaluate(colour)
    page.click("#theme")
    assert added.locator(".syntax-s").evaluate(colour) not in (light, added.evaluate(colour))
    code.locator("summary").press("Enter")
    expect(added).to_be_hidden()
    expect(fold(page, "mark")).to_contain_text("Does not change this file")


def check_large_patch(page):
    page.locator("#files tbody tr", has_text="zebra").get_by_role("button").press("Enter")
    expect(fold(page, "zebra").locator("summary")).to_be_focused()
    expect(fold(page, "zebra").locator(".add")).to_be_in_viewport()
    for path, tag in {
        "a_long": "long",
        "flake.lock": "generated",
        "made.txt": "generated",
        "logo.png": "binary",
        "old": "deleted",
        "sub/moved": "renamed from sub/notes",
    }.items():
        assert tag in fold(page, path).locator(".tag").all_inner_texts()
        assert fold(page, path).get_attribute("open") is None
    fold(page, "a_long").locator("summary").click()
    expect(fold(page, "a_long").locator(".add")).to_have_count(2000)
    fold(page, "b_huge").locator("summary").click()
    expect(fold(page, "b_huge")).to_contain_text("The rest of this file is in diff.patch")
    page.get_by_role("button", name="Fold all", exact=True).click()


def check_grid(page):
    def labels(row):
        return {mark.get_attribute("aria-label") for mark in row.get_by_role("button").all()}

    tests, lint, written = page.locator("#tests tbody tr").all()[:3]
    assert labels(tests) == {"best: passed", "twin: passed", "bulky: passed", "odd: failed"}
    assert {label.partition(": ")[2] for label in labels(lint)} == {"set aside"}
    expect(written).to_contain_text("written by writer")
    assert "best: passed" in labels(written)
    tests.get_by_role("button", name="odd: failed").press("Enter")
    expect(page.locator(".output-row")).to_contain_text("odd: failed")


def check_panels(page):
    page.get_by_role("button", name="Patch of best").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".add .syntax-s")).to_have_text('"😀"')
    page.get_by_role("tab", name="Checks").click()
    for text in ("winner", "Evidence: tests", "tests: passed", "lint: set aside", "place 1 of"):
        expect(dialog).to_contain_text(text)
    assert "left out" not in dialog.inner_text()
    assert "no named checks" not in dialog.inner_text()
    for name, text in (("judge (judge)", "ranking"), ("writer (test writer)", "Submitted")):
        page.keyboard.press("Escape")
        page.get_by_role("button", name=f"Transcript of {name}").click()
        expect(page.get_by_role("tabpanel")).to_contain_text(text)
        if name == "judge (judge)":
            shown = page.get_by_role("tabpanel").inner_text()
            (alias,) = re.findall(r"(candidate-\d+) is best", shown)
            assert re.search(rf'"ranking": \["{alias}"', shown)
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()


@offline
def test_small_differences_between_patches_can_be_seen():
    script = "echo true > run.sh; chmod +x old"
    agents = {
        "plain": f"{FIX}; {script}; seq 2000 > long; echo b >> sub/notes",
        "other": f"{FIX}; {script}; chmod +x run.sh; seq 2000 | sed '9d; s/^1500$/x/' > long;"
        r"sed -i 's/$/\r/' sub/notes; printf 'b\r\n' >> sub/notes",
        "breaks": "rm greeting",
    }
    files = {"old": "old\n", "test_it.py": "def test_kept():\n    open('greeting').close()\n"}
    files["test_it.py"] += "def test_other():\n    pass\n"
    check = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q test_it.py"
    make_repository(agents, {"tests": check}, files=files)
    race = api.race(spec="change.md")
    warning = "is not eligible: it "
    assert f"breaks {warning}" in bakeoff("apply", "--run", race.id, "--agent", "breaks").stderr
    with opened(page_of(race.id)) as page:
        expect(page.locator("#applied")).to_contain_text(f"It {warning}")
        broken = page.locator("#tests tbody tr", has_text="test_kept")
        for label in ("plain: passed", "other: passed", "breaks: failed"):
            expect(broken.get_by_label(label)).to_be_visible()

        page.get_by_label("Left candidate").select_option(label="other (eligible)")
        page.get_by_label("Right candidate").select_option(label="plain (winner)")
        page.get_by_role("link", name="Files").click()
        page.reload()
        expect(page.locator("#comparison option:checked")).to_have_text(
            ["other (eligible)", "plain (winner)"]
        )
        expect(page.locator("#files tr", has_text="run.sh").locator(".twin")).to_have_count(0)
        assert "the same in both" not in fold(page, "run.sh").inner_text()
        expect(fold(page, "run.sh")).to_contain_text("executable")
        expect(fold(page, "old")).to_contain_text("the same in both")
        notes = fold(page, "sub/notes")
        expect(notes.locator("summary")).to_contain_text("LF to CRLF")
        expect(notes.locator(".crlf.differs")).to_have_text(["+notes", "+b"])

        for text in ("+9", "+x"):
            page.get_by_role("button", name="Next difference").click()
            expect(page.locator(".current")).to_have_text(text)
            expect(page.locator(".current")).to_be_in_viewport()
        expect(fold(page, "long").locator(".differs")).to_have_text(["+x", "+9", "+1500"])
        expect(fold(page, "long").locator("summary")).to_be_in_viewport()


@offline
def test_the_commands_work_when_nobody_won_and_the_page_follows_them():
    name = "it's $odd"
    variant = '[agents.guided]\nextends = "idle"\nfiles = { "AGENTS.md" = false }\n'
    agents = {name: "echo hullo > greeting", "idle": "true"}
    repository = make_repository(agents, more=variant, run=[name, "guided"])
    race = api.race(spec="change.md")
    with opened(page_of(race.id), permissions=["clipboard-read", "clipboard-write"]) as page:
        expect(page.locator("#decision")).to_contain_text("Nobody won")
        expect(page.locator(".notices")).to_contain_text("In guided, ")
        assert card(page, "guided").locator('[data-command="Apply"]').count() == 0
        mine = card(page, name)
        mine.locator('[data-command="Apply"] button').click()
        copied = shlex.split(page.evaluate("navigator.clipboard.readText()"))
        assert copied == ["bakeoff", "apply", "--run", race.id, "--agent", name]
        assert run_shown(mine, "Try", "-- cat greeting") == "hullo\n"

        run_shown(mine, "Apply")
        assert (repository / "greeting").read_text() == "hullo\n"
        page.reload()
        expect(page.locator("#applied")).to_have_text(
            f"{name}'s patch was applied to the working tree."
        )
        bakeoff("undo")
        page.reload()
        expect(page.locator("#applied")).to_be_empty()

        feedback = f"Don't $(fail) </script>{HOSTILE}"
        card(page, name).get_by_label("Feedback").fill(feedback)
        run_shown(mine, "Revise")
        page.reload()
        page.get_by_role("link", name="Round 2").click()
        first, second = page.locator("#rounds li").all()
        expect(first).to_contain_text("Round 1: nobody won")
        expect(second).to_contain_text("Round 2 (this page): not verified")
        expect(second).to_contain_text(feedback)


@offline
def test_a_race_of_the_first_release_gets_a_page():
    archive = Path(__file__).parents[1] / "stored/format-1.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xzf", archive], check=True)
    git("repository", "init", "-q")

    async def rebuild():
        async with open_repository(
            Options(cwd=Path("repository").absolute()), Observer()
        ) as project:
            earlier = load_earlier_run(project, RunRef("run"))
            submissions = await read_submissions(project, earlier.records)
            result = RaceResult(
                "run", id=earlier.run.id, root=project.root, submissions=submissions
            )
            await write_race_page(project, earlier.run, result)
            return earlier.run.id

    run_id = asyncio.run(rebuild())
    bakeoff("apply", "--run", "last", cwd="repository")
    with opened("repository" / page_of(run_id)) as page:
        expect(page.locator("#applied")).to_contain_text("right's patch was applied")
        expect(fold(page, "greeting").locator(".add").first).to_have_text("+hello")
        page.get_by_role("button", name="Transcript of right").click()
        expect(page.get_by_role("tabpanel")).to_contain_text("Ended: Submitted")
