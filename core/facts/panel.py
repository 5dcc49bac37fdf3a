"""The blocks of a panel: facts, links and small charts. Whatever text they are given stays text."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict

from ..support.advice import for_the_page
from ..support.text import short_name

Event = dict[str, Any]
Block = dict[str, Any]
Tone = Literal["", "muted", "good", "warn", "bad"]


class Link(TypedDict):
    text: str
    event: Event


class Choice(TypedDict):
    label: str
    part: str
    text: str


Inline = str | Link | Sequence[str | Link]

_LONGEST_NAME = 30


def link(text: str, event_type: str, **details: Any) -> Link:
    return {"text": text, "event": {"type": event_type, **details}}


def node_link(node: str, fallback: str = "") -> Link:
    """`fallback` is shown in place of an id that is too long."""
    text = fallback if fallback and len(node) > _LONGEST_NAME else short_name(node, _LONGEST_NAME)
    return link(text, "find", kind="node", name=node)


def tensor_link(key: str, text: str = "") -> Link:
    return link(short_name(text or key, _LONGEST_NAME), "find", kind="tensor", name=key)


def joined(parts: Sequence[str | Link], separator: str = ", ", most: int = 12) -> list[str | Link]:
    shown = [*parts[:most], f"and {len(parts) - most} more"] if len(parts) > most else parts
    return [piece for part in shown for piece in (separator, part)][1:]


def title(text: str, note: str = "") -> Block:
    return {"type": "title", "text": text, "note": note}


def heading(text: str) -> Block:
    return {"type": "heading", "text": text}


def text(*parts: Inline, tone: Tone = "") -> Block:
    worded = [for_the_page(part) if isinstance(part, str) else part for part in parts]
    return {"type": "text", "parts": worded, "tone": tone}


def code(text: str, diff: bool = False) -> Block:
    return {"type": "diff" if diff else "code", "text": text}


def facts(rows: Iterable[tuple[Inline, Inline]], title: str = "") -> list[Block]:
    """Names and values, under a heading. Rows with no value are left out."""
    shown = [row for row in rows if row[1]]
    table = [{"type": "facts", "rows": shown}]
    return ([heading(title), *table] if title else table) if shown else []


def buttons(*links: Link) -> Block:
    return {"type": "buttons", "links": links}


def form(
    button: Link, label: str, choices: Sequence[Choice] = (), text: str = "", hint: str = ""
) -> Block:
    """A field with its button, whose event gets what was typed as `value`.

    `choices` make a menu above it. The chosen one sets the field, and the event's `part`.
    """
    fields = {"label": label, "choices": choices, "text": text, "hint": hint}
    return {"type": "form", "button": button, **fields}


def section(title: str, blocks: Sequence[Block]) -> Block:
    """Folded until the reader opens it."""
    return {"type": "section", "title": title, "blocks": list(blocks)}


def histogram(counts: Sequence[int], low: str, high: str, marks: Sequence[float] = ()) -> Block:
    """`marks` are lines across it, each from 0 (the low end) to 1."""
    return {"type": "histogram", "counts": counts, "low": low, "high": high, "marks": marks}


def heat_map(cells: Sequence[Sequence[float | None]], caption: str) -> Block:
    return {"type": "heatMap", "cells": cells, "caption": caption}
