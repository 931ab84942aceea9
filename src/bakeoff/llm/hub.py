"""The state that all model calls of a process share."""

import asyncio
import os
import re
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from bakeoff.config import PRESETS
from bakeoff.config.clouds import BEARER
from bakeoff.config.headers import headers_from, secret_values
from bakeoff.core.agent import AgentSpec, Endpoint
from bakeoff.core.errors import UsageError
from bakeoff.core.secrets import mask
from bakeoff.core.url_keys import restore_keys
from bakeoff.core.version import VERSION
from bakeoff.llm.cloud_requests import adapt_request
from bakeoff.llm.errors import CallError, classify_exception
from bakeoff.llm.payloads import as_dict, parse
from bakeoff.llm.rate_limiter import Admission, RateLimiter
from bakeoff.llm.retry import EndpointHealth
from bakeoff.llm.wires import WIRES

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 15
_BETAS = "anthropic-beta"
_REDACTED = "[key]"
_SHORTEST_REAL_KEY = 12


class ModelHub:
    """Holds the API keys, the HTTP connections, and each endpoint's rate limiter and health."""

    def __init__(self, keys: Mapping[str, str]) -> None:
        self.keys = dict(keys)
        """API keys and header values, by name, as from `load_keys`. Callers may add more."""
        self.passed: dict[str, str] = {}
        """The variables that sandboxes get through `pass_env`. Callers may add more."""
        self.health: defaultdict[Endpoint, EndpointHealth] = defaultdict(EndpointHealth)
        self.rejected_parameters: defaultdict[Endpoint, dict[str, str]] = defaultdict(dict)
        """The request parameters that each model has rejected, with the server's message."""
        self._limiters: dict[tuple[str, str | None], RateLimiter] = {}
        self._session: aiohttp.ClientSession | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._session:
            await self._session.close()

    def preload(self) -> None:
        """Start to import the HTTP client and the price catalog in the background.

        They take about 0.2 s, which can pass while the first sandboxes start.
        """
        threading.Thread(target=_import_libraries).start()

    @property
    def session(self) -> "aiohttp.ClientSession":
        """The HTTP session, created on first use so that a run without models skips aiohttp."""
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=60),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": f"bakeoff/{VERSION}"},
            )
        return self._session

    def key_for(self, endpoint: Endpoint) -> str | None:
        return self.keys.get(endpoint.key_env or "")

    def lacks_key(self, endpoint: Endpoint) -> bool:
        """Return whether an endpoint needs an API key that is not set.

        A built-in provider that was pointed at another URL, such as a local server, may need none.
        """
        preset = PRESETS.get(endpoint.provider or "")
        if preset and endpoint.key_env in preset.key_variables:
            return endpoint.base_url.startswith(preset.base_url) and not self.key_for(endpoint)
        return bool(endpoint.key_env) and not self.key_for(endpoint)

    @asynccontextmanager
    async def post(
        self,
        endpoint: Endpoint,
        url: str,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        *,
        idle_seconds: float = 0,
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        """POST a request with the endpoint's key, and yield the response.

        `idle_seconds` limits the wait for the response, and then for each read; 0 means no limit.
        Raise `CallError` if the connection fails, even while the response is being read.
        """
        import aiohttp

        if endpoint.problem:
            raise CallError("request", "; ".join(endpoint.problem))
        url, body = adapt_request(endpoint, url, body)
        headers = self._headers_for(
            endpoint, {"content-type": "application/json", **(headers or {})}
        )
        timeout = aiohttp.ClientTimeout(
            total=None, sock_read=idle_seconds or None, sock_connect=_CONNECT_SECONDS
        )
        try:
            # aiohttp's limit on reads starts only once the request is sent, which can stall too.
            async with (
                asyncio.timeout(idle_seconds or None) as until_headers,
                self.session.post(
                    restore_keys(url, endpoint.url_keys),
                    data=body,
                    headers=headers,
                    proxy=self.proxy_for(endpoint),
                    allow_redirects=False,
                    timeout=timeout,
                ) as response,
            ):
                until_headers.reschedule(None)
                yield response
        except (aiohttp.ClientError, OSError) as error:
            was_sent = not isinstance(
                error,
                aiohttp.ClientConnectorError
                | aiohttp.ConnectionTimeoutError
                | aiohttp.ClientHttpProxyError
                | aiohttp.InvalidURL,
            )
            failure = classify_exception(error, was_sent=was_sent)
            failure.was_sent = was_sent
            raise failure from None

    def _headers_for(self, endpoint: Endpoint, given: Mapping[str, str]) -> dict[str, str]:
        """Return a request's headers. The user's override `given`, which an agent may choose."""
        key, key_header = self.key_for(endpoint), endpoint.key_header
        usual = WIRES[endpoint.wire].headers(None if key_header else key)
        if key and key_header:
            usual[key_header] = f"Bearer {key}" if key_header == BEARER else key
        headers = {name.lower(): value for name, value in (*usual.items(), *given.items())}
        own = headers_from(endpoint.header_sources, self.keys)
        if _BETAS in own and _BETAS in headers:  # join the lists: the agent needs its own betas
            own[_BETAS] += f",{headers[_BETAS]}"
        return headers | own

    def proxy_for(self, endpoint: Endpoint) -> str | None:
        """Return the URL of the HTTP proxy through which an endpoint is reached, if any."""
        return _find_proxy(endpoint.base_url)

    def redact(self, text: str) -> str:
        """Remove all API keys from an error message, and header values that `scrub` leaves."""
        for key in sorted(filter(None, secret_values(self.keys, labels=True)), key=len)[::-1]:
            text = re.sub(rf"(?<![\w-]){re.escape(key)}(?![\w-])", _REDACTED, text)
        return self.scrub(text)

    def scrub(self, text: str) -> str:
        """Remove API keys and the values of `pass_env` from conversation text.

        Short placeholder keys, such as "none", are left alone because they are ordinary words.
        """
        for key in secret_values(self.keys):
            if len(key) >= _SHORTEST_REAL_KEY:
                text = text.replace(key, _REDACTED)
        return mask(text, self.passed)

    def admit(
        self,
        endpoint: Endpoint,
        waiting: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> AbstractAsyncContextManager[Admission]:
        """Return `RateLimiter.admit` for an endpoint. Models on one URL and key share a limiter."""
        account = (endpoint.base_url, endpoint.key_env)
        if account not in self._limiters:
            self._limiters[account] = RateLimiter(endpoint.max_parallel, endpoint.rpm)
        return self._limiters[account].admit(waiting)

    async def preflight(self, spec: AgentSpec) -> None:
        """Raise `UsageError` if an agent's key is missing or its endpoint is unreachable.

        This only opens a connection, so it costs nothing.
        """
        if (endpoint := spec.endpoint) is None:
            return
        if endpoint.problem:
            raise UsageError(*endpoint.problem)
        if self.lacks_key(endpoint):
            raise UsageError(
                f"{endpoint.key_env} is not set, and {spec.name} needs it for {endpoint.base_url}",
                f"export {endpoint.key_env}=..., or name another endpoint with --base-url",
            )
        url = self.proxy_for(endpoint) or endpoint.base_url
        address = urlsplit(url)
        port = address.port or (443 if address.scheme == "https" else 80)
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, writer = await asyncio.open_connection(address.hostname, port)
        except (OSError, UnicodeError) as error:
            through = "" if url == endpoint.base_url else f" through the proxy {address.hostname}"
            raise UsageError(
                f"cannot reach {endpoint.base_url}{through}: {_describe_failure(error)}",
                "check the address, the network, and that the server is running",
            ) from None
        writer.close()

    async def models(self, endpoint: Endpoint) -> list[str] | None:
        """Return an endpoint's models: [] if it lists none, and None if it rejects the key."""
        import aiohttp

        wire = WIRES[endpoint.wire]
        try:
            async with (
                asyncio.timeout(_CONNECT_SECONDS),
                self.session.get(
                    restore_keys(wire.url(endpoint.base_url, "/models"), endpoint.url_keys),
                    params=wire.model_list_query,
                    headers=self._headers_for(endpoint, {}),
                    proxy=self.proxy_for(endpoint),
                    allow_redirects=False,
                ) as response,
            ):
                if response.status == 401:
                    return None
                names = wire.read_model_names(as_dict(parse(await response.read())))
        except (aiohttp.ClientError, OSError):
            return []
        return sorted({name.removeprefix("models/") for name in names} - {""})


def _import_libraries() -> None:
    for name in ("aiohttp", "genai_prices", "genai_prices.data"):
        with suppress(ImportError):  # the code that needs the library reports it
            import_module(name)


def _describe_failure(error: Exception) -> str:
    number = getattr(error, "errno", None) or 0
    return os.strerror(number) if number > 0 else str(error) or "no answer"


@cache
def _find_proxy(base_url: str) -> str | None:
    """Return the user's HTTP proxy for a URL, or None if there is none or the URL is local.

    This replaces aiohttp's `trust_env`, which repeats the lookup in two threads for every request.
    """
    address = urlsplit(base_url)
    if re.fullmatch(r"localhost|127(\.\d+){3}|::1", address.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
