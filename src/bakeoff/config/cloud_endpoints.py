"""Decides whether a model is on a cloud, and builds its endpoint there.

A set-up that Bakeoff cannot serve gets an endpoint with a `problem`, which stops the agent before
its first call. It is not raised here, because `bakeoff claude` and the like start a CLI that needs
no endpoint.
"""

import os
from dataclasses import replace

from bakeoff.config.clouds import BEARER, PREFIXES, SERVICES, SWITCHES, CloudApi, is_on
from bakeoff.config.headers import set_variables
from bakeoff.config.keys import find_key, first_set
from bakeoff.config.tables import ProviderTable
from bakeoff.core.agent import Endpoint
from bakeoff.core.errors import UsageError

_OWN_CLI = {"anthropic": "claude", "gemini": "gemini"}
"""The CLI that obeys each provider's `SWITCHES`."""
_NATIVE_GEMINI_KINDS = ("gemini", "opencode")
_ANTHROPIC_LOGINS = ("ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_PROFILE")
_OWN_TABLE_HINT = "give its address and key in a [providers.NAME] table"


def provider_of(prefix: str, model: str) -> str:
    """Return the provider whose API a cloud uses for this model."""
    return "anthropic" if "claude" in model.lower() else next(iter(SERVICES[PREFIXES[prefix]]))


def on_named_cloud(endpoint: Endpoint, kind: str, prefix: str, table: ProviderTable) -> Endpoint:
    """Return the endpoint of a model with a prefix such as `azure/`."""
    if not (service := SERVICES[PREFIXES[prefix]].get(endpoint.provider or "")):
        message = f"Bakeoff cannot connect {kind} to {prefix}"
        return replace(endpoint, problem=(message, f"use another agent, or {_OWN_TABLE_HINT}"))
    return _on_service(
        replace(endpoint, key_env=table.api_key_env), kind, service, f"the prefix {prefix}/"
    )


def on_chosen_cloud(
    endpoint: Endpoint, kind: str, *, is_ready: bool, is_named: bool
) -> Endpoint | None:
    """Return the endpoint on the cloud that the environment chooses, or None if it chooses none.

    `is_ready` says that the provider's own key or address is set, and `is_named` that the model has
    the provider's prefix. The provider's own key wins over a cloud's switch, except for a CLI that
    obeys the switch and a model without the prefix.
    """
    provider = endpoint.provider or ""
    if endpoint.key_env:  # the provider's table names a key for its usual address
        return None
    switches = SWITCHES.get(provider, {})
    if switch := next(filter(is_on, switches), None):
        # Vertex shares GOOGLE_API_KEY with the Gemini API, so that key alone does not choose.
        has_own_key = is_ready and (provider != "gemini" or bool(find_key("GEMINI_API_KEY")))
        if has_own_key and (is_named or kind != _OWN_CLI[provider]):
            return None
        if not (service := switches[switch]):
            message = f"{switch} is set, and Bakeoff cannot log in that way"
            return replace(endpoint, problem=(message, f"{_OWN_TABLE_HINT}, or unset {switch}"))
        if kind == "claude" and not endpoint.model:  # a cloud may lack the CLI's default model
            endpoint = replace(
                endpoint, model=os.environ.get("ANTHROPIC_MODEL", "").strip() or None
            )
        return _on_service(endpoint, kind, service, switch)
    if provider == "openai" and (cause := _find_azure_variable(is_ready)):
        return _on_service(endpoint, kind, SERVICES["azure"]["openai"], cause)
    if provider == "anthropic" and not is_ready and (logins := set_variables(_ANTHROPIC_LOGINS)):
        message = f"{logins[0]} is set, and Bakeoff cannot log in that way"
        hint = f"set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, or unset {logins[0]}"
        return replace(endpoint, problem=(message, hint))
    return None


def _find_azure_variable(has_openai: bool) -> str | None:
    """Return the variable that moves OpenAI's models to Azure, if one does."""
    if api_type := os.environ.get("OPENAI_API_TYPE", "").strip().lower():
        is_azure = api_type.startswith("azure") and not set_variables(("OPENAI_BASE_URL",))
        return "OPENAI_API_TYPE" if is_azure else None
    names = set_variables(("AZURE_OPENAI_ENDPOINT", *SERVICES["azure"]["openai"].credentials))
    return names[0] if names and not has_openai else None


def _on_service(endpoint: Endpoint, kind: str, service: CloudApi, cause: str) -> Endpoint:
    """Return the endpoint on a service. `cause` is the variable or the prefix that chose it."""
    if endpoint.provider == "gemini" and kind in _NATIVE_GEMINI_KINDS:
        endpoint = replace(endpoint, wire="gemini")
    credentials = dict(service.credentials)
    if is_behind_gateway := is_on(service.skip_auth_variable):
        credentials["ANTHROPIC_AUTH_TOKEN"] = BEARER
    key_env = endpoint.key_env or first_set(credentials)
    key_header = credentials.get(key_env or "", list(service.credentials.values())[-1])
    subject = f"{cause} selects {service.title}, but"
    try:
        if not (key_env or is_behind_gateway):
            raise UsageError(f"Bakeoff cannot use {service.unsupported}", service.remedy)
        address = service.address(endpoint.wire, key_header == BEARER)
    except UsageError as error:
        return replace(endpoint, problem=(f"{subject} {error.message}", error.hint))
    return replace(
        endpoint,
        base_url=address.url,
        key_env=key_env,
        key_header=address.key_header or key_header,
        header_sources=set_variables(service.header_variables),
        cloud=service.cloud,
        model_prefix=address.model_prefix,
    )
