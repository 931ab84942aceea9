"""Who wins a race. These are the rules alone: the evidence is gathered elsewhere."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from bakeoff.core.text import count

Ground: TypeAlias = Literal[
    "only_eligible", "base_tests", "judges", "cross_tests", "tie", "none_eligible", "no_evidence"
]


@dataclass(frozen=True)
class Entrant:
    """The evidence on one candidate."""

    name: str
    barred: str = ""
    """Why it is no candidate at all, such as "changed nothing"."""
    checks: Mapping[str, bool | None] = field(default_factory=dict)
    """None where a check could not be run, through no fault of the candidate."""
    with_base_tests: Mapping[str, bool | None] = field(default_factory=dict)
    """The checks again with the base's tests put back, if it changed any."""
    points: int = 0
    cross_tests: int = 0
    size: int = 0

    def objection(self, counted: Collection[str]) -> str:
        """Why it is not eligible, or nothing."""
        if self.barred:
            return self.barred
        if failed := [name for name in counted if self.checks.get(name) is False]:
            return f"fails {', '.join(failed)}"
        unknown = [name for name in counted if self.checks.get(name) is None]
        return f"could not be checked by {', '.join(unknown)}" if unknown else ""

    def needs_own_tests(self, counted: Collection[str]) -> bool:
        return not all(self.with_base_tests.get(name, True) for name in counted)


@dataclass(frozen=True)
class Decision:
    winner: str | None
    ground: Ground
    reason: str
    order: tuple[str, ...] = ()
    """The eligible candidates, best first."""
    set_aside: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    """Why the user should look before the winner is applied."""


def counted_checks(base: Mapping[str, bool], entrants: Sequence[Entrant]) -> list[str]:
    """All but those that fail on the base and on every candidate."""
    candidates = [entrant for entrant in entrants if not entrant.barred]
    return [
        name
        for name, passed in base.items()
        if passed or not candidates or any(it.checks.get(name) is not False for it in candidates)
    ]


def combine(rankings: Sequence[Sequence[str]]) -> Counter[str]:
    """A Borda count: from each judge, a point for every rival that is ranked lower."""
    return Counter(name for order in rankings for n in range(len(order)) for name in order[:n])


def cross_tests(author: str, base: Collection[str], passed: Mapping[str, set[str]]) -> set[str]:
    """Of one author's tests, those that fail on the base and that it and a rival pass."""
    rivals = set[str]().union(*(tests for name, tests in passed.items() if name != author))
    return (passed[author] & rivals).difference(base)


def decide(base: Mapping[str, bool], entrants: Sequence[Entrant], judges: int = 0) -> Decision:
    """`base` is what each check said of the starting tree; `judges` is how many answered."""
    counted = counted_checks(base, entrants)
    aside = tuple(name for name in base if name not in counted)
    cautions = [
        f'the check "{name}" was set aside: it fails on the base and on every candidate'
        for name in aside
    ]
    ranked = sorted(
        (entrant for entrant in entrants if not entrant.objection(counted)),
        key=lambda it: (it.needs_own_tests(counted), -it.points, -it.cross_tests, it.size, it.name),
    )
    order = tuple(entrant.name for entrant in ranked)
    if not ranked:
        why = "; ".join(f"{entrant.name} {entrant.objection(counted)}" for entrant in entrants)
        return Decision(None, "none_eligible", f"none is eligible: {why}", (), aside, (*cautions,))
    if not counted and not judges:
        reason = "there is neither a check nor a judge to go by"
        return Decision(None, "no_evidence", reason, order, aside, (*cautions,))
    best = ranked[0]
    if best.needs_own_tests(counted):
        cautions.append(f"{best.name} passes only with its own edits to existing tests")
    cautions += [
        f"a check could not be run on {it.name}"
        for it in entrants
        if None in (*it.checks.values(), *it.with_base_tests.values())
    ]
    return Decision(best.name, *_ground(ranked, counted), order, aside, (*cautions,))


def _ground(ranked: Sequence[Entrant], counted: Sequence[str]) -> tuple[Ground, str]:
    """The first rule that puts the winner above the runner-up."""
    if len(ranked) == 1:
        which = "candidate that passes the checks" if counted else "candidate"
        return "only_eligible", f"{ranked[0].name} is the only {which}"
    best, second = ranked[:2]
    if best.needs_own_tests(counted) != second.needs_own_tests(counted):
        return "base_tests", f"only {best.name} also passes with the base's tests put back"
    if best.points != second.points:
        score = f"{count(best.points, 'point')} to {second.points}"
        return "judges", f"the judges put {best.name} above {second.name}, {score}"
    if best.cross_tests != second.cross_tests:
        score = f"{count(best.cross_tests, 'cross-test')}, and {second.name} {second.cross_tests}"
        return "cross_tests", f"{best.name} passes {score}"
    why = "has the smaller patch" if best.size < second.size else "comes first by name"
    return "tie", f"a tie between {best.name} and {second.name}; {best.name} {why}"
