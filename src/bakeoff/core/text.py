"""Formats numbers and untrusted text for display."""

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bakeoff.core.usage import Usage

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text without escape sequences and control characters that a terminal obeys."""
    return _CONTROL.sub("\ufffd", _ESCAPE_SEQUENCE.sub("", text.replace("\r\n", "\n")))


def one_line(text: str, width: int = 200) -> str:
    """Return the text as one printable line of at most `width` characters."""
    return _cut(" ".join(printable(text).split()), width)


def excerpt(text: str, width: int) -> str:
    """Return at most `width` printable characters of the text, with its lines and indentation."""
    return _cut(printable(text).strip("\n").rstrip(), width)


def code_block(text: str, language: str = "") -> str:
    """Return the text as a Markdown code block, with a fence that nothing in it can close."""
    fence = "`" + max(["``", *re.findall("`+", text)], key=len)
    return f"{fence}{language}\n{text}\n{fence}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def format_paths(paths: Sequence[str]) -> str:
    """Name the first five paths, and count the rest."""
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return ", ".join(one_line(path) for path in paths[:5]) + more


def refusal(host: str) -> str:
    """Return the warning for a host that a sandbox was not allowed to reach."""
    host = one_line(host)
    remedy = f"--allow-host {host} allows it, unless deny_hosts forbids it"
    return f"a sandbox was refused {host}; {remedy}"


def dollars(amount: float | None, estimated: bool = False) -> str:
    """Format an amount, with "~" before an estimate."""
    if amount is None:
        return "unknown"
    text = f"${amount:,.2f}" if amount == 0 or amount >= 1 else f"${amount:.4f}"
    return f"~{text}" if estimated else text


def cost_text(usage: "Usage") -> str:
    """Format the cost of some calls, which may be unknown or an estimate."""
    return dollars(usage.cost_usd, usage.is_estimated)


def spending(usage: "Usage") -> str:
    """Format a cost, as "at least $X" if the price of some calls is unknown."""
    partly_known = usage.cost_usd is None and usage.priced_usd
    return f"at least {dollars(usage.priced_usd)}" if partly_known else cost_text(usage)


def duration(seconds: float) -> str:
    """Format seconds as "1.5s", "42s", "3m07s" or "2h05m"."""
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def local_time(seconds: float) -> str:
    """Format seconds since the epoch as a date and time in the user's time zone."""
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(seconds))


def count(number: int, noun: str) -> str:
    """Format a number with its noun, such as "1 task" or "2 tasks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
