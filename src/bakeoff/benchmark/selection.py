"""Chooses the trials that a report covers, by task, by agent and by the task's version."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from bakeoff.benchmark.filters import Filters
from bakeoff.config import split_values
from bakeoff.core.candidate import digest_of
from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.hash_encodings import encode_verifier
from bakeoff.core.records import TrialRecord
from bakeoff.core.text import count, format_paths
from bakeoff.report.standings import task_of
from bakeoff.storage.globs import matches_name

_NUMBERED_VERSION = re.compile(r"v?[0-9]+([.-][0-9]+)*")
_INLINE_VERSION = re.compile(r"[0-9a-f]{8}")
_NO_VERIFIER = digest_of(encode_verifier(None))


@dataclass(frozen=True)
class FilteredTrials:
    """The trials that match some filters."""

    matching: Sequence[TrialRecord]
    """All the trials that match, including those of replaced task versions."""
    records: Sequence[TrialRecord]
    """The matching trials that count in the statistics."""
    replaced: Sequence[str]
    """Each `task@version` that matches but does not count."""
    notices: Sequence[str]
    """Sentences that say what was left out."""


def select(records: Sequence[TrialRecord], filters: Filters) -> FilteredTrials:
    """Apply the filters to records that are given oldest first.

    Raise `UsageError` if a filter matches nothing, or if together they leave nothing.
    """
    matching = _matching(records, filters)
    notices = []
    if flags := filters.flags:
        notices.append(f"This covers {len(matching):,} of {count(len(records), 'trial')}: {flags}.")
    old = set() if filters.all_versions else replaced_versions(records)
    left_out = [record for record in matching if task_of(record) in old] if old else []
    if not left_out:
        return FilteredTrials(matching, matching, [], notices)
    counted = [record for record in matching if task_of(record) not in old]
    if not counted:
        raise UsageError(
            "every trial that matches is of a task version that a newer one replaced",
            "add --all-versions",
        )
    replaced = sorted(set(map(task_of, left_out)))
    lost = {record.agent.key for record in left_out} - {record.agent.key for record in counted}
    notices.append(
        f"Left out {count(len(left_out), 'trial')} of task versions that a newer one replaced: "
        f"{format_paths(replaced)}. "
        + (f"That is every trial of {format_paths(sorted(lost))}. " if lost else "")
        + "`bakeoff report --all-versions` counts them."
    )
    return FilteredTrials(matching, counted, replaced, notices)


def replaced_versions(records: Iterable[TrialRecord]) -> set[str]:
    """Return each `task@version` that a newer version replaced. `records` are oldest first.

    The newest is the highest if all versions of the task are numbers, and else the last to appear.
    """
    firsts: defaultdict[str, dict[str, TrialRecord]] = defaultdict(dict)
    for record in records:
        firsts[record.task].setdefault(record.task_version, record)
    replaced: set[str] = set()
    for task, by_version in firsts.items():
        if len(by_version) > 1:
            versions = [version for version, first in by_version.items() if not _is_inline(first)]
            if all(map(_NUMBERED_VERSION.fullmatch, versions)):
                versions.sort(key=lambda version: [*map(int, re.findall("[0-9]+", version))])
            replaced.update(f"{task}@{version}" for version in versions[:-1])
    return replaced


def _is_inline(record: TrialRecord) -> bool:
    """Return whether the task was given with -t or -f. Unrelated such tasks can share an id."""
    has_no_verifier = record.inputs.get("verifier") == _NO_VERIFIER
    return has_no_verifier and _INLINE_VERSION.fullmatch(record.task_version) is not None


def _matching(records: Sequence[TrialRecord], filters: Filters) -> Sequence[TrialRecord]:
    if not filters.flags:
        return records
    task_names = {task_of(record): (record.task, task_of(record)) for record in records}
    agent_names = {record.agent.key: (record.agent.name, record.agent.key) for record in records}
    tasks = _chosen("task", task_names, filters.task, filters.exclude_task)
    agents = _chosen("agent", agent_names, filters.agent, filters.exclude_agent)
    if kept := [r for r in records if task_of(r) in tasks and r.agent.key in agents]:
        return kept
    raise UsageError(f"{filters.flags} leaves no trial", "drop one of the filters")


def _chosen(
    what: str, names: Mapping[str, Sequence[str]], only: Sequence[str], without: Sequence[str]
) -> Collection[str]:
    """Return the keys of `names` that a pattern in `only` matches, and none in `without`."""

    def matched(flag: str, patterns: Sequence[str]) -> set[str]:
        keys: set[str] = set()
        for pattern in split_values(patterns) or patterns:
            hits = {key for key, known in names.items() if is_named(known, pattern)}
            if not hits:
                known = {name for aliases in names.values() for name in aliases}
                raise no_match(flag, pattern, what, known)
            keys |= hits
        return keys

    included = matched(f"--{what}", only) if only else set(names)
    return included - matched(f"--exclude-{what}", without)


def no_match(flag: str, pattern: str, what: str, names: Iterable[str]) -> UsageError:
    """Return the error for a filter that matches none of these names."""
    plain = (name for name in names if "@" in pattern or "@" not in name)
    return UsageError(f'{flag} "{pattern}" matches no {what}', did_you_mean(pattern, plain))


def is_named(names: Sequence[str], pattern: str) -> bool:
    """Return whether the pattern is one of the names, or a glob that matches one."""
    return pattern in names or any(matches_name(name, [pattern]) for name in names)
