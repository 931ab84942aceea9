"""Finds a model's address and credential on Azure, Bedrock or Vertex.

The variables are those of the vendors' SDKs and CLIs. Only a key or a ready-made token is used:
Bakeoff signs no requests and runs no cloud's login.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from bakeoff.config.tables import http_url
from bakeoff.core.agent import Cloud, WireName
from bakeoff.core.errors import UsageError

BEARER = "authorization"
_GOOGLE_TOKENS = {"CLOUDSDK_AUTH_ACCESS_TOKEN": BEARER, "GOOGLE_CLOUD_ACCESS_TOKEN": BEARER}
_GOOGLE_TOKEN_HINT = "export CLOUDSDK_AUTH_ACCESS_TOKEN=$(gcloud auth print-access-token)"
_BEDROCK_HINT = "create a Bedrock API key, and export it as AWS_BEARER_TOKEN_BEDROCK"
_AZURE_TOKEN = "what `az account get-access-token` prints"
_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_BEDROCK_AREAS = {"us-gov-": "us-gov.", "us-": "us.", "eu-": "eu.", "ap-": "apac."}


class Address(NamedTuple):
    """A base URL, and what a model's name needs in front of it there."""

    url: str
    model_prefix: str = ""
    key_header: str = ""
    """The header for the credential, if it differs from the service's usual one."""


class CloudApi(NamedTuple):
    """One maker's API on one cloud."""

    title: str
    cloud: Cloud
    address: Callable[[WireName, bool], Address]
    """Takes the wire format and whether the credential is a token. May raise `UsageError`."""
    credentials: Mapping[str, str]
    """The variables that may hold the credential, each with the header in which it is sent."""
    unsupported: str
    """The cloud's usual way to log in, which Bakeoff cannot use."""
    remedy: str
    header_variables: tuple[str, ...] = ()
    skip_auth_variable: str = ""
    """The variable which says that a company's gateway adds the cloud's credential."""


def is_on(variable: str) -> bool:
    """Return whether an environment variable is set to a true value."""
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def url_in(variable: str) -> str:
    """Return the URL in a variable, or "" if it is not set."""
    text = os.environ.get(variable, "").strip()
    return check_url(text, variable) if text else ""


def check_url(url: str, source: str) -> str:
    """Return a normalised URL, or raise a `UsageError` that names its `source`."""
    try:
        return http_url(url)
    except ValueError as error:
        raise UsageError(f"{source} is not a usable address", f"it {error}") from None


def _name_in(*variables: str, default: str = "") -> str:
    """Return the region, project or resource in the first variable that is set."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"\w[\w.:-]*", value, re.ASCII):  # it becomes part of a URL
                raise UsageError(f"{variable} is not a plain name", "correct it")
            return value
    if not default:
        raise UsageError(f"{variables[0]} is not set", f"export {variables[0]}=...")
    return default


def _azure_openai(_wire: WireName, _is_token: bool) -> Address:
    if not (url := url_in("AZURE_OPENAI_ENDPOINT")):
        hint = "export AZURE_OPENAI_ENDPOINT=https://RESOURCE.openai.azure.com"
        raise UsageError("AZURE_OPENAI_ENDPOINT is not set", hint)
    # Azure's portal also shows the whole URL of one deployment, with an api-version.
    root = re.sub(r"(?<!/)/openai(/.*)?$", "", url.partition("?")[0].rstrip("/"))
    return Address(f"{root}/openai/v1")


def _foundry(_wire: WireName, _is_token: bool) -> Address:
    url = url_in("ANTHROPIC_FOUNDRY_BASE_URL")
    url = url or f"https://{_name_in('ANTHROPIC_FOUNDRY_RESOURCE')}.services.ai.azure.com/anthropic"
    return Address(url.removesuffix("/messages").removesuffix("/v1") + "/v1")


def _bedrock_claude(_wire: WireName, _is_token: bool) -> Address:
    url = url_in("ANTHROPIC_BEDROCK_BASE_URL")
    region = _name_in(*_REGIONS, default="unknown" if url else "")
    # Use the inference profile of the region's own area, because a global one moves data abroad.
    area = next((name for start, name in _BEDROCK_AREAS.items() if region.startswith(start)), "")
    if chosen := os.environ.get("ANTHROPIC_BEDROCK_REGION_PREFIX", "").strip(" ."):
        area = f"{chosen}."
    root = url or f"https://bedrock-runtime.{region}.amazonaws.com"
    root = root.removesuffix("/v1").removesuffix("/anthropic")
    # AWS documents x-api-key here, while a company's gateway expects what Claude Code sends.
    key_header = "x-api-key" if root.endswith(".amazonaws.com") else BEARER
    return Address(f"{root}/anthropic/v1", f"{area}anthropic.", key_header)


def _mantle_claude(_wire: WireName, _is_token: bool) -> Address:
    url = url_in("ANTHROPIC_BEDROCK_MANTLE_BASE_URL")
    url = url or f"https://bedrock-mantle.{_name_in(*_REGIONS)}.api.aws/anthropic"
    return Address(url.removesuffix("/v1") + "/v1", "anthropic.")


def _bedrock_openai(_wire: WireName, _is_token: bool) -> Address:
    url = url_in("AWS_BEDROCK_BASE_URL")
    url = url or f"https://bedrock-mantle.{_name_in(*_REGIONS)}.api.aws/openai/v1"
    return Address(url, "openai.")


def _anthropic_aws(_wire: WireName, _is_token: bool) -> Address:
    url = url_in("ANTHROPIC_AWS_BASE_URL")
    url = url or f"https://aws-external-anthropic.{_name_in(*_REGIONS)}.api.aws"
    return Address(url.removesuffix("/v1") + "/v1")


def _vertex_project(custom_url: str, project: str, location: str) -> str:
    """Return the URL under which a project's models are in one location."""
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    url = custom_url or f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com"
    return f"{url.removesuffix('/v1')}/v1/projects/{project}/locations/{location}"


def _vertex_claude(_wire: WireName, _is_token: bool) -> Address:
    project = _name_in("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    location = _name_in("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
    url = _vertex_project(url_in("ANTHROPIC_VERTEX_BASE_URL"), project, location)
    return Address(f"{url}/publishers/anthropic")


def _vertex_gemini(wire: WireName, is_token: bool) -> Address:
    custom_url = url_in("GOOGLE_VERTEX_BASE_URL")
    if not is_token:  # Google calls this express mode: the key implies the project
        if wire != "gemini":
            message = "its API keys work only with Gemini CLI and OpenCode"
            raise UsageError(message, f"use one of those, or {_GOOGLE_TOKEN_HINT}")
        root = custom_url or "https://aiplatform.googleapis.com"
        return Address(f"{root}/v1beta1/publishers/google")
    project, location = _name_in("GOOGLE_CLOUD_PROJECT"), _name_in("GOOGLE_CLOUD_LOCATION")
    url = _vertex_project(custom_url, project, location)
    if wire == "gemini":
        return Address(f"{url}/publishers/google")
    return Address(f"{url}/endpoints/openapi", "google/")


_SIGV4 = "AWS profiles and access keys (SigV4)"
_ADC = "Application Default Credentials or a service account's file"
_CLAUDE_HEADERS = ("ANTHROPIC_CUSTOM_HEADERS",)
_AZURE_OPENAI = CloudApi(
    "Azure OpenAI",
    "azure",
    _azure_openai,
    {"AZURE_OPENAI_AD_TOKEN": BEARER, "AZURE_OPENAI_API_KEY": "api-key"},
    "an Entra ID login",
    f"set AZURE_OPENAI_API_KEY, or set AZURE_OPENAI_AD_TOKEN to {_AZURE_TOKEN}",
    ("OPENAI_CUSTOM_HEADERS",),
)
_FOUNDRY = CloudApi(
    "Microsoft Foundry",
    "azure",
    _foundry,
    {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": BEARER, "ANTHROPIC_FOUNDRY_API_KEY": "x-api-key"},
    "an Entra ID login",
    f"set ANTHROPIC_FOUNDRY_API_KEY, or set ANTHROPIC_FOUNDRY_AUTH_TOKEN to {_AZURE_TOKEN}",
    _CLAUDE_HEADERS,
    "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
)
_BEDROCK_CLAUDE = CloudApi(
    "Amazon Bedrock",
    "bedrock",
    _bedrock_claude,
    {"AWS_BEARER_TOKEN_BEDROCK": BEARER},
    _SIGV4,
    _BEDROCK_HINT,
    _CLAUDE_HEADERS,
    "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
)
_MANTLE_CLAUDE = _BEDROCK_CLAUDE._replace(
    address=_mantle_claude, skip_auth_variable="CLAUDE_CODE_SKIP_MANTLE_AUTH"
)
_BEDROCK_OPENAI = _BEDROCK_CLAUDE._replace(
    address=_bedrock_openai, header_variables=("OPENAI_CUSTOM_HEADERS",), skip_auth_variable=""
)
_ANTHROPIC_AWS = CloudApi(
    "Claude Platform on AWS",
    "aws",
    _anthropic_aws,
    {"ANTHROPIC_AWS_API_KEY": "x-api-key"},
    _SIGV4,
    "set ANTHROPIC_AWS_API_KEY",
    ("ANTHROPIC_AWS_WORKSPACE_ID", *_CLAUDE_HEADERS),
    "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH",
)
_VERTEX_CLAUDE = CloudApi(
    "Vertex AI",
    "vertex",
    _vertex_claude,
    _GOOGLE_TOKENS,
    _ADC,
    _GOOGLE_TOKEN_HINT,
    _CLAUDE_HEADERS,
    "CLAUDE_CODE_SKIP_VERTEX_AUTH",
)
_VERTEX_GEMINI = CloudApi(
    "Vertex AI",
    "vertex",
    _vertex_gemini,
    {**_GOOGLE_TOKENS, "GOOGLE_API_KEY": "x-goog-api-key"},
    _ADC,
    f"set GOOGLE_API_KEY to a Vertex API key, or {_GOOGLE_TOKEN_HINT}",
    ("GEMINI_CLI_CUSTOM_HEADERS",),
)

SERVICES = {
    "azure": {"openai": _AZURE_OPENAI, "anthropic": _FOUNDRY},
    "bedrock": {"openai": _BEDROCK_OPENAI, "anthropic": _BEDROCK_CLAUDE},
    "vertex": {"gemini": _VERTEX_GEMINI, "anthropic": _VERTEX_CLAUDE},
}
"""The services by cloud, and then by provider. The first provider is the default."""
PREFIXES = {
    **{name: name for name in SERVICES},
    "amazon-bedrock": "bedrock",
    **dict.fromkeys(("google-vertex", "google-vertex-anthropic", "vertex_ai"), "vertex"),
}
"""The key of `SERVICES` for each prefix. The longer ones are OpenCode's and LiteLLM's."""
SWITCHES: Mapping[str, Mapping[str, CloudApi | None]] = {
    "anthropic": {
        "CLAUDE_CODE_USE_BEDROCK": _BEDROCK_CLAUDE,
        "CLAUDE_CODE_USE_MANTLE": _MANTLE_CLAUDE,
        "CLAUDE_CODE_USE_FOUNDRY": _FOUNDRY,
        "CLAUDE_CODE_USE_VERTEX": _VERTEX_CLAUDE,
        "CLAUDE_CODE_USE_ANTHROPIC_AWS": _ANTHROPIC_AWS,
        "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": None,
        "CLAUDE_CODE_USE_GATEWAY": None,
    },
    "gemini": {"GOOGLE_GENAI_USE_VERTEXAI": _VERTEX_GEMINI},
}
"""The variables that move a provider's models to a service, or None if it is unsupported."""
CREDENTIAL_VARIABLES = tuple(
    dict.fromkeys(
        name
        for services in (*SERVICES.values(), *SWITCHES.values())
        for service in filter(None, services.values())
        for name in service.credentials
    )
)
SETTING_VARIABLES = re.compile(
    r"(ANTHROPIC|OPENAI|AZURE_OPENAI|CLAUDE_CODE_(USE|SKIP)|GOOGLE_(CLOUD|GENAI|VERTEX))_\w+"
    r"|AWS_(REGION|DEFAULT_REGION|BEDROCK_BASE_URL)|CLOUD_ML_REGION"
)
"""Matches the names of all other variables that choose an endpoint or its headers."""
