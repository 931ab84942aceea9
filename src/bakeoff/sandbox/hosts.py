"""Parses and matches the patterns in `allow_hosts` and `deny_hosts`."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from bakeoff.core.errors import UsageError
from bakeoff.core.isolation import Policy

OPEN_LOOPBACK = "--allow-host localhost, which opens all ports of this machine to agents"
NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,20}\.?|\[[0-9a-f:.]{2,45}\]"
_PATTERN = re.compile(rf"(\*|(?:\*\.)?(?:{NAME}))(?::([0-9]{{1,5}}))?")


class Pattern(NamedTuple):
    """A host, `*.DOMAIN` or `*`, with a port or, for every port, None."""

    host: str
    port: int | None

    def matches(self, host: str, port: int) -> bool:
        has_host = host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host
        return has_host and self.port in (None, port)


@lru_cache(maxsize=64)
def parse_patterns(texts: tuple[str, ...]) -> tuple[Pattern, ...]:
    """Parse host patterns. Raises `UsageError` for one that is not valid."""
    return tuple(map(_pattern, texts))


def _pattern(text: str) -> Pattern:
    plain = text.strip().lower()
    with suppress(ValueError):
        plain = f"[{ipaddress.IPv6Address(plain)}]"
    with suppress(UnicodeError):
        plain = plain.encode("idna").decode()
    match = _PATTERN.fullmatch(plain)
    if not match or (match[2] and not 0 < int(match[2]) < 65536):
        # A pasted address may hold a password.
        shown = re.sub(r"[^/]*@", "", text)
        hint = "write a name such as example.org, *.example.org or example.org:8443"
        raise UsageError(f'"{shown}" is not a host', hint)
    return Pattern(normalise_host(match[1]), int(match[2]) if match[2] else None)


def normalise_host(host: str) -> str:
    """Return the normal spelling of a host, so that `0x7f.1` matches a rule for 127.0.0.1."""
    host = host.lower().strip("[]").removesuffix(".")
    with suppress(OSError):
        return socket.inet_ntoa(socket.inet_aton(host))
    with suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    return host


def matching_patterns(rules: Iterable[Pattern], host: str, port: int) -> list[Pattern]:
    return [rule for rule in rules if rule.matches(host, port)]


def loopback_ports(allowed: tuple[str, ...], denied: tuple[str, ...]) -> dict[int, str]:
    """Return the allowed ports of the host's loopback, each with the host name in its rule."""
    names, deny_rules = ("localhost", "127.0.0.1"), parse_patterns(denied)
    return {
        rule.port: rule.host
        for rule in parse_patterns(allowed)
        if rule.port and rule.host in names
        if not any(matching_patterns(deny_rules, name, rule.port) for name in names)
    }


def opens_loopback(policy: Policy) -> bool:
    """Return whether the user allows every port of their own machine, and denies none."""
    allowed, denied = (
        [rule for rule in parse_patterns(hosts) if rule.host in ("localhost", "127.0.0.1", "::1")]
        for hosts in (policy.allow_hosts, policy.deny_hosts)
    )
    return not denied and any(rule.port is None for rule in allowed)


def opens_network(allowed: tuple[str, ...], denied: tuple[str, ...]) -> bool:
    """Return whether the user allows every host on every port, and denies none."""
    return not denied and Pattern("*", None) in parse_patterns(allowed)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def is_local(host: str) -> bool:
    """Return whether a host is loopback or link-local, where clouds serve credentials."""
    with suppress(ValueError):
        return is_loopback(host) or ipaddress.ip_address(host).is_link_local
    return is_loopback(host)
