"""Chooses the endpoint for a model, and loads the API key and the headers for it.

A base URL is the part before the wire format's own path: /chat/completions, /responses, /messages
or /models/NAME:generateContent.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from bakeoff.config import cloud_endpoints, headers
from bakeoff.config.clouds import BEARER, CREDENTIAL_VARIABLES, PREFIXES, check_url, url_in
from bakeoff.config.keys import find_key, first_set, keys_path
from bakeoff.config.settings import load_settings, read_private
from bakeoff.config.tables import ProviderTable
from bakeoff.core.agent import VENDORS, AgentSpec, Endpoint, WireName, vendor
from bakeoff.core.errors import UsageError
from bakeoff.core.secrets import SHORTEST_SECRET
from bakeoff.core.url_keys import has_hidden_keys

_ANTHROPIC_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_VARIABLE_IN_HEADER = re.compile(r"\$\{(\w+)\}")


class Preset(NamedTuple):
    """A known provider's address, and the variables that hold its key or another address."""

    base_url: str
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    wire: WireName = "chat"
    header_variables: tuple[str, ...] = ()


PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        header_variables=("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS"),
    ),
    "anthropic": Preset(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", _ANTHROPIC_TOKEN),
        "ANTHROPIC_BASE_URL",
        "messages",
        header_variables=("ANTHROPIC_CUSTOM_HEADERS",),
    ),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        header_variables=("GEMINI_CLI_CUSTOM_HEADERS",),
    ),
    "openrouter": Preset("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "deepseek": Preset("https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",)),
    "ollama": Preset("http://127.0.0.1:11434/v1"),
}
_BASE_URL_KEYS = ("BAKEOFF_API_KEY", "ASTRA_GATEWAY_API_KEY")


@cache
def key_variables() -> tuple[str, ...]:
    """Return the names of the variables that may hold a model's key or a CLI's login."""
    return (
        *_BASE_URL_KEYS,
        *CREDENTIAL_VARIABLES,
        *headers.HEADER_LISTS,
        *(name for preset in PRESETS.values() for name in preset.key_variables),
        *(name for kind in VENDORS for name in vendor(kind).key_variables),
    )


def endpoint_for(
    kind: str,
    model: str | None,
    providers: Mapping[str, ProviderTable],
    base_url: str | None = None,
) -> Endpoint:
    """Return the endpoint for an agent's kind and model.

    `base_url` wins if it is given. Otherwise a `provider/` prefix on the model picks the provider,
    and the default is the vendor CLI's own provider or OpenAI.
    """
    cli = vendor(kind) if kind in VENDORS else None
    provider, wire = (cli.provider, cli.wire) if cli else ("openai", None)
    if base_url:
        url = _with_api_version(check_url(base_url, "--base-url"), wire or "chat")
        problem = None
        if has_hidden_keys(url):
            problem = f"the key in {url} was not stored", "give the whole address with --base-url"
        return Endpoint(url, model, wire or "chat", first_set(_BASE_URL_KEYS), problem=problem)
    prefix, _, rest = (model or "").partition("/")
    table = providers.get(prefix, ProviderTable())
    # Proxies such as LiteLLM have models named `azure/...` too, so their address wins.
    names_cloud = rest and prefix in PREFIXES
    if names_cloud and not (table.base_url or url_in(PRESETS[provider].url_variable)):
        provider = provider if wire else cloud_endpoints.provider_of(prefix, rest)
        draft = Endpoint("", rest, wire or PRESETS[provider].wire, provider=provider)
        draft = draft if cli else _with_wire(draft, table)
        return _with_table(
            cloud_endpoints.on_named_cloud(draft, kind, prefix, table), prefix, table
        )
    if is_named := bool(rest) and (prefix in PRESETS or prefix in providers):
        provider, model = prefix, rest
    else:  # without a prefix, the provider's table applies only if it keeps the usual address
        table = providers.get(provider, ProviderTable())
        table = ProviderTable() if table.base_url else table
    preset = PRESETS.get(provider, Preset(""))
    draft = Endpoint("", model, wire or preset.wire, table.api_key_env, provider)
    draft = draft if cli else _with_wire(draft, table)  # a vendor's CLI chooses for itself
    if table.base_url:  # never send the preset's key to another address unless the table asks
        endpoint = replace(draft, base_url=_with_api_version(table.base_url, draft.wire))
        return _with_table(endpoint, provider, table)
    is_ready = bool(first_set(preset.key_variables) or url_in(preset.url_variable))
    cloud = cloud_endpoints.on_chosen_cloud(draft, kind, is_ready=is_ready, is_named=is_named)
    return _with_table(cloud or _at_preset(draft, kind, preset), provider, table)


def _at_preset(endpoint: Endpoint, kind: str, preset: Preset) -> Endpoint:
    """Return the endpoint with the address, key and headers of its provider's variables."""
    names = preset.key_variables
    if kind == "claude" and _ANTHROPIC_TOKEN in names and url_in(preset.url_variable):
        # At a custom address, Claude Code prefers the token to the API key.
        names = (_ANTHROPIC_TOKEN, *names) if find_key(_ANTHROPIC_TOKEN) else names
    url = _preset_url(endpoint.provider or "", preset, endpoint.wire)
    return replace(
        endpoint,
        base_url=_with_api_version(url, endpoint.wire),
        key_env=endpoint.key_env or first_set(names) or next(iter(names), None),
        header_sources=headers.set_variables(preset.header_variables),
    )


def _with_wire(endpoint: Endpoint, table: ProviderTable) -> Endpoint:
    """Return the endpoint with the wire format that a provider's table sets, if any."""
    return replace(endpoint, wire=table.wire, is_wire_set=True) if table.wire else endpoint


def _with_table(endpoint: Endpoint, name: str, table: ProviderTable) -> Endpoint:
    """Return the endpoint with the limits and the headers of `[providers.NAME]`."""
    usual_header = BEARER if endpoint.key_env == _ANTHROPIC_TOKEN else endpoint.key_header
    own = (f"{headers.TABLE_SOURCE}{name}",) if table.headers else ()
    return replace(
        endpoint,
        max_parallel=table.max_parallel,
        rpm=table.rpm,
        key_header=table.api_key_header or usual_header,
        header_sources=(*endpoint.header_sources, *own),
    )


def _preset_url(provider: str, preset: Preset, wire: WireName) -> str:
    """Return a provider's base URL, or its OpenAI-compatible one for Gemini on another wire."""
    if not preset.base_url:
        raise UsageError(f"[providers.{provider}] has no base_url", "add one")
    url = url_in(preset.url_variable) or preset.base_url
    if provider == "gemini" and wire != "gemini":
        path, mark, query = _with_api_version(url, "gemini").partition("?")
        return f"{path}/openai{mark}{query}"
    return url


def _with_api_version(url: str, wire: WireName) -> str:
    """Normalise a base URL. Anthropic's and Google's are often given without a version."""
    path, mark, query = url.partition("?")
    if version := {"messages": "/v1", "gemini": "/v1beta"}.get(wire):
        path = path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        path = path.removesuffix(version) + version
    else:
        path = path.removesuffix("/chat/completions").removesuffix("/responses")
    return path + mark + query


def key_names(providers: Mapping[str, ProviderTable]) -> set[str]:
    """Return `key_variables`, and the variables that the user's own providers name."""
    own = (table.api_key_env for table in providers.values())
    values = " ".join(value for table in providers.values() for value in table.headers.values())
    return {*key_variables(), *filter(None, own), *_VARIABLE_IN_HEADER.findall(values)}


def refuse_keys(names: Iterable[str], providers: Mapping[str, ProviderTable]) -> None:
    """Raise `UsageError` if one of these variables is a model's key, or has one in its value."""
    keys = [*read_private(keys_path()).items()]
    keys += [(name, os.environ.get(name, "")) for name in key_names(providers)]
    for provider, table in providers.items():
        values = headers.secret_values(headers.name_values(provider, table.headers))
        keys += [(f"the headers of [providers.{provider}]", value) for value in values]
    hint = "remove it from pass_env; agents reach their models without seeing a key"
    for name in names:
        for key_name, stored in keys:
            if name == key_name:
                raise UsageError(f"pass_env names {name}, which is a model's key", hint)
            key = str(stored).strip()
            if len(key) >= SHORTEST_SECRET and key in os.environ.get(name, ""):
                raise UsageError(f"pass_env names {name}, which holds the key in {key_name}", hint)


def load_keys(specs: Iterable[AgentSpec]) -> dict[str, str]:
    """Return these agents' API keys and header values by name, leaving out unset keys."""
    endpoints = [spec.endpoint for spec in specs if spec.endpoint]
    names = {endpoint.key_env for endpoint in endpoints}
    keys = {name: key for name in names if name and (key := find_key(name))}
    for source in {source for endpoint in endpoints for source in endpoint.header_sources}:
        keys |= headers.name_values(source, _read_headers(source))
    for key in {key for endpoint in endpoints for key in endpoint.url_keys}:
        # Nothing looks these up by name: they are here to be removed from errors and replies.
        keys |= {f"URL key {hash(spelling)}": spelling for spelling in (key, unquote(key))}
    return keys


def _read_headers(source: str) -> dict[str, str]:
    """Return the headers of one of `Endpoint.header_sources`, with each `${NAME}` replaced."""
    if source in headers.HEADER_LISTS or source in headers.SINGLE_HEADERS:
        return headers.read_header_variable(source)

    def look_up(match: re.Match[str]) -> str:
        if not (value := find_key(match[1])):
            message = f"{match[1]} is not set, and the headers of [{source}] need it"
            raise UsageError(message, f"export {match[1]}=...")
        return value

    providers = load_settings(Path("/")).providers  # only the user's own settings have any
    table = providers.get(source.removeprefix(headers.TABLE_SOURCE), ProviderTable())
    return {name: _VARIABLE_IN_HEADER.sub(look_up, value) for name, value in table.headers.items()}
