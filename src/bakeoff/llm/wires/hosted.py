"""Find what a request asks the provider to run or fetch, in the ways that wire formats share.

Providers keep adding tools, so each format lists the ones that run in the client, and every other
one counts as the provider's.
"""

import re
from collections.abc import Iterator

from bakeoff.llm.payloads import Json, as_dict, as_dicts, as_list, as_str

_SEARCH_MODEL = re.compile(
    r"-search(-preview|-api|$)|deep-?research|:online\b|(^|/)(sonar|compound)\b", re.I
)
"""Models that search the web without being given a tool."""
_OPTIONS = ("web_search_options", "search_parameters", "enable_search", "mcp_servers", "container")
"""Request fields that turn on a provider's tool. Proxies accept them in any wire format."""
_OFFLINE_PLUGINS = ("response-healing", "context-compression")
"""OpenRouter's plug-ins that reach nothing outside the request."""


def find_hosted_options(request: Json, model: str) -> Iterator[str]:
    """Yield the models and options in a request that use a provider's tool without listing it."""
    for name in (model, *as_list(request.get("models"))):  # OpenRouter falls back on `models`
        if _SEARCH_MODEL.search(as_str(name)):
            yield f"the search model {name}"
    # An empty object turns an option on, with its defaults.
    yield from (name for name in _OPTIONS if request.get(name) not in (None, False, []))
    for plugin in as_dicts(as_list(request.get("plugins"))):
        if plugin.get("id") not in _OFFLINE_PLUGINS and plugin.get("enabled") is not False:
            yield f"the plug-in {plugin.get('id')}"


def find_hosted_tools(tools: object, client_types: re.Pattern[str]) -> Iterator[str]:
    """Yield the type of each tool that is not a plain function, or one of `client_types`."""
    for tool in as_list(tools):
        fields = as_dict(tool)
        if (kind := fields.get("type")) is not None:
            if not client_types.fullmatch(as_str(kind)):
                yield str(kind)
        elif "name" not in fields and "function" not in fields:
            yield from fields or [str(tool)]  # a proxy takes Google's `{"googleSearch": {}}`


def find_linked_files(part: Json) -> Iterator[str]:
    """Yield a description of each file that a content part asks the provider to download."""
    for name, value in part.items():
        if name.endswith("_url"):
            url = as_str(value) or as_str(as_dict(value).get("url"))
            if url and not url.startswith("data:"):
                yield f"a download of {url}"
