"""Compare each variant with the agent that it extends, and say what that shows."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bakeoff.core.records import TrialRecord
from bakeoff.core.text import count
from bakeoff.core.variant import UNCHANGED, describe_caveats
from bakeoff.report.changes import Difference, SpendChange, changes
from bakeoff.report.figures import percent_change
from bakeoff.report.pairs import Pair
from bakeoff.report.standings import Standing, standings


class StoredTrials(NamedTuple):
    """All the trials of the roots, for a summary that covers only some of them."""

    records: Sequence[TrialRecord] = ()
    arguments: Sequence[str] = ()
    """The arguments with which `bakeoff report` reads them."""


def compare_variants(agents: Sequence[Standing]) -> list[Difference]:
    """Compare each variant that was scored on a task together with its base."""
    compared = changes([(agent, base) for agent in agents for base in _bases(agent, agents)])
    return [
        replace(change, caveats=variant_caveats((change.new, change.base), agents))
        for change in compared
    ]


def variant_caveats(chosen: Sequence[Standing], agents: Sequence[Standing]) -> list[str]:
    """Return sentences that say why the trials of the `chosen` agents may not test their files."""
    sentences = []
    for agent in chosen:
        # Files that equal the task's own are a caveat only if the base does not change them.
        variants = (base.spec.variant for base in _bases(agent, agents))
        matters = any(not (variant and variant.has_files) for variant in variants)
        by_trial = [
            [caveat for caveat in record.caveats if matters or caveat != UNCHANGED]
            for record in agent.counted
        ]
        sentences += [f"In {agent.key}, {text}." for text in describe_caveats(by_trial, "trial")]
    return sentences


def with_variant_verdicts(pairs: Sequence[Pair], compared: Sequence[Difference]) -> list[Pair]:
    """Return the pairs, with the verdict from `compared` for each variant and its base.

    The two lists are adjusted for different numbers of tests, so they could otherwise disagree.
    """
    own = {frozenset((change.new.key, change.base.key)): change.pair for change in compared}
    return [
        replace(pair, p_adjusted=same.p_adjusted, more=same.more, variant=True)
        if (same := own.get(frozenset((pair.a, pair.b))))
        else pair
        for pair in pairs
    ]


def _bases(variant: Standing, agents: Sequence[Standing]) -> list[Standing]:
    """Return the variant's base at the same reasoning level or, failing that, at every other."""
    named = [agent for agent in agents if agent.spec.name == variant.spec.extends]
    named = [agent for agent in named if agent is not variant]
    return [agent for agent in named if agent.spec.reasoning == variant.spec.reasoning] or named


def variant_advice(
    agents: Sequence[Standing], compared: Sequence[Difference], stored: StoredTrials | None
) -> Iterator[str]:
    """Yield a sentence for each comparison, and for each variant that has none."""
    for change in compared:
        spending = _spend_sentence(change.cost, "costs")
        spending += _spend_sentence(change.time, "takes", " time")
        finding = change.finding
        if change.verdict != "unclear":
            gap = round(abs(change.pair.difference) * 100)
            finding += f" by {count(gap, 'point')}" if gap else " by less than 1 point"
        elif change.pair.more and not change.equivalent:
            finding += f". About {change.pair.more_text}"
        verdict = f"{change.new.key} against its base {change.base.key}: {finding}.{spending}"
        yield " ".join([verdict, *change.caveats])
    keys = {change.new.key for change in compared}
    for agent in agents:
        # A table often extends an agent only to reuse its settings; then nothing is missing.
        if agent.spec.variant and agent.spec.extends and agent.counts and agent.key not in keys:
            step = _how_to_compare(agent, stored or StoredTrials())
            yield f"To see what {agent.key} changes, {step}."


def _how_to_compare(variant: Standing, stored: StoredTrials) -> str:
    """Return the command that shows the comparison or, if its base has no results, what to run."""
    name = variant.spec.extends
    named = standings([record for record in stored.records if record.agent.name == name])
    bases = [base for base in _bases(variant, named) if base.counts.keys() & variant.counts.keys()]
    if not bases:
        return f"run {name} on the same tasks"
    keys = ",".join([variant.key, *(base.key if named[1:] else base.spec.name for base in bases)])
    command = shlex.join(["bakeoff", "report", *stored.arguments, "--agent", keys])
    shared = sum(any(task in base.counts for base in bases) for task in variant.counts)
    tasks = count(len(variant.counts), "task")
    return f"use `{command}`: {name} already has results on {shared:,} of its {tasks}"


def _spend_sentence(spend: SpendChange | None, verb: str, noun: str = "") -> str:
    """Return a sentence such as " It costs 20% more.", or "" if the change could be chance."""
    if spend is None or spend.verdict == "unclear":
        return ""
    size = f"{percent_change(spend.base, spend.new, signed=False)} " if spend.base else ""
    return f" It {verb} {size}{'more' if spend.verdict == 'higher' else 'less'}{noun}."
