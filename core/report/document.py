"""A page as one HTML text."""

import base64
import hashlib
from collections.abc import Iterable
from typing import Any

from ..support.errors import PasslensError
from .atlas import Atlas
from .bundle import script, stylesheet
from .markup import Html, tag

# The app keeps each component's style in a shadow root. Here each is nested under its holder.
_HOLDERS = {"canvas": ".canvas", "panel": ".inspector", "stepper": ".stepper", "arena": ".arena"}


def document(title: str, report: Iterable[Html], atlas: Atlas, **contents: Any) -> str:
    """`report` is what it shows with scripts off. `contents` go to assets/web/page/main.js."""
    parts, scripts = list(report), []
    # The policy has the browser refuse any request and any other script, whatever the page holds.
    policy = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
    try:
        pieces = atlas.packed(**contents)
    except PasslensError as error:
        parts.insert(1, tag("p", f"This page has no canvas. {error}", class_="warn"))
    else:
        code = script("page/main.js")
        digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
        # `async` starts it before the report is parsed, which would otherwise flash by.
        scripts = [
            tag("script", Html(pieces), id="pieces", type="text/plain"),
            tag("script", Html(code), type="module", async_=""),
        ]
    nested = "".join(f"{holder} {{{stylesheet(part)}}}" for part, holder in _HOLDERS.items())
    style = stylesheet("page") + stylesheet("report") + nested
    text = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}{tag('style', Html(style))}</head>"
        f"{tag('body', *scripts, tag('article', *parts, id='report'))}</html>"
    )
    return text.encode(errors="replace").decode()  # a file's name can hold a lone surrogate
