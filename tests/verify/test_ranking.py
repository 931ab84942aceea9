import pytest

from bakeoff.verify.ranking import Entrant, combine, cross_tests, decide

PASSES, FAILS = {"tests": True}, {"tests": False}


@pytest.mark.parametrize(
    ("ground", "better", "worse"),
    [
        ("only_eligible", {"with_base_tests": FAILS}, {"checks": FAILS, "points": 9}),
        ("only_eligible", {"size": 9}, {"barred": "changed nothing"}),
        ("base_tests", {"size": 9}, {"with_base_tests": FAILS, "points": 9, "cross_tests": 9}),
        ("judges", {"points": 1, "size": 9}, {"cross_tests": 9}),
        ("cross_tests", {"cross_tests": 1, "size": 9}, {}),
        ("tie", {"size": 1}, {"size": 2}),
    ],
)
def test_each_rule_outweighs_all_that_follow_it(ground, better, worse):
    entrants = [
        Entrant(name, **{"checks": PASSES, **it}) for name, it in (("a", worse), ("b", better))
    ]
    decision = decide(FAILS, entrants, judges=1)
    assert (decision.winner, decision.ground) == ("b", ground)


def test_nobody_wins_when_none_is_eligible():
    decision = decide(PASSES, [Entrant("a", checks=FAILS), Entrant("b", "changed nothing")], 1)
    assert decision.winner is None
    assert decision.reason == "none is eligible: a fails tests; b changed nothing"


def test_nobody_wins_with_neither_a_check_nor_a_judge():
    assert decide({}, [Entrant("a")]).ground == "no_evidence"
    assert decide(FAILS, [Entrant("a", checks=FAILS)]).ground == "no_evidence"
    assert decide({}, [Entrant("a")], judges=1).winner == "a"


def test_a_check_that_fails_everywhere_is_set_aside_and_flagged():
    checks = {"tests": True, "lint": False}
    decision = decide(checks, [Entrant("a", checks=checks), Entrant("b", "crashed")])
    assert (decision.winner, decision.set_aside) == ("a", ("lint",))
    assert "lint" in decision.cautions[0]


def test_a_winner_that_needs_its_own_test_edits_is_flagged():
    decision = decide(FAILS, [Entrant("a", checks=PASSES, with_base_tests=FAILS)])
    assert decision.cautions == ("a passes only with its own edits to existing tests",)


def test_a_check_that_could_not_run_is_neither_a_pass_nor_hidden():
    decision = decide(FAILS, [Entrant("a", checks={"tests": None}), Entrant("b", checks=PASSES)])
    assert (decision.winner, decision.cautions) == ("b", ("a check could not be run on a",))


def test_rankings_are_combined_by_places():
    assert combine([["a", "b", "c"], ["c", "b", "a"], ["b", "a", "c"]]) == {"a": 3, "b": 4, "c": 2}


def test_a_cross_test_fails_on_the_base_and_passes_for_its_author_and_a_rival():
    passed = {"a": {"old", "shared", "private"}, "b": {"old", "shared", "author fails"}}
    assert cross_tests("a", {"old"}, passed) == {"shared"}
