"""The pages' markup, styles and scripts."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import jinja2

_FOLDER = Path(__file__).parent


def render(page: str, **values: Any) -> str:
    """One file with its style and script inside. The browser is told to run no other script."""
    style, script = (
        "".join(
            (_FOLDER / f"{name}.{kind}").read_text(encoding="utf-8") for name in ("common", page)
        )
        for kind in ("css", "js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template(f"{page}.html")
    return template.render(values, style=style, script=script, digest=digest)
