"""Name the settings in which trials of one agent differ."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from bakeoff.core.agent import AgentSpec
from bakeoff.core.variant import Variant, server_label, skill_label

_PERSONAL = "the personal setup"


def changed_settings(specs: Collection[AgentSpec]) -> Iterator[str]:
    """Yield a phrase such as "different models" for each setting in which the agents differ."""
    for name, values in (
        ("kinds", {spec.kind for spec in specs}),
        ("models", {spec.model or "the default" for spec in specs}),
    ):
        if len(values) > 1:
            yield f"different {name} ({', '.join(sorted(values))})"
    variants = [spec.variant or Variant() for spec in specs]
    for name, texts in (
        ("commands", [spec.command for spec in specs]),
        ("arguments", [spec.extra_args for spec in specs]),
        ("predictions", [spec.predictions_sha256 for spec in specs]),
        ("prompts", [variant.prompt for variant in variants]),
    ):
        if len(set(texts)) > 1:
            yield f"different {name}"
    additions = [_additions(variant) for variant in variants]
    for name in sorted({name for added in additions for name in added}):
        if any(name not in added for added in additions):
            yield f"{name} in only some trials"
        elif len({added[name] for added in additions}) > 1:
            yield f"different settings for {name}"
    yield from _changed_contents(variants)


def _additions(variant: Variant) -> Mapping[str, object]:
    """Return what a variant adds or removes, by name, with any value that it has."""
    return {
        **dict.fromkeys(_copied(variant)),
        **{f"{path} removed": None for path in variant.removed},
        **{f"the variable {name}": value for name, value in variant.env},
        **{server_label(server.name): server for server in variant.mcp_servers},
    }


def _copied(variant: Variant) -> tuple[str, ...]:
    """Return the names of what `variant.contents` holds."""
    return (*variant.files, *map(skill_label, variant.skills), *[_PERSONAL] * variant.personal)


def _changed_contents(variants: Sequence[Variant]) -> Iterator[str]:
    """Yield what was edited. The ledger has one hash for all of it, so it cannot say which part."""
    hashes = defaultdict(set)
    for variant in variants:
        hashes[_copied(variant)].add(variant.contents)
    for names, digests in sorted(hashes.items()):
        if len(digests) > 1:
            some = "at least one of " if len(names) > 1 else ""
            yield f"different contents of {some}{', '.join(names)}"
