"""Takes keys out of a URL's query, so that the URL can be stored and shown, and puts them back."""

import re
from typing import TypeAlias

UrlKeys: TypeAlias = tuple[str, ...]

_HIDDEN = "[key]"
_PARAMETER = re.compile(r"(?<=[?&])([^&=]*)=([^&]+)")
_KEY_NAME = re.compile(r"auth|key|token|secret|pass|pwd|credential|^(sig|code$)|signature", re.I)
_GENERATED_VALUE = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20}")


def hide_keys(url: str) -> tuple[str, UrlKeys]:
    """Return a URL with `[key]` for each value in its query that may be a key, and those values."""
    keys = []

    def hide(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        if value == _HIDDEN or not (_KEY_NAME.search(name) or _GENERATED_VALUE.search(value)):
            return parameter[0]
        keys.append(value)
        return f"{name}={_HIDDEN}"

    return _PARAMETER.sub(hide, url), tuple(keys)


def restore_keys(url: str, keys: UrlKeys) -> str:
    """Put the values from `hide_keys` back into a URL with the same query."""
    for key in keys:
        url = url.replace(f"={_HIDDEN}", f"={key}", 1)
    return url


def has_hidden_keys(url: str) -> bool:
    """Return whether `hide_keys` took a key out of this URL."""
    return f"={_HIDDEN}" in url
