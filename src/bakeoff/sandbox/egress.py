"""The HTTP proxy through which a sandbox reaches the allowed hosts. It runs in our process."""

import asyncio
import base64
import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import SplitResult, unquote, urlsplit

from bakeoff.core.errors import BakeoffError, InfrastructureError
from bakeoff.core.isolation import Policy
from bakeoff.core.protocols import OnRefused
from bakeoff.sandbox.hosts import (
    NAME,
    is_local,
    is_loopback,
    matching_patterns,
    normalise_host,
    parse_patterns,
)
from bakeoff.sandbox.relay import Connection, connect_inside, serve_connections, splice
from bakeoff.sandbox.shell import Shell

PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
CONNECT_SECONDS = 30
MAX_REPORTS = 50

_REQUEST = re.compile(
    rf"(?P<method>[A-Z]+) (?P<scheme>http://)?(?P<authority>(?P<host>(?i:{NAME}))"
    r"(?::(?P<port>[0-9]{1,5}))?)(?P<path>[/?][!-~]*)? (?P<version>HTTP/1\.[01])\r\n"
    r"(?P<headers>(?:[!-9;-~]+:[^\r\n]*\r\n)*)\r\n"
)
_HOP_HEADERS = re.compile(r"(?im)^(?:host|connection|keep-alive|proxy-[\w-]+):.*\n")


@asynccontextmanager
async def serve_proxy(
    shell: Shell, policy: Policy, on_refused: OnRefused | None, *, filtered: bool
) -> AsyncIterator[dict[str, str]]:
    """Serve a proxy if the sandbox needs one, and yield the variables that point programs to it.

    Unless egress is `filtered`, programs can bypass the proxy. It then still keeps the password
    of the user's own proxy out of the sandbox.
    """
    has_upstream = any(_variable(name) for name in ("http_proxy", "https_proxy", "all_proxy"))
    needed = (policy.allow_hosts or on_refused) if filtered else (has_upstream or policy.deny_hosts)
    if not needed:
        yield {}
        return
    proxy = _Proxy(shell, policy, on_refused, filtered)
    listener = await shell.listen()
    # Most programs take "localhost" in no_proxy to include names such as app.localhost.
    allowed_hosts = {
        re.sub(r".*\.(?=localhost$)", "", rule.host) for rule in proxy.allowed if filtered
    }
    direct = ",".join(
        host for host in ("localhost", "127.0.0.1", "::1") if host not in allowed_hosts
    )
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    async with serve_connections(listener, proxy.handle):
        yield {**dict.fromkeys(PROXY_VARIABLES, address), "no_proxy": direct, "NO_PROXY": direct}


class _ProxyError(Exception):
    """An error response from the proxy itself. Its arguments are the status and the message."""

    def encode(self) -> bytes:
        status, body = HTTPStatus(self.args[0]), f"bakeoff: {self.args[1]}\n"
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\n"
        return f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()


@dataclass(frozen=True)
class _ProxyRequest:
    """The head of a request to the proxy. A `tunnel` is a CONNECT."""

    parts: re.Match[str]
    host: str
    port: int
    tunnel: bool

    @classmethod
    def parse(cls, head: bytes) -> "_ProxyRequest":
        parts = _REQUEST.fullmatch(head.decode("latin-1"))
        tunnel = bool(parts and parts["method"] == "CONNECT")
        # TRACE could make the user's proxy echo its own password.
        if parts and tunnel != bool(parts["scheme"]) and parts["method"] != "TRACE":
            port = int(parts["port"] or (443 if tunnel else 80))
            if 0 < port < 65536:
                return cls(parts, normalise_host(parts["host"]), port, tunnel)
        raise _ProxyError(400, "not a request that this proxy serves")

    def head(self, upstream: SplitResult | None) -> bytes:
        """Return the request line and headers to send to the host, or to the user's proxy."""
        authority = self.parts["authority"]
        path = "/" + (self.parts["path"] or "").removeprefix("/")
        target = authority if self.tunnel else f"http://{authority}{path}" if upstream else path
        head = f"{self.parts['method']} {target} {self.parts['version']}\r\nHost: {authority}\r\n"
        if upstream and upstream.username:
            login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
            head += f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n"
        if not self.tunnel:
            head += _HOP_HEADERS.sub("", self.parts["headers"]) + "Connection: close\r\n"
        return f"{head}\r\n".encode("latin-1")

    def body_length(self) -> int:
        """Return the length of the request's body.

        No more than that is sent to the user's proxy, as the rest could be a request to any host.
        """
        framing = re.findall(
            r"(?im)^(?:content-length|transfer-encoding):(.*)", self.parts["headers"]
        )
        if len(framing) > 1 or (framing and not re.fullmatch(r"\s*[0-9]{1,15}\s*", framing[0])):
            raise _ProxyError(411, "a plain HTTP request needs one Content-Length")
        return int(framing[0]) if framing else 0


class _Proxy:
    """Checks each of one sandbox's requests against the policy, and relays those it allows."""

    def __init__(
        self, shell: Shell, policy: Policy, on_refused: OnRefused | None, filtered: bool
    ) -> None:
        self.allowed = parse_patterns(
            policy.allow_hosts if filtered else (*policy.allow_hosts, "*")
        )
        self._denied = parse_patterns(policy.deny_hosts)
        self._shell = shell
        self._on_refused = on_refused
        self._filtered = filtered
        self._reported: set[str] = set()

    async def handle(self, client: Connection) -> None:
        """Serve one client's connection."""
        try:
            request = _ProxyRequest.parse(await client[0].readuntil(b"\r\n\r\n"))
            upstream = _upstream(request)
            max_sent = request.body_length() if upstream and not request.tunnel else None
            server = await self._connect(request, upstream)
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            return
        except _ProxyError as error:
            client[1].write(error.encode())
            return
        if request.tunnel and not upstream:
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            server[1].write(request.head(upstream))
        if request.tunnel and upstream:
            max_sent = await _relay_tunnel_reply(server, client)
        # Add the header, or a client would reuse a connection that the server has closed.
        await splice(client, server, max_sent, b"" if request.tunnel else b"Connection: close\r\n")

    async def _connect(self, request: _ProxyRequest, upstream: SplitResult | None) -> Connection:
        """Connect to the request's host or to the user's proxy, if the policy allows the host."""
        host, port = request.host, request.port
        if is_loopback(host) and (inside := await self._connect_inside(port)):
            return inside
        await self._check(request, host)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if upstream:
                    secure = upstream.scheme == "https"
                    place = upstream.hostname, upstream.port or (443 if secure else 80)
                    return await asyncio.open_connection(*place, ssl=secure or None)
                name = "localhost" if host.endswith(".localhost") else host
                resolved = await asyncio.get_running_loop().getaddrinfo(
                    name, port, type=socket.SOCK_STREAM
                )
                addresses = [normalise_host(str(info[4][0])) for info in resolved]
                for address in addresses:
                    await self._check(request, address)
                # Connect to the checked addresses, because a second look-up could give others.
                for address in addresses[:-1]:
                    with suppress(OSError):
                        return await asyncio.wait_for(asyncio.open_connection(address, port), 5)
                return await asyncio.open_connection(addresses[-1], port)
        except (OSError, ValueError):
            route = " through your proxy" if upstream else ""
            raise _ProxyError(502, f"cannot reach {host}:{port}{route}") from None

    async def _connect_inside(self, port: int) -> Connection | None:
        """Connect to a port on the sandbox's own loopback, or return None if nothing listens.

        Some programs ignore NO_PROXY and send us requests for their own server.
        """
        if not self._shell.processes.may_connect(port):
            return None
        with suppress(OSError, InfrastructureError):
            if port not in self._shell.forwarded:
                return await connect_inside(self._shell.processes, port)
        return None

    async def _check(self, request: _ProxyRequest, address: str) -> None:
        """Refuse the request unless the policy allows its host, at this name or address."""
        host, port = request.host, request.port
        if matching_patterns(self._denied, address, port):
            await self._refuse(host, f"{host} is in the sandbox's deny_hosts")
        rules = matching_patterns(self.allowed, host, port)
        if self._filtered and is_local(address):
            rules = [rule for rule in rules if rule.host[0] != "*" or is_loopback(rule.host)]
        if not rules:
            name = f"[{host}]" if ":" in host else host
            name += f":{port}" if is_local(address) else ""  # suggest opening only this port
            await self._refuse(name, f"the sandbox may not reach {name} (--allow-host {name})")

    async def _refuse(self, host: str, message: str) -> None:
        """Report a refused host, once, and raise the 403 response."""
        if self._on_refused and host not in self._reported and len(self._reported) < MAX_REPORTS:
            self._reported.add(host)
            with suppress(BakeoffError):  # the trial's next event raises the same error
                await self._on_refused(host)
        raise _ProxyError(403, message)


async def _relay_tunnel_reply(upstream: Connection, client: Connection) -> int | None:
    """Relay the reply of the user's proxy to a CONNECT, and return how much more it may be sent.

    That is 0 bytes if it refused, and otherwise None, which means no limit.
    """
    try:
        head = await upstream[0].readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        head = _ProxyError(502, "your proxy gave no answer").encode()
    client[1].write(head)
    return None if re.match(rb"HTTP/1\.[01] 2", head) else 0


def _variable(name: str) -> str:
    """Return a proxy variable, whose name may be in lower or upper case."""
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _upstream(request: _ProxyRequest) -> SplitResult | None:
    """Return the user's own proxy for a request, according to the usual variables."""
    url = _variable("https_proxy" if request.tunnel else "http_proxy") or _variable("all_proxy")
    if not url or is_local(request.host):
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(f"{request.host}:{request.port}"):
        return None
    with suppress(ValueError):
        upstream = urlsplit(url if "://" in url else f"http://{url}")
        if upstream.scheme in ("http", "https") and upstream.hostname:
            return upstream
    raise _ProxyError(502, "your own proxy must be an http:// or https:// address")
