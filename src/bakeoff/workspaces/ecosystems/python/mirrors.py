"""Reads the user's package mirrors from the settings of pip and uv."""

import configparser
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bakeoff.core.files import in_home
from bakeoff.workspaces.ecosystems.user_tools import (
    Mirrors,
    read_settings,
    read_toml,
    user_variables,
)

_MIRROR_VARIABLES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "PIP_FIND_LINKS", "PIP_NO_INDEX"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("UV_INSECURE_HOST", "UV_NATIVE_TLS"),
)


def read_mirrors() -> Mirrors:
    """Return the mirrors as variables. The user's own variables overrule the settings files."""
    config = in_home(".config", "XDG_CONFIG_HOME")
    env = dict(_pip_mirrors(config))
    certificates = {"PIP_CERT": env.pop("PIP_CERT", "")}
    with suppress(TypeError, AttributeError):  # uv would reject this file too
        env |= _uv_mirrors(config)
    return Mirrors(env | user_variables(_MIRROR_VARIABLES), certificates)


def _pip_mirrors(config: Path) -> Iterator[tuple[str, str]]:
    """Yield the mirror settings in pip's files as environment variables."""
    parser = configparser.RawConfigParser(strict=False)
    personal = (in_home(".pip/pip.conf"), config / "pip/pip.conf")
    named = os.environ.get("PIP_CONFIG_FILE", os.devnull)
    for file in ("/etc/xdg/pip/pip.conf", "/etc/pip.conf", *personal, named):
        with suppress(configparser.Error):
            parser.read_string(read_settings(file))
    for section in filter(parser.has_section, ("global", "install")):
        for key, value in parser.items(section):
            if (name := "PIP_" + key.upper().replace("-", "_")) in (*_MIRROR_VARIABLES, "PIP_CERT"):
                yield name, " ".join(value.split())


def _uv_mirrors(config: Path) -> Iterator[tuple[str, str]]:
    """Yield the indexes in uv's files as environment variables."""
    settings = read_toml(Path("/etc/uv/uv.toml")) | read_toml(config / "uv/uv.toml")
    tables = settings.get("index", ())
    indexes = [index for index in tables if isinstance(index, dict) and "url" in index]
    defaults = (index["url"] for index in indexes if index.get("default"))
    if default := next(defaults, settings.get("index-url")):
        yield "UV_DEFAULT_INDEX", str(default)
    others = [index for index in indexes if not (index.get("default") or index.get("explicit"))]
    if others:
        yield "UV_INDEX", " ".join(index["url"] for index in others)
