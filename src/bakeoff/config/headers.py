"""Reads the extra HTTP headers that a company's endpoint needs.

An `Endpoint` is stored with each trial, so it names only the *sources* of its headers: variables,
and the user's `[providers.NAME]` table. The values are loaded with the API keys, and kept beside
them under the name `SOURCE:HEADER`.
"""

import os
import re
from collections.abc import Iterator, Mapping

from bakeoff.core.errors import UsageError
from bakeoff.core.secrets import SHORTEST_SECRET

HEADER_LISTS = {
    "ANTHROPIC_CUSTOM_HEADERS": r"\n",
    "OPENAI_CUSTOM_HEADERS": r"\n",
    "GEMINI_CLI_CUSTOM_HEADERS": r"\n|,(?=\s*[^,:\s]+:)",
}
"""The variables that hold `Name: value` pairs, each with the pattern that separates the pairs."""
SINGLE_HEADERS = {
    "OPENAI_ORG_ID": "openai-organization",
    "OPENAI_PROJECT_ID": "openai-project",
    "ANTHROPIC_AWS_WORKSPACE_ID": "anthropic-workspace-id",
}
"""The variables that hold the value of one header, each with that header's name."""
TABLE_SOURCE = "providers."
"""The start of the source that stands for the `headers` of a provider's table."""

_SET_BY_THE_CLIENT = ("host", "connection", "content-length", "transfer-encoding")
_CREDENTIAL_NAME = re.compile(r"auth|key|token|secret|cookie|password|signature|credential")
_GENERATED_VALUE = re.compile(r"(?=.*\d).{16,}")


def header_name(text: str) -> str:
    """Return a header's name in lower case, or raise `ValueError`."""
    name = text.strip().removesuffix(":").lower()
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("should name each header with letters, digits and hyphens")
    if name in _SET_BY_THE_CLIENT:
        raise ValueError(f"must not set {name}, which belongs to the connection")
    return name


def clean_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return headers as they are sent, or raise a `ValueError` that shows no value."""
    cleaned = {header_name(name): value.strip() for name, value in headers.items()}
    for name, value in cleaned.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"has a character in the value of {name} that HTTP cannot carry")
    return cleaned


def set_variables(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of those environment variables that are set and not blank."""
    return tuple(name for name in names if os.environ.get(name, "").strip())


def read_header_variable(variable: str) -> dict[str, str]:
    """Return the headers in one of `HEADER_LISTS` or `SINGLE_HEADERS`, or raise `UsageError`."""
    text = os.environ.get(variable, "").strip()
    try:
        if variable in SINGLE_HEADERS:
            return clean_headers({SINGLE_HEADERS[variable]: text} if text else {})
        # Between double quotes a shell leaves \n as two characters.
        lines = re.split(rf"{HEADER_LISTS[variable]}|\\n(?=\s*[\w-]+:)", text)
        pairs = [line.partition(":") for line in lines if line.strip()]
        if not all(colon for _, colon, _ in pairs):
            raise ValueError("has a line with no colon")
        return clean_headers({name: value for name, _, value in pairs})
    except ValueError as error:
        is_list = variable in HEADER_LISTS
        hint = "write one `Name: value` on each line" if is_list else "copy the value again"
        raise UsageError(f"{variable} {error}", hint) from None


def name_values(source: str, headers: Mapping[str, str]) -> dict[str, str]:
    """Return a source's header values under their names in the keys, `SOURCE:HEADER`."""
    return {f"{source}:{name}": value for name, value in headers.items()}


def headers_from(sources: tuple[str, ...], keys: Mapping[str, str]) -> dict[str, str]:
    """Return the headers of these sources, taken from the keys. A later source wins."""
    return {
        name.rpartition(":")[2]: value
        for source in sources
        for name, value in keys.items()
        if name.rpartition(":")[0] == source
    }


def secret_values(keys: Mapping[str, str], *, labels: bool = False) -> Iterator[str]:
    """Yield the keys and the header values that could be credentials.

    With `labels`, also yield the other header values, such as a team's name. A repository may use
    such a word too, so replacing it in a conversation would damage the agent's work.
    """
    for name, value in keys.items():
        source, _, header = name.rpartition(":")
        if not source:
            yield value
        elif _CREDENTIAL_NAME.search(header) or _GENERATED_VALUE.match(value):
            yield value
            if " " in value:  # a server that rejects "Bearer TOKEN" may quote the token alone
                yield value.rpartition(" ")[2]
        elif labels and len(value) >= SHORTEST_SECRET:
            yield value
