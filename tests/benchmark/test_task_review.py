"""The model's replies here are scripted."""

import json

import pytest
from support.heard import Heard

from bakeoff.benchmark.requests import BenchRequest
from bakeoff.benchmark.task_check import CheckRequest, check_tasks
from bakeoff.engine.options import Options
from bakeoff.scripted import Reply, ScriptedServer, Tokens

pytestmark = pytest.mark.slow
GAP = {"missing": [{"behaviour": "Greet Ann.", "reveals_fix": False}], "gives_fix_away": ""}
FILES = {
    "project.toml": '[verification]\nformat = "exit"\ncommand = "sh test.sh"\n',
    "instruction.md": "Write a friendly greeting into a file named greeting.\n",
    "workspace/greeting": "\n",
    "verifier/test.sh": "grep -q 'Hello Ann' greeting\n",
}


def write_task(folder):
    for path, text in FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


async def check(folder, reply=None, **options):
    request = CheckRequest(BenchRequest(tasks=[folder], repeat=1), write=True)
    async with ScriptedServer(lambda _: Reply(reply, usage=Tokens(10, 10, cost=1.0))) as server:
        if reply:
            options |= {"models": ["scripted"], "base_url": server.url, "max_parallel": 1}
        return await check_tasks(request, Options(cwd=folder, **options), Heard()), server.requests


async def test_what_a_review_finds_holds_until_the_instruction_is_edited(tmp_path):
    write_task(tmp_path)
    result, (request,) = await check(tmp_path, json.dumps(GAP))
    assert "+grep -q 'Hello Ann'" in request.text and "friendly greeting" in request.text
    assert result.extra["spend"] == {"run_usd": 1.0}
    (warning,) = result.tasks[0].warnings
    assert "Greet Ann." in warning.message and warning.log.endswith("- Greet Ann.")
    for reply in (None, "It is fair."):
        result, _ = await check(tmp_path, reply)
        assert result.tasks[0].quality.fairness.status == "flagged"
    (tmp_path / "instruction.md").write_text(FILES["instruction.md"] + "Say Hello Ann.\n")
    result, _ = await check(tmp_path)
    assert not result.tasks[0].warnings and "spend" not in result.extra


async def test_no_review_starts_once_the_budget_is_spent(tmp_path):
    write_task(tmp_path / "a")
    write_task(tmp_path / "b")
    result, requests = await check(tmp_path, json.dumps(GAP), budget=0.5)
    assert (len(requests), result.exit_status) == (1, 1)
    assert "not reviewed" in result.error.message
    assert "no verdict" in result.tasks[1].quality.fairness.reasons[0]
