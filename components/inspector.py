"""A scrolling panel of facts, links and small charts."""

from collections.abc import Sequence

from passlens.core.facts.panel import Block

from .web_component import Handler, WebComponent

_component = WebComponent("panel")


def inspector(blocks: Sequence[Block], quotes: Sequence[str], on_event: Handler) -> None:
    """The lines that hold `quotes` are marked and brought into view."""
    data = {"label": "Inspector", "blocks": list(blocks), "quotes": quotes}
    _component("inspector", data, on_event)
