"""The one place where templates meet values, so that escaping cannot be forgotten."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from inspect import getmembers, isfunction
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from sottovoce.auditor.report import wording

TEMPLATES = Path(__file__).with_name("templates")


def render(template: Path, /, **values: object) -> str:
    """Fill a template, which also finds its neighbours, `base.html` and `pieces.html`."""
    made = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    return _environment(template.parent).get_template(template.name).render(made=made, **values)


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    stylesheet = (TEMPLATES / "style.css").read_text(encoding="utf-8")
    environment.globals.update(
        stylesheet=Markup(stylesheet),
        # The policy admits this stylesheet alone, so `style` attributes have no effect.
        stylesheet_hash=base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode(),
        RESULTS=wording.RESULTS,
        version=version("sottovoce"),
    )
    environment.filters.update(getmembers(wording, isfunction), thousands="{:,}".format)
    return environment
