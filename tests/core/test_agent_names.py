"""The names under which agents are shown."""

from itertools import combinations

from support.results import results

from bakeoff.admin.lookup import RunOrTrial, of_agent
from bakeoff.core.agent import AgentSpec
from bakeoff.core.agent_names import AgentNames, records_by_name
from bakeoff.core.records import RunRecord

PLAIN, HIGH = AgentSpec("x", "command"), AgentSpec("x", "command", reasoning="high")
LOOKALIKES = [AgentSpec(name, "command") for name in ("x-none", "x-high", "x-high-none")]


def test_no_two_agents_share_a_name_and_each_name_finds_its_agent():
    for size in range(1, 6):
        for specs in combinations([*LOOKALIKES, PLAIN, HIGH], size):
            names = AgentNames(specs)
            assert [names.find(names(spec.key)) for spec in specs] == [spec.key for spec in specs]


def test_the_suffix_stays_only_where_the_user_typed_it_or_it_tells_two_apart():
    names = AgentNames([PLAIN, *LOOKALIKES[:2]])
    assert [*map(names, ("x-none", "x-none-none", "x-high-none"))] == ["x", "x-none", "x-high"]
    assert AgentNames([HIGH, LOOKALIKES[1]])("x-high-none") == "x-high-none"
    assert AgentNames([PLAIN]).find("x-none") == "x-none"


def test_a_sentence_loses_the_suffix_but_not_its_paths_and_tasks():
    text = "Use x-none. See t/x-none/run-01, x-none@1, box-none and `--agent y,x-none`."
    kept = "Use x. See t/x-none/run-01, x-none@1, box-none and `--agent y,"
    assert AgentNames([PLAIN]).in_text(text) == kept + "x`."
    assert AgentNames([PLAIN, HIGH]).in_text(text) == kept + "x-none`."


def test_no_candidate_of_a_race_is_lost_to_a_lookalike():
    records = [record for spec in (PLAIN, HIGH, *LOOKALIKES[:2]) for record in results(spec, "1")]
    named = records_by_name(records)
    names = AgentNames.of_race(named)
    assert [*map(names, named)] == ["x", "x-high", "x-none", "x-high-none"]
    assert [named[names.find(names(name))] for name in named] == records


def test_a_name_lists_all_its_levels_in_a_race_but_picks_the_one_that_is_shown_so(tmp_path):
    plain, high = records = [*results(PLAIN, "1"), *results(HIGH, "1")]
    race = RunOrTrial(tmp_path, RunRecord("r", "run", 0), records, is_trial=False)
    assert of_agent(race, "x", all_levels=True).records == [plain, high]
    assert of_agent(race, "x").single_trial() == plain
