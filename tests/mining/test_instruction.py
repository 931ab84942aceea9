"""The model's replies here are scripted."""

import asyncio
import tomllib

import pytest
from support.heard import Heard
from support.mining import FAIR, LONG, History, project, scores

from bakeoff.admin.history import list_runs, show
from bakeoff.admin.lookup import locate
from bakeoff.admin.prune import prune
from bakeoff.core.errors import UsageError
from bakeoff.scripted import Reply, ScriptedServer, Tokens
from bakeoff.tasks.writing import write_instruction

ISSUE = "Each word needs a file."


def asking(server, **options):
    return {"models": ["scripted"], "base_url": server.url, "max_parallel": 1, **options}


def is_review(request):
    return "gives_fix_away" in request.text


def reviewing(script, verdict='{"missing": [], "gives_fix_away": ""}'):
    """Answer each review with `verdict` at no cost, and each rewrite by `script`."""
    free = Reply(verdict, usage=Tokens(10, 10, cost=0.0))
    return lambda request: free if is_review(request) else script(request)


def at_a_dollar(text, **more):
    return ScriptedServer(reviewing(lambda _: Reply(text, usage=Tokens(10, 10, cost=1.0), **more)))


async def test_a_model_rewrites_instructions_within_the_budget_and_is_paid_once():
    history = History()
    for word in ("one", "two", "three", "edited"):
        history.add(word)
    await history.mine()
    assert not (history.root / ".bakeoff").exists()
    (history.task("add-edited") / "instruction.md").write_text("In my own words.")
    async with at_a_dollar(f"<think>Hm.</think>{ISSUE}") as server:
        stopped = await history.mine(asking(server, budget=1.5))
        assert (stopped.exit_status, stopped.extra["spend"]) == (1, {"run_usd": 2.0})
        assert project(history.task("add-one"))["metadata"]["instruction"] == "messages"
        finished = await history.mine(asking(server))
    assert sum(not is_review(request) for request in server.requests) == 3
    assert "+three" in server.requests[0].text and "Add three" in server.requests[0].text
    assert [commit.cost_usd for commit in finished.commits if commit.task] == [0, 1, 1, 1]
    runs = list_runs(history.root).extra["runs"]
    assert [(run["command"], run["status"], run["cost_usd"]) for run in runs] == [
        ("tasks mine", "succeeded", 1.0),
        ("tasks mine", "failed", 2.0),
    ]
    assert show(locate(history.root, runs[0]["id"])).extra["run"]["cost_usd"] == 1.0
    with pytest.raises(UsageError, match="no run or trial yet"):
        locate(history.root, "last")
    assert (await asyncio.to_thread(prune, history.root)).status == "succeeded"
    task = history.task("add-one")
    marks = {"instruction": "model", "model": "scripted", "thin": False}
    assert marks.items() < project(task)["metadata"].items()
    assert project(task)["project"]["version"] == 2
    assert (task / "instruction.md").read_text() == f"{ISSUE}\n"
    assert (history.task("add-edited") / "instruction.md").read_text() == "In my own words."
    assert scores(await history.bench()) == FAIR


@pytest.mark.parametrize(
    ("text", "cut_off", "said"),
    [("Write `total = price * count`.", False, "quoted the patch"), ("Each", True, "cut off")],
)
async def test_a_reply_that_gives_the_patch_away_or_is_cut_off_is_not_used(text, cut_off, said):
    history, heard = History(), Heard()
    history.add("one", **{"src/sum": "total = price * count\n"})
    async with at_a_dollar(text, cut_off=cut_off) as server:
        result = await history.mine(asking(server), heard)
    assert said in heard.text and result.commits[0].cost_usd == 1
    assert (history.task() / "instruction.md").read_text() == "Add one\n"


async def test_a_commit_that_the_model_refuses_does_not_stop_the_others():
    history, heard = History(), Heard()
    history.add("one")
    history.add("two")
    refusal = Reply(body={"choices": [{"message": {"refusal": "I cannot"}}]})
    async with ScriptedServer(lambda r: refusal if "+two" in r.text else Reply(ISSUE)) as server:
        result = await history.mine(asking(server), heard)
    assert result.exit_status == 0 and "I cannot" in heard.text
    assert (history.task("add-one") / "instruction.md").read_text() == f"{ISSUE}\n"
    assert (history.task("add-two") / "instruction.md").read_text() == "Add two\n"


async def test_a_model_that_only_thought_is_asked_again_with_more_room():
    def script(request):
        is_short = request.body["max_tokens"] == 8192
        cost = Tokens(10, 10, cost=1.0)
        return Reply("" if is_short else ISSUE, reasoning="Hm.", cut_off=is_short, usage=cost)

    history = History()
    history.add("one")
    async with ScriptedServer(reviewing(script)) as server:
        result = await history.mine(asking(server))
    assert (history.task() / "instruction.md").read_text() == f"{ISSUE}\n"
    assert result.commits[0].cost_usd == 2


@pytest.mark.slow
async def test_a_review_adds_behaviour_and_is_repeated_only_if_it_gave_no_verdict():
    history = History()
    history.add("one")
    gap = '{"missing": [{"behaviour": "It is lower case.", "reveals_fix": false}]'
    verdict = gap + ', "gives_fix_away": ""}'
    for reply, calls, status in (
        ("Fine!", 2, "unknown"),
        (verdict, 1, "passed"),
        ("", 0, "passed"),
    ):
        async with ScriptedServer(reviewing(lambda _: Reply(LONG.format("one")), reply)) as server:
            await history.mine(asking(server))
        assert len(server.requests) == calls
        assert project(history.task())["metadata"]["fairness"] == status
    assert (history.task() / "instruction.md").read_text().endswith("- It is lower case.\n")


async def test_a_refused_call_ends_the_rewriting_and_keeps_the_tasks():
    history = History()
    history.add("one")
    history.add("two")
    async with ScriptedServer(lambda _: Reply("no such model", status=404)) as server:
        result = await history.mine(asking(server))
    assert "no such model" in result.error.message and len(server.requests) == 1
    assert [artifact.kind for artifact in result.artifacts] == ["task", "task", "journal"]


def test_a_hand_edited_task_file_keeps_its_comments_and_gets_a_new_version(tmp_path):
    file = tmp_path / "project.toml"
    text = "[project]\r\nversion=3 # mine\r\n[metadata]\r\ninstruction\xa0= 'messages'\r\n"
    file.write_bytes(text.encode("utf-16"))
    write_instruction(
        tmp_path, "New", {"instruction": "model", "model": 'a "model"', "thin": False}
    )
    assert "# mine" in file.read_text()
    assert tomllib.loads(file.read_text()) == {
        "project": {"version": 4},
        "metadata": {"instruction": "model", "model": 'a "model"', "thin": False},
    }


@pytest.mark.parametrize("text", ["[project", "project = 1", "metadata = []"])
def test_a_broken_task_file_is_named_and_nothing_is_replaced(tmp_path, text):
    (tmp_path / "project.toml").write_text(text)
    with pytest.raises(UsageError, match=r"project\.toml: cannot update it"):
        write_instruction(tmp_path, "New", {"model": "model"})
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
