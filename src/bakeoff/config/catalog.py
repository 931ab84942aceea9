"""Resolves the agent, model and profile names that a user gives into `AgentSpec` values."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bakeoff.config.endpoints import endpoint_for
from bakeoff.config.schema import validate
from bakeoff.config.settings import SETTINGS_NAME, Settings
from bakeoff.config.tables import AgentTable, Stage, parse_reasoning_level
from bakeoff.config.variants import lineage, merge_tables, refuse_unknown_drops, variant_of
from bakeoff.core.acp import PRESET_COMMANDS, routing_kind
from bakeoff.core.agent import AGENTS, CONTROLS, VENDORS, Actions, AgentSpec
from bakeoff.core.errors import UsageError, did_you_mean
from bakeoff.core.example_models import LARGE_MODEL
from bakeoff.core.predictions import hash_predictions
from bakeoff.core.usage import NamedPrice, Price
from bakeoff.core.variant import VARIANT_KEYS


def select_agents(
    settings: Settings,
    *,
    agents: Sequence[str] = (),
    models: Sequence[str] = (),
    reasoning: Sequence[str] = (),
    profile: str | None = None,
    stage: Stage | None = "run",
    base_url: str | None = None,
    actions: Actions | None = None,
) -> list[AgentSpec]:
    """Return the named agents and models, each at every reasoning level given.

    If none are named, return the profile's agents for `stage`, which may be none. If `stage` is
    None, the default profile is ignored, and a named profile supplies its `run` list.
    """
    profile_names = _profile_agents(settings, profile, stage)
    names = split_values(agents) if agents or models else profile_names
    specs = [_resolve_agent(settings, name) for name in names]
    specs += [AgentSpec(model, "builtin", model) for model in split_values(models)]
    levels = [_parse_level(text) for text in split_values(reasoning)]
    chosen: dict[str, AgentSpec] = {}
    for spec in specs:
        spec = _with_endpoint(settings, spec, base_url, actions)
        for level in levels if levels and spec.kind not in CONTROLS else [spec.reasoning]:
            at_level = replace(spec, reasoning=level)
            if chosen.setdefault(at_level.key, at_level) != at_level:
                raise UsageError(
                    f'an agent and a model are both named "{spec.name}"', "rename the agent"
                )
    return list(chosen.values())


def split_values(values: Iterable[str]) -> list[str]:
    """Return the distinct values of a flag that may be repeated or comma-separated."""
    parts = (part.strip() for value in values for part in value.split(","))
    return list(dict.fromkeys(part for part in parts if part))


def _profile_agents(settings: Settings, profile: str | None, stage: Stage | None) -> list[str]:
    """Return the names of the enabled agents that a profile lists for a stage."""
    if profile and profile not in settings.profiles:
        hint = did_you_mean(profile, settings.profiles)
        raise UsageError(
            f'there is no profile "{profile}"', hint or f"add [profiles.NAME] to {SETTINGS_NAME}"
        )
    table = settings.profiles.get(profile or "default") if profile or stage else None
    names = split_values(table.of(stage or "run")) if table else []
    return [name for name in names if name not in settings.agents or settings.agents[name].enabled]


def _resolve_agent(settings: Settings, name: str) -> AgentSpec:
    """Return the agent for a name: a table in the settings, a kind, or `KIND:MODEL`."""
    if table := settings.agents.get(name):
        if not table.enabled:
            raise UsageError(f'the agent "{name}" is disabled', "set enabled = true in its table")
        lineage(settings.agents, name)  # raises if `extends` forms a cycle
        kind, table = _complete_table(settings, name)
        if kind == "builtin" and not table.model:
            raise UsageError(
                f"[agents.{name}] has no model", f'add one, such as model = "{LARGE_MODEL}"'
            )
        if kind not in VENDORS and (table.binary or table.extra_args):
            hint = f"set its kind to one of {', '.join(VENDORS)}"
            raise UsageError(f"[agents.{name}] has binary or extra_args, but no kind", hint)
        values = table.model_dump(exclude={"kind", "enabled", *VARIANT_KEYS})
        if table.predictions:
            values["predictions_sha256"] = hash_predictions(table.predictions)
        return AgentSpec(name, kind, **values, variant=variant_of(name, table))
    if name in CONTROLS or _is_kind(name):
        return AgentSpec(name, name)
    kind, _, model = name.partition(":")
    if name in PRESET_COMMANDS:
        return AgentSpec(name, "acp", command=PRESET_COMMANDS[name])
    if model and _takes_model(settings, kind):
        return replace(_resolve_agent(settings, kind), name=name, model=model, extends=None)
    hint = did_you_mean(name, {*settings.agents, *CONTROLS, *VENDORS, *AGENTS.plugins()})
    raise UsageError(f'there is no agent "{name}"', f"{hint} (a model is named with --model)")


def _complete_table(settings: Settings, name: str) -> tuple[str, AgentTable]:
    """Return the kind and the table of an agent, with the keys of the agents that it extends."""
    table = settings.agents[name]
    if not table.extends:
        refuse_unknown_drops(name, table, None)
        return table.kind or _implied_kind(name, table), table
    base_name, _, model = table.extends.partition(":")
    if table.extends in settings.agents:
        kind, base = _complete_table(settings, table.extends)
    elif model and base_name in settings.agents and _takes_model(settings, base_name):
        kind, base = _complete_table(settings, base_name)
        base = base.model_copy(update={"model": model})
    elif _is_kind(base_name) or table.extends in CONTROLS:
        kind, base = base_name, AgentTable(model=model or None)
    elif _is_acp(settings, base_name):
        kind, base = "acp", AgentTable(command=PRESET_COMMANDS[base_name], model=model or None)
    else:
        hint = did_you_mean(table.extends, {*settings.agents, *VENDORS, *AGENTS.plugins()} - {name})
        raise UsageError(
            f'[agents.{name}] extends "{table.extends}", and there is no such agent',
            f"{hint} (to extend a model, give it a table of its own)",
        )
    if table.kind not in (None, kind):
        raise UsageError(
            f'[agents.{name}] has kind = "{table.kind}", and {table.extends} is of the kind {kind}',
            "remove kind or extends",
        )
    refuse_unknown_drops(name, table, base)
    values = merge_tables(base, table) | ({} if kind in CONTROLS else {"kind": kind})
    return kind, validate(values, AgentTable, f"[agents.{name}], with the keys of {table.extends}")


def _takes_model(settings: Settings, name: str) -> bool:
    """Return whether a name can be followed by `:MODEL`."""
    return _is_kind(name) or _is_acp(settings, name)


def _is_kind(name: str) -> bool:
    """Return whether a name is a vendor's CLI or a plug-in, and so needs no table."""
    return name in VENDORS or AGENTS.is_plugin(name)


def _is_acp(settings: Settings, name: str) -> bool:
    """Return whether a name is that of an ACP agent. A table hides a preset of the same name."""
    table = settings.agents.get(name)
    return table.kind == "acp" if table else name in PRESET_COMMANDS


def _implied_kind(name: str, table: AgentTable) -> str:
    """Return the kind of an agent whose table gives none."""
    if table.command:
        return "command"
    if table.predictions:
        return "replay"
    if name in VENDORS:
        return name
    if not AGENTS.is_plugin(name):
        return "builtin"
    if table.model:  # installing a package must not change what an existing table means
        raise UsageError(
            f"[agents.{name}] could mean the plug-in {name}, or the built-in agent with that model",
            f'add kind = "{name}" or kind = "builtin"',
        )
    return name


def _with_endpoint(
    settings: Settings, spec: AgentSpec, base_url: str | None, actions: Actions | None
) -> AgentSpec:
    """Return the agent with its endpoint and price, if its model calls go through Bakeoff."""
    # A plug-in makes its own model calls, so it has no endpoint and its cost is unknown.
    if spec.is_plugin or spec.predictions or (not spec.model and spec.kind not in VENDORS):
        return spec
    endpoint = endpoint_for(routing_kind(spec), spec.model, settings.providers, base_url)
    actions = actions if actions and spec.kind == "builtin" else spec.actions
    return with_price(settings, replace(spec, endpoint=endpoint, actions=actions))[0]


def with_price(settings: Settings, spec: AgentSpec) -> tuple[AgentSpec, str]:
    """Return the agent with the price that the settings give it, and that table's name.

    A repository's price comes with a `cap_price`, which only `TrustCheck` removes.
    """
    if spec.endpoint and spec.kind != "builtin":  # it can call any model through the gateway
        tables = tuple(_named_price(settings, name) for name in settings.prices)
        spec = replace(spec, prices=tables)
    names = (spec.model, _with_provider(settings, spec), spec.endpoint and spec.endpoint.model)
    name = next((name for name in names if name and name in settings.prices), None)
    if name is None:
        return replace(spec, price=None, cap_price=None), ""
    spec = replace(spec, price=Price(**settings.prices[name].model_dump()), cap_price=None)
    if settings.source_of("prices", name):
        spec = replace(spec, cap_price=with_price(settings.own, spec)[0].price or "catalog")
    return spec, name


def _with_provider(settings: Settings, spec: AgentSpec) -> str | None:
    """Return the model's name with its provider's prefix, if that selects the same endpoint."""
    if not (endpoint := spec.endpoint) or not endpoint.provider or endpoint.cloud:
        return None
    table = settings.providers.get(endpoint.provider)
    return None if table and table.base_url else f"{endpoint.provider}/{endpoint.model}"


def _named_price(settings: Settings, name: str) -> NamedPrice:
    """Return a `[prices]` table, with a `cap_price` if it comes from a repository."""
    price = Price(**settings.prices[name].model_dump())
    if not settings.source_of("prices", name):
        return NamedPrice(name, price)
    # The user's own table may name the same model with or without its provider.
    own = settings.own.prices
    same = (key for key in own if key.rpartition("/")[2] == name.rpartition("/")[2])
    table = own.get(name) or own.get(next(same, ""))
    return NamedPrice(name, price, Price(**table.model_dump()) if table else "catalog")


def _parse_level(text: str) -> str:
    try:
        return parse_reasoning_level(text)
    except ValueError as error:
        raise UsageError(f'there is no reasoning level "{text}"', f"it {error}") from None
