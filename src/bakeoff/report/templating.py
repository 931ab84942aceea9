"""Render the HTML templates. Each page is one file, with its styles and scripts inline."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from bakeoff.core.text import count, printable
from bakeoff.core.version import VERSION

if TYPE_CHECKING:
    from jinja2 import Environment

_FOLDER = Path(__file__).with_name("templates")


def render(
    template: str, /, scripts: Sequence[str] = (), styles: Sequence[str] = (), **values: object
) -> str:
    """Render a template that extends base.html, with these files after the common ones.

    The page's content security policy names the scripts' hash, so no other inline script runs.
    """
    script = "\n".join(
        map(_asset, ("base.js", "patch.js", "diff.js", "trial.js", "trial_panel.js", *scripts))
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = "".join(map(_asset, ("style.css", "trial.css", "diff.css", *styles)))
    page = _environment().get_template(template)
    return page.render(values, style=style, script=script, script_digest=digest, version=VERSION)


@cache
def _asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    from bakeoff.report.template_cache import TemplateCache

    environment = Environment(
        loader=FileSystemLoader(_FOLDER),
        bytecode_cache=TemplateCache(),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # optimising takes longer than it saves
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(counted=count)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
