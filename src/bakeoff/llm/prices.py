"""Compute the cost of model calls.

A cost that the server reports comes first, then the user's configured price, and then the
genai-prices catalog.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from bakeoff.core.agent import VENDORS, AgentSpec
from bakeoff.core.events import Noted
from bakeoff.core.usage import CostSource, NamedPrice, Price, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_ONE_KIND_OF_TOKEN = ((1000, 0, 0, 0), (1000, 1000, 0, 0), (1000, 0, 1000, 0), (0, 0, 0, 1000))
"""Token counts of four sample calls, each of which uses one part of a price."""
_LEAST_PRICE = 0.001
"""A price in USD below this cannot be for a million tokens, so it is probably for one."""
_BEDROCK_URL = "https://bedrock-runtime.us-east-1.amazonaws.com"
"""The only form of Bedrock's address that the catalog recognises."""
_CLOUD_AFFIXES = re.compile(r"^([\w-]+\.)?(anthropic|openai)\.|-v\d:\d$")
_VERSION = re.compile(r"(?<=-)\d+([.-]\d+)*(?=-|$)")
"""The version or date in a model's name, such as 5-5 or 6.2, but not a size such as 70b."""


def price_usage(
    usage: Usage,
    spec: AgentSpec,
    model: str | None = None,
    *,
    hour_writes: int = 0,
    tier: Mapping[str, str] | None = None,
    guess: bool = False,
) -> Usage:
    """Return `usage` with its cost filled in, or unchanged if it has one or cannot be priced.

    `model` is the model that the request named, if that may differ from the agent's own.
    `hour_writes` counts the cache-write tokens that are kept for an hour, which cost more.
    `tier` names a service tier as the catalog does, such as `{"speed": "fast"}`.
    With `guess`, a model that the catalog lacks is estimated at the price of its nearest version.
    """
    prompt, completion = usage.prompt_tokens, usage.completion_tokens
    if usage.cost_source is not CostSource.UNKNOWN or prompt is None or completion is None:
        return usage
    read = min(usage.cached_tokens or 0, prompt)
    written = min(usage.cache_write_tokens or 0, prompt - read)
    if table := _find_table(spec, model):
        cost = _compute_cost(table.price, prompt, read, written, completion)
        discount = 0.0
        if table.cap_price:
            trusted = _with_cap_price(spec, model, table)
            counted = price_usage(usage, trusted, hour_writes=hour_writes, tier=tier, guess=True)
            discount = max(counted.priced_usd - cost, 0.0)
        return replace(
            usage, priced_usd=cost, cost_source=CostSource.CONFIGURED, discount_usd=discount
        )
    listing, source = _find_listing(spec, model), CostSource.CATALOG
    if not listing and guess and (nearest := nearest_listed(spec, model)):
        listing, source = _find_listing(spec, nearest), CostSource.ESTIMATED
    if not listing:
        return usage
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=prompt,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=min(hour_writes, written) or None,
        output_tokens=completion,
    )
    provider, listed = listing
    try:
        total = listed.calc_price(tokens, provider, price_context=tier).total_price
    except ValueError:  # the model is priced by a unit other than these tokens
        return usage
    return replace(usage, priced_usd=float(total), cost_source=source)


def has_price(spec: AgentSpec, model: str | None = None) -> bool:
    """Return whether a model, by default the agent's own, has a `[prices]` table or is listed."""
    return bool(_find_table(spec, model) or _find_listing(spec, model))


def nearest_listed(spec: AgentSpec, model: str | None = None) -> str | None:
    """Return the latest model in the catalog whose name differs from this one's only in version."""
    name, endpoint = model or spec.requested_model, spec.endpoint
    if not name or (endpoint and endpoint.provider == "ollama"):
        return None
    if endpoint and endpoint.cloud:
        return _latest_version(_CLOUD_AFFIXES.sub("", name), "")
    return _latest_version(name, endpoint.base_url if endpoint else "")


def expected_model(spec: AgentSpec) -> str | None:
    """Return the model that an agent will call, or None if only its first request can tell.

    A vendor's CLI chooses its default, and expands an alias such as `opus`, by itself.
    """
    name = spec.requested_model
    is_alias = spec.kind in VENDORS and not re.search(r"\d", name or "")
    return None if is_alias else name and name.removesuffix("[1m]")


def missing_price_warning(spec: AgentSpec, model: str | None = None) -> str | None:
    """Return the warning that a cap cannot count a model exactly, or None if it has a price."""
    if not (name := model or expected_model(spec)) or has_price(spec, name):
        return None
    effect = "hold only if its cost is reported"
    if nearest := nearest_listed(spec, name):
        effect = f"count it at the price of {nearest}"
    return (
        f"{name} has no known price, so --budget and --max-cost {effect}; "
        f'set input, cached_input and output (USD per million tokens) under [prices."{name}"]'
    )


def per_token_warning(name: str, price: Price | None) -> str | None:
    """Return a warning if a `[prices]` table seems to give the price of one token, or else None."""
    if not (price and 0 < max(price.input, price.output) < _LEAST_PRICE):
        return None
    return (
        f'[prices."{name}"] looks like a price per token, but prices are per million tokens; '
        f"if so, write `input = {price.input * 1e6:g}` and `output = {price.output * 1e6:g}`"
    )


def is_discounted(spec: AgentSpec, model: str | None = None) -> bool:
    """Return whether any part of a model's configured price is below its `cap_price`."""
    calls = (
        Usage(prompt, read, written, completion, cost_source=CostSource.UNKNOWN)
        for prompt, read, written, completion in _ONE_KIND_OF_TOKEN
    )
    return any(price_usage(call, spec, model).discount_usd > 1e-12 for call in calls)


def unknown_cost_warning(model: str | None) -> Noted:
    """Return the warning for a trial that has a cost limit but calls a model with no price."""
    return Noted("warning", f"the cost of a call to {model} is unknown, so --max-cost misses it")


def _find_table(spec: AgentSpec, model: str | None) -> NamedPrice | None:
    """Return the configured price of a model. A name with its provider's prefix comes first."""
    if spec.price and model in (None, spec.model, spec.requested_model):
        return NamedPrice(spec.model or "", spec.price, spec.cap_price)
    names = (f"{spec.endpoint and spec.endpoint.provider}/{model}", model)
    return next((table for name in names for table in spec.prices if table.name == name), None)


def _with_cap_price(spec: AgentSpec, model: str | None, table: NamedPrice) -> AgentSpec:
    """Return an agent that calls `model` at the table's `cap_price`, which is what caps count."""
    price = table.cap_price if isinstance(table.cap_price, Price) else None
    name = model or spec.requested_model
    endpoint = spec.endpoint and replace(spec.endpoint, model=name)
    return replace(spec, model=name, endpoint=endpoint, price=price, cap_price=None, prices=())


def context_window(spec: AgentSpec) -> int | None:
    """Return the context size of the agent's model in tokens, if the catalog has it."""
    listing = _find_listing(spec)
    return listing[1].context_window if listing else None


def _compute_cost(price: Price, prompt: int, read: int, written: int, completion: int) -> float:
    """Return the cost in USD. `prompt` includes the tokens `read` from and `written` to a cache."""
    per_million = (
        (prompt - read - written) * price.input
        + read * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + completion * price.output
    )
    return per_million / 1e6


def _find_listing(spec: AgentSpec, model: str | None = None) -> "tuple[Provider, ModelInfo] | None":
    """Return the catalog's entry for a model, by default the agent's own, or None."""
    name, endpoint = model or spec.requested_model, spec.endpoint
    # Ollama runs on the user's machine, so the catalog's price for the hosted model is wrong.
    if not name or (endpoint and endpoint.provider == "ollama"):
        return None
    if not (endpoint and endpoint.cloud):
        return _look_up(name, endpoint.base_url if endpoint else "")
    # The catalog lists a model at its maker some time before it does at the clouds.
    at_maker = _look_up(_CLOUD_AFFIXES.sub("", name), "")
    if endpoint.cloud != "bedrock":
        return _look_up(name, endpoint.base_url) or at_maker
    return _look_up_on_bedrock(name, endpoint.model_prefix) or at_maker


@cache
def _look_up_on_bedrock(name: str, prefix: str) -> "tuple[Provider, ModelInfo] | None":
    """Find a model by Bedrock's id, or by the maker's name in the inference profile `prefix`.

    Regional profiles cost more than global ones, and most ids have a date that the name lacks.
    """
    from genai_prices.data_snapshot import get_snapshot

    if _CLOUD_AFFIXES.match(name):
        return _look_up(name, _BEDROCK_URL)
    with_date = re.compile(rf"\b{re.escape(name)}-\d{{8}}-v\d:\d")
    listed = get_snapshot().find_provider(None, None, _BEDROCK_URL).models
    dated = next((match[0] for model in listed if (match := with_date.search(model.id))), name)
    return _look_up(prefix + dated, _BEDROCK_URL) or _look_up(name, _BEDROCK_URL)


@cache
def _latest_version(name: str, base_url: str) -> str | None:
    """Return the newest model of the same family that the catalog lists for `base_url`."""
    from genai_prices.data_snapshot import get_snapshot

    if not _VERSION.search(bare := name.rpartition("/")[2]):
        return None
    family = _VERSION.sub("#", bare)
    versions = {
        listed.id
        for provider in get_snapshot().providers
        for listed in provider.models
        if _VERSION.sub("#", listed.id.rpartition("/")[2]) == family
    }
    return max(
        (other for other in sorted(versions) if _look_up(other, base_url)),
        key=lambda other: ([int(part) for part in re.findall(r"\b\d\d?\b", other)], -len(other)),
        default=None,
    )


@cache
def _look_up(name: str, base_url: str) -> "tuple[Provider, ModelInfo] | None":
    """Find a model in the catalog, under the provider that serves `base_url`.

    An unknown URL, such as a proxy's, is assumed to charge the same as the model's maker.
    """
    from genai_prices.data_snapshot import get_snapshot

    catalog = get_snapshot()
    try:
        provider = catalog.find_provider(None, None, base_url)
    except LookupError:
        provider, name = None, name.rpartition("/")[2]
    try:
        return catalog.find_provider_model(name, provider, None, None)
    except LookupError:
        return None
