"""The templates, which escape every value, and what they may call."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from timekept.adapters.pages import assets, wording

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"asset": assets.path_of, "words": wording, "zip": zip}


def render(template: str, values: dict[str, Any]) -> str:
    return _TEMPLATES.get_template(template).render(values)
