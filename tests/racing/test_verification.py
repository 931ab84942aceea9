import json
import re
from pathlib import Path

import pytest
from support.browser import opened
from support.command import bakeoff
from support.files import git, write
from support.heard import Heard
from support.offline import offline
from support.programs import need
from support.races import (
    AGENTS,
    CHECK,
    FIX,
    by_agent,
    judge_preferring,
    make_repository,
    raced,
    settings,
)

from bakeoff.core.details import RunRef
from bakeoff.core.observer import Observer
from bakeoff.engine.options import Options
from bakeoff.racing.judges import draw_aliases
from bakeoff.racing.verification import verify
from bakeoff.scripted import Reply, ScriptedServer, Tokens, steps

TWO = {"terse": FIX, "wordy": f"{FIX}; echo why > reasons"}


async def verified(**options):
    return await verify(RunRef("run"), Options(**options), Observer())


def ranks_as_listed(request):
    aliases = list(dict.fromkeys(re.findall(r"candidate-\d+", request.text)))
    return json.dumps({"ranking": aliases})


async def test_judges_order_the_eligible_and_cannot_make_a_failing_patch_win():
    judges = {"a": judge_preferring("why"), "b": judge_preferring("why")}
    make_repository({**TWO, "wrong": "echo why > greeting", **judges}, verify=[*judges])
    result = await raced()
    assert (result.extra["winner"], result.extra["ground"]) == ("wordy", "judges")
    assert by_agent(result.extra, "points") == {"terse": 0, "wordy": 2, "wrong": 0}
    for judge in result.extra["judges"]:  # aliases became names, inside the reasons too
        assert judge["reasons"] == {judge["ranking"][0]: judge["ranking"][0]}
    rows = [(row["agent"], row["task"], row["solved"]) for row in result.trials]
    assert rows[1:4] == [("wordy", "run", True), ("wrong", "run", False), ("a", "verify", None)]


async def test_a_judge_sees_no_name_in_any_file_path_or_log():
    def signing(name):
        return f"{FIX}; echo 'by {name}; x-50' > {name}_notes; echo 'Signed, {name.upper()}.'"

    check = {**CHECK, "notes": "cat *_notes; exit 1"}
    agents = {name: signing(name) for name in ("x-5", "x-5-high")}
    repository = make_repository(agents, check, "[rubrics]\nrun = 'rubric.md'")
    write(repository, {"rubric.md": "Prefer rhymes.".encode("utf-16")})
    search = 'grep -rih x-5 . "$BAKEOFF_CONTEXT"; git log -p --all | grep -i x-5; env; pwd'

    def script(request):
        return steps(search, summary=ranks_as_listed(request))(request)

    await raced()
    async with ScriptedServer(script) as server:
        result = await verified(models=["judge"], base_url=server.url)
    seen = server.requests[-1].text.replace(search, "")
    assert sorted(result.extra["judges"][0]["ranking"]) == ["x-5", "x-5-high"]
    assert not re.search(r"x-5\b|-high", seen, re.IGNORECASE)
    for shown in ("Signed, [name].", "[name]_notes", "notes: failed\nby [name]; x-50", "rhymes"):
        assert shown in seen


def test_each_judge_gets_its_own_aliases_and_order():
    draws = [draw_aliases(["a", "b", "c"]) for _ in range(300)]
    assert len({tuple(draw.values()) for draw in draws}) == 6
    assert len({tuple(draw) for draw in draws}) == 300


async def test_an_answer_outside_the_schema_is_dropped_with_a_warning():
    judges = {
        "prose": "echo I like the second",
        "partial": r'echo "{\"ranking\": [\"$(ls $BAKEOFF_CONTEXT/candidates | head -1)\"]}"',
        "typed": """echo '{"ranking": 1}'""",
        "dead": "exit 1",
    }
    make_repository({**TWO, **judges}, verify=[*judges])
    result = await raced(heard := Heard())
    assert (result.extra["winner"], result.extra["ground"]) == ("terse", "tie")
    assert [line.split()[2] for line in heard.said if "the judge" in line] == [*judges]


async def test_a_resumed_verification_pays_only_for_the_judges_that_failed():
    down = {"b"}

    def script(request):
        if request.model in down:
            return Reply("no such model", status=404)
        return steps(summary=ranks_as_listed(request), usage=Tokens(1, 1, cost=1))(request)

    make_repository(TWO)
    await raced()
    async with ScriptedServer(script) as server:
        first = await verified(models=["a", "b"], base_url=server.url)
        down.clear()
        second = await verified(resume="last")
    assert [bool(it["problem"]) for it in first.extra["judges"]] == [False, True]
    assert [len(it["ranking"]) for it in second.extra["judges"]] == [2, 2]
    assert "b did not get to judge" in first.extra["cautions"][0] and not second.extra["cautions"]
    assert (second.id, len(server.sent)) == (first.id, 2)


@pytest.mark.slow
async def test_cross_tests_count_what_fails_on_the_base_and_spare_rivals_what_is_private():
    def writing(body, tests=""):
        adds = f"printf '{tests}' > test_more.py" if tests else ""
        return f"printf 'def add(a, b):\\n    return {body}\\n' > calc.py; {adds}"

    own = "import calc\\ndef test_more(): assert calc.add(2, 2) == 4\\n"
    private = "def test_private(): assert calc._helper\\ndef test_old(): assert calc.add\\n"
    agents = {
        "author": writing("a + b\\n_helper = 1", own + private),
        "rival": writing("b + a"),
        "narrow": writing("3"),
    }
    files = {
        "calc.py": "def add(a, b):\n    return 0\n",
        "test_calc.py": "import calc\ndef test_add(): assert calc.add(1, 2) == 3\n",
        "pytest.ini": "[pytest]\naddopts = -p no:hypothesispytest -p no:asyncio\n",
    }
    make_repository(agents, {"tests": "python -m pytest -q"}, files=files)
    result = await raced()
    assert by_agent(result.extra, "cross_tests") == {"author": 2, "rival": 1, "narrow": 0}
    assert by_agent(result.extra, "rank") == {"author": 1, "rival": 2, "narrow": 3}
    assert [dispute["failed"] for dispute in result.extra["disputes"]] == [["narrow"]]


@pytest.mark.slow
async def test_cross_tests_run_from_the_package_that_holds_them():
    need("node")
    tests = """const { test } = require("node:test"), { equal } = require("node:assert");
const twice = require(process.cwd() + "/twice.js");
test("two", () => equal(twice(2), 4)); test("three", () => equal(twice(3), 6));"""
    writing = "cd packages/it; echo 'module.exports = n => {}' > twice.js".format
    agents = {
        "author": f"{writing('n * 2')}; echo '{tests}' > twice.test.js",
        "rival": writing("n + n"),
        "square": writing("n * n"),
    }
    files = dict.fromkeys(("package.json", "packages/it/package.json"), '{"x": "node --test"}')
    make_repository(agents, {"tests": "true"}, files=files)
    assert by_agent((await raced()).extra, "cross_tests") == {"author": 2, "rival": 2, "square": 1}


async def test_with_no_runner_that_lists_tests_an_authors_suite_is_one_cross_test():
    agents = {
        "author": f"{FIX}; echo bye > farewell; echo 'test -f farewell' > tests/more.sh",
        "rival": f"{FIX}; echo goodbye > farewell",
        "narrow": FIX,
    }
    make_repository(agents, {"tests": "for it in tests/*; do sh $it || exit; done"})
    result = await raced()
    assert by_agent(result.extra, "cross_tests") == {"author": 1, "rival": 1, "narrow": 0}


@pytest.mark.parametrize(
    ("agent", "checks", "caution"),
    [
        ("cheat", CHECK, "own edits to existing tests"),
        ("right", {**CHECK, "lint": "false"}, "lint"),
    ],
)
async def test_auto_stops_for_the_user_to_look(agent, checks, caution):
    repository = make_repository({agent: AGENTS[agent]}, checks)
    result = await raced(apply=True)
    assert (result.exit_status, result.extra["winner"], result.extra["applied"]) == (1, agent, None)
    assert caution in result.error.message
    assert git(repository, "status", "--porcelain") == ""


async def test_nobody_wins_without_evidence_and_new_checks_need_no_new_race():
    repository = make_repository(checks={})
    result = await raced(apply=True)
    assert (result.exit_status, result.extra["winner"]) == (1, None)
    assert result.extra["reason"] == "there is neither a check nor a judge to go by"
    write(repository, {"bakeoff.toml": settings()})
    assert (await verified()).extra["winner"] == "right"


@pytest.mark.slow
@offline
def test_the_page_shows_diffs_checks_and_reasons_side_by_side_as_text():
    markup = "echo '<img src=x onerror=alert(1)>'"
    agents = {"terse": f"{FIX}; {markup}", "wordy": f"{FIX}; {markup} > why"}
    make_repository({**agents, "judge": judge_preferring("why")}, verify=["judge"])
    report = bakeoff("auto", "--spec", "change.md", "--json").json["artifacts"][0]
    with opened(Path(report["path"])) as page:
        first, second = page.locator(".candidate").all()
        for text in ("wordy winner", "tests: passed", "place 1 of 2"):
            assert text in first.inner_text()
        left, right = page.locator("#comparison .add", has_text="hello").all()
        assert left.bounding_box()["y"] == right.bounding_box()["y"]
        assert "+<img src=x" in page.locator("#comparison").inner_text()
        assert page.locator("img").count() == 0
        second.locator("summary").first.click()
        second.get_by_text("Transcript").click()
        page.locator("dialog").get_by_text("onerror").first.wait_for()
