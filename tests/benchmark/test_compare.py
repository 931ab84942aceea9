"""`bakeoff compare` and `bench --fail-under`, on roots that real agents made."""

import shutil
from pathlib import Path

import pytest
from support.bench import GREET, make_task, make_tasks
from support.command import bakeoff
from support.tasks import command_agents

from bakeoff import UsageError, bench, compare

pytestmark = pytest.mark.slow


def run(root, command, *flags, tasks="tasks", expect=0):
    command_agents(Path.cwd(), {"mine": command})
    return bakeoff("bench", tasks, "--agent", "mine", "--bench-root", root, *flags, expect=expect)


def test_a_regression_fails_the_gates_in_every_format():
    make_tasks(7)
    run("base", GREET, "--fail-under", "100%")
    shutil.move("tasks", "checkout")  # a CI job has the same tasks in another folder
    Path("checkout/t6/instruction.md").write_text("Another task.\n")
    failed = run("new", "true", "--fail-under", "0.5", "--json", tasks="checkout", expect=1).json
    assert failed["status"] == "failed"
    assert failed["error"]["message"] == "below --fail-under 0.5: mine-none solves 0"
    run("new", "true", "--fail-under", "0.5", tasks="checkout", expect=1)  # with nothing to run

    found = bakeoff("compare", "base", "new", "--json").json
    (change,) = found["comparisons"]
    assert (change["verdict"], change["difference"], change["tasks"]) == ("worse", -1, 6)
    assert found["changed_tasks"] == ["t6"]
    assert compare("base", Path("new")).to_json() == found
    assert compare("base", "new", fail_on_regression=True).exit_status == 1
    fewer = compare("base", "new", exclude_task="t[01]").to_json()
    assert fewer["comparisons"][0]["newly_failing"] == ["t2", "t3", "t4", "t5"]
    assert "the same 7 trials" in compare("new", "new").to_json()["warnings"][0]

    gate = ("compare", "base", "new", "--fail-on-regression")
    text = bakeoff(*gate, expect=1).stdout
    assert "mine 100% 0% -100.0 ±0.0 6 0.031 worse" in " ".join(text.split())
    markdown = bakeoff(*gate, "--format", "markdown", expect=1).stdout
    assert markdown.startswith("## Bakeoff: mine got worse\n")
    assert "| mine | failing | t0, t1, t2, t3, t4, t5 |" in markdown
    assert "better" in bakeoff("compare", "new", "base", "--fail-on-regression").stdout


def test_roots_with_nothing_in_common_do_not_pass():
    bench(make_task("one"), agents="reference", bench_root="base")
    bench(make_task("two"), agents="reference", bench_root="new")
    ran = bakeoff("compare", "base", "new", "--fail-on-regression", expect=2)
    assert "nothing to compare" in ran.stderr
    assert "Only the new root has reference on two." in ran.stderr
    with pytest.raises(UsageError, match="missing holds no benchmark"):
        compare("missing", "new")
    assert not Path("missing").exists()


@pytest.mark.parametrize("rate", ["80", "0,8", "nan", "-0.1", "120%"])
def test_a_rate_that_is_no_fraction_is_refused_before_any_trial(rate):
    make_task()
    assert "0.8 for 80%" in run("root", GREET, "--fail-under", rate, expect=2).stderr
    assert not Path("root").exists()
