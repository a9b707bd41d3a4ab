"""The Jinja environment."""

import functools

import jinja2

from mcusplit.base import resources
from mcusplit.compiler.rendering import c_syntax


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resources.TEMPLATES),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {name: f for name, f in vars(c_syntax).items() if name.startswith("c_")}
    return environment


def render(template: str, /, **values: object) -> str:
    if isinstance(values.get("name"), str):  # The prefix of C symbols, and so of macros.
        values["NAME"] = str(values["name"]).upper()
    return _environment().get_template(f"{template}.j2").render(values)
