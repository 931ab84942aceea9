"""The rule that picks a race's winner. racing/evidence.py collects the evidence for it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from bakeoff.core.checks import is_static_check
from bakeoff.core.details import Dispute, Evidence
from bakeoff.core.text import count
from bakeoff.verify.comparison import CheckChange

Ground: TypeAlias = Literal[
    "only_eligible", "base_tests", "judges", "cross_tests", "tie", "none_eligible", "no_evidence"
]


@dataclass(frozen=True)
class Entrant:
    """What is known about one candidate, apart from its results in `CountedTest`s."""

    name: str
    barred: str = ""
    """Why it is disqualified before any check, such as "changed nothing"."""
    checks: Mapping[str, CheckChange] = field(default_factory=dict)
    points: int = 0
    """The points that the judges gave it."""
    changes_code: bool = True
    """False if, outside tests, it changes nothing but comments and placeholders."""
    tokens: frozenset[str] = frozenset()
    """The words and symbols in the code that it adds, outside tests."""
    size: int = 0
    """The files and lines that it changes, outside tests."""

    def objection(self, counted: Collection[str]) -> str:
        """Return why the candidate is not eligible to win, or "" if it is."""
        if self.barred:
            return self.barred
        changes = {name: self.checks[name] for name in counted}
        if failed := [
            name for name, change in changes.items() if change.broken or not change.comparable
        ]:
            return f"fails {', '.join(failed)}"
        unknown = [name for name, change in changes.items() if change.passed is None]
        return f"could not be checked by {', '.join(unknown)}" if unknown else ""

    @property
    def needs_own_tests(self) -> bool:
        """Whether it passes only because it edited, skipped or removed existing tests."""
        return any(change.harmed for change in self.checks.values())


@dataclass(frozen=True)
class CountedTest:
    """A test that is evidence on the candidates: a new one, or one that fails on the starting tree.

    A candidate on which the test says nothing is in neither `passed` nor `failed`.
    """

    name: str
    author: str | None
    """The racer or test writer who wrote it, or None if it is in the starting tree."""
    passed: frozenset[str]
    failed: Mapping[str, str] = field(default_factory=dict)
    """The failure's message, by candidate."""
    fails_on_base: bool = True


@dataclass(frozen=True)
class Decision:
    """The winner of a race, if it has one, with the rule that decided it."""

    winner: str | None
    ground: Ground
    reason: str
    order: tuple[str, ...] = ()
    """The eligible candidates, best first."""
    set_aside: tuple[str, ...] = ()
    """The checks that did not count."""
    cautions: tuple[str, ...] = ()
    """Reasons to review the winner before applying it."""
    evidence: Evidence = "none"
    disputes: tuple[Dispute, ...] = ()


class _Standing(NamedTuple):
    """A candidate's sort key: one field for each step of the rule, in order. Less is better."""

    needs_own_tests: bool
    lost_to_old_tests: Fraction
    fails_a_new_test: bool
    minus_points: int
    lost_to_new_tests: Fraction
    lost_to_writers: Fraction
    is_untested: bool
    changes_no_code: bool
    failed_static_checks: int
    minus_agreement: Fraction
    size: int
    name: str


def counted_checks(base: Mapping[str, bool], entrants: Sequence[Entrant]) -> list[str]:
    """Return the checks that count.

    One is set aside if it fails everywhere and does not say which tests or findings fail. For a
    lint, type or format check, it is enough that it fails like that before and after one patch.
    """
    candidates = [entrant for entrant in entrants if not entrant.barred]

    def counts(name: str) -> bool:
        comparable = [entrant.checks[name].comparable for entrant in candidates]
        return all(comparable) if is_static_check(name) else any(comparable)

    return [name for name in base if not candidates or counts(name)]


def combine(rankings: Sequence[Sequence[str]]) -> Counter[str]:
    """Combine rankings by Borda count: a judge gives a point for each rival that it ranks lower."""
    return Counter(name for order in rankings for n in range(len(order)) for name in order[:n])


def find_disputes(tests: Sequence[CountedTest], eligible: Sequence[str]) -> tuple[Dispute, ...]:
    """Return the tests that one eligible candidate passes and another fails."""
    disputes = []
    for test in tests:
        passed = [name for name in eligible if name in test.passed]
        failed = [name for name in eligible if name in test.failed]
        if passed and failed:
            disputes.append(Dispute(test.name, test.author, passed, failed, test.failed[failed[0]]))
    return tuple(disputes)


def decide(
    base: Mapping[str, bool],
    entrants: Sequence[Entrant],
    tests: Sequence[CountedTest] = (),
    judges: int = 0,
) -> Decision:
    """Pick the winner among the eligible candidates.

    `base` says whether each check passes on the starting tree. `judges` is the number of judges
    that answered.
    """
    counted = counted_checks(base, entrants)
    set_aside = tuple(name for name in base if name not in counted)
    cautions = [
        f'the check "{name}" was set aside: it fails on the base and on every candidate'
        for name in set_aside
        if not any(entrant.checks[name].passed for entrant in entrants if not entrant.barred)
    ]
    eligible = {entrant.name: entrant for entrant in entrants if not entrant.objection(counted)}
    if not eligible:
        objections = "; ".join(
            f"{entrant.name} {entrant.objection(counted)}" for entrant in entrants
        )
        reason = f"none is eligible: {objections}"
        return Decision(None, "none_eligible", reason, (), set_aside, (*cautions,))
    disputes = find_disputes(tests, [*eligible])
    racers = {entrant.name for entrant in entrants}
    ranked = sorted(
        _standing(entrant, eligible, racers, tests, disputes) for entrant in eligible.values()
    )
    order = tuple(standing.name for standing in ranked)
    if not (judges or tests or _checks_can_decide(counted, set_aside, entrants)):
        reason = "there is neither a check nor a judge to go by"
        if counted:
            reason = "no test ran, and lint, type and format checks do not show that a patch works"
        elif set_aside:
            reason = "every check fails on the starting tree and on every candidate"
        return Decision(None, "no_evidence", reason, order, set_aside, (*cautions,))
    best = eligible[order[0]]
    evidence = _evidence(best, eligible, tests, disputes)
    cautions += _winner_cautions(best, entrants, evidence, disputes)
    for rival in _overruled(best, eligible, disputes):
        cautions.append(f"the judges prefer {rival}, and only {best.name}'s own tests disagree")
    for other in _barred_by_static_checks(best, entrants, counted, tests):
        cautions.append(
            f"{best.name} fails a test that {other.name} passes, "
            f"and {other.name} is out only because it {other.objection(counted)}"
        )
    ground, reason = _deciding_rule(ranked, disputes, bool(counted))
    return Decision(best.name, ground, reason, order, set_aside, (*cautions,), evidence, disputes)


def _winner_cautions(
    winner: Entrant, entrants: Sequence[Entrant], evidence: Evidence, disputes: Sequence[Dispute]
) -> Iterator[str]:
    """Yield the reasons for doubt that come from the checks and from disputed tests."""
    if winner.needs_own_tests:
        yield f"{winner.name} passes only with its own edits to existing tests"
    for entrant in entrants:
        if any(change.passed is None for change in entrant.checks.values()):
            yield f"a check could not be run on {entrant.name}"
    if evidence == "disputed":
        failed = count(sum(winner.name in dispute.failed for dispute in disputes), "test")
        yield f"the result is disputed: {winner.name} fails {failed} that a rival passes"


def _checks_can_decide(
    counted: Collection[str], set_aside: Collection[str], entrants: Sequence[Entrant]
) -> bool:
    """Return whether the checks can pick a winner: tests ran, or a linter tells patches apart."""
    lacks_tests = not all(map(is_static_check, set_aside))
    for name in counted:
        changes = [entrant.checks[name] for entrant in entrants if not entrant.barred]
        only_lints = (
            lacks_tests if is_static_check(name) else all(change.is_lint for change in changes)
        )
        if not only_lints or any(change.broken or change.fixed for change in changes):
            return True
    return False


def _barred_by_static_checks(
    winner: Entrant,
    entrants: Sequence[Entrant],
    counted: Collection[str],
    tests: Sequence[CountedTest],
) -> list[Entrant]:
    """Return the rivals that beat the winner on a test, and fail only lint, types or format."""
    testing = [name for name in counted if not is_static_check(name)]
    return [
        rival
        for rival in entrants
        if rival.objection(counted) and not rival.objection(testing)
        if any(rival.name in test.passed and winner.name in test.failed for test in tests)
    ]


def _overruled(
    winner: Entrant, eligible: Mapping[str, Entrant], disputes: Sequence[Dispute]
) -> list[str]:
    """Return the rivals that the judges rank above the winner, and that fail only its own tests."""
    return [
        name
        for name, rival in eligible.items()
        if rival.points > winner.points
        and not rival.needs_own_tests
        and {dispute.author for dispute in disputes if name in dispute.failed} == {winner.name}
    ]


def _standing(
    entrant: Entrant,
    eligible: Mapping[str, Entrant],
    racers: Collection[str],
    tests: Sequence[CountedTest],
    disputes: Sequence[Dispute],
) -> _Standing:
    """Return an eligible candidate's sort key."""
    name = entrant.name
    lost = _lost_votes(name, disputes)
    lost_to_old = lost.pop(None, Fraction())
    lost_to_new = sum(lost.values(), Fraction())
    is_tested = any(
        test.author == name and test.fails_on_base and name in test.passed for test in tests
    )
    overlaps = (
        Fraction(len(entrant.tokens & rival.tokens), len(entrant.tokens | rival.tokens) or 1)
        for rival in eligible.values()
        if rival is not entrant
    )
    # The task may require edits to old tests, unless some candidate changes code without them.
    is_avoidable = any(
        rival.changes_code and not rival.needs_own_tests for rival in eligible.values()
    )
    return _Standing(
        entrant.needs_own_tests and (is_avoidable or not entrant.changes_code),
        lost_to_old,
        lost_to_new > 0,
        -entrant.points,
        lost_to_new,
        sum((share for author, share in lost.items() if author not in racers), Fraction()),
        not is_tested,
        not entrant.changes_code,
        sum(
            is_static_check(check) and not change.passed for check, change in entrant.checks.items()
        ),
        -sum(overlaps, Fraction()),
        entrant.size,
        name,
    )


def _lost_votes(name: str, disputes: Sequence[Dispute]) -> dict[str | None, Fraction]:
    """Return, for each author, the share of its disputed tests that a candidate fails.

    This gives each author one vote, however many tests it wrote.
    """
    totals = Counter(dispute.author for dispute in disputes)
    lost: dict[str | None, Fraction] = defaultdict(Fraction)
    for dispute in disputes:
        lost[dispute.author] += Fraction(name in dispute.failed, totals[dispute.author])
    return lost


def _evidence(
    winner: Entrant,
    eligible: Mapping[str, Entrant],
    tests: Sequence[CountedTest],
    disputes: Sequence[Dispute],
) -> Evidence:
    """Return what shows that the winner is right."""
    if lost := [dispute for dispute in disputes if winner.name in dispute.failed]:
        rivals = (eligible[name] for dispute in lost for name in dispute.passed)
        return "judges" if all(winner.points > rival.points for rival in rivals) else "disputed"
    if any(test.fails_on_base and winner.name in test.passed for test in tests):
        return "tests"
    others = [rival.points for rival in eligible.values() if rival is not winner]
    return "judges" if others and winner.points > max(others) else "none"


def _deciding_rule(
    ranked: Sequence[_Standing], disputes: Sequence[Dispute], has_checks: bool
) -> tuple[Ground, str]:
    """Return the first step that puts the winner above the runner-up, and a sentence about it."""
    if len(ranked) == 1:
        which = "candidate that the checks allow" if has_checks else "candidate"
        return "only_eligible", f"{ranked[0].name} is the only {which}"
    best, second = ranked[:2]
    winner, other = best.name, second.name
    missed = sum(winner in dispute.passed and other in dispute.failed for dispute in disputes)
    by_tests = f"{winner} passes {count(missed, 'test')} that {other} fails"
    points = f"{count(-best.minus_points, 'point')} to {-second.minus_points}"
    tie = f"no test tells {winner} and {other} apart; {winner}"
    steps: dict[str, tuple[Ground, str]] = {
        "needs_own_tests": (
            "base_tests",
            f"only {winner} also passes with the base's tests put back",
        ),
        "lost_to_old_tests": ("base_tests", by_tests),
        "fails_a_new_test": ("cross_tests", by_tests),
        "minus_points": ("judges", f"the judges put {winner} above {other}, {points}"),
        "lost_to_new_tests": ("cross_tests", f"{winner} does better than {other} on the new tests"),
        "lost_to_writers": ("cross_tests", f"{winner} does better on the test writers' tests"),
        "is_untested": ("cross_tests", f"{winner} tested its change, and {other} did not"),
        "changes_no_code": ("tie", f"{other} changes only comments, placeholders or tests"),
        "failed_static_checks": ("tie", f"{tie} passes more lint, type and format checks"),
        "minus_agreement": ("tie", f"{tie} has more code in common with its rivals"),
        "size": ("tie", f"{tie} has the smaller patch"),
        "name": ("tie", f"{tie} comes first by name"),
    }
    step = next(name for name in _Standing._fields if getattr(best, name) != getattr(second, name))
    ground, reason = steps[step]
    if best.fails_a_new_test:
        reason = reason.replace(f"no test tells {winner} and {other} apart", "the tests are split")
    return ground, reason
