"""Colouring a graph by a figure for each node."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from ..shapes import BoundShapes
from ..support.text import format_bytes, format_count, plural
from .view import Paint

# From cool grey to deep red. White titles stay readable on every one.
_RAMP = np.array([(122, 134, 154), (176, 122, 40), (208, 84, 24), (168, 20, 48)])
_GROUP_COLOURS = ("#2563c9", "#b8560f", "#1a7f4b", "#8a3fb8", "#0e7c8c", "#b8306e", "#77700f")
_MIXED_COLOUR = "#44507a"


def heat(
    figures: Mapping[str, float],
    describe: Callable[[float], str],
    combine: Callable[[Iterable[float]], float] = sum,
) -> Paint:
    """The larger a node's figure, the hotter its card. A block combines its nodes' figures."""
    largest = max(filter(math.isfinite, figures.values()), default=0) or 1

    def paint(nodes: Sequence[str]) -> tuple[str, str]:
        known = [figures[node] for node in nodes if node in figures]
        if not known:
            return heat_colour(0), ""
        figure = combine(known)
        # The root spreads out the many small figures.
        return heat_colour(math.sqrt(max(figure, 0) / largest)), describe(figure)

    return paint


def heat_colour(share: float) -> str:
    stops = np.linspace(0, 1, len(_RAMP))
    return "#" + "".join(f"{round(np.interp(share, stops, channel)):02x}" for channel in _RAMP.T)


def warning(notes: Mapping[str, str], otherwise: Paint | None = None) -> Paint:
    """Marks the nodes that have a fault, and the blocks that hold them."""

    def paint(nodes: Sequence[str]) -> tuple[str, str] | None:
        note = next((notes[node] for node in nodes if node in notes), None)
        if note is None:
            return otherwise(nodes) if otherwise else None
        return "#c2185b", f"! {note}"

    return paint


def by_group(
    groups: Sequence[tuple[str, Iterable[str]]], others: Collection[str], others_name: str
) -> Paint:
    """A colour for each named group of nodes, and grey for the `others`."""
    number_of = {node: number for number, (_, nodes) in enumerate(groups) for node in nodes}

    def paint(nodes: Sequence[str]) -> tuple[str, str] | None:
        numbers = {number_of[node] for node in nodes if node in number_of}
        outside = sum(node in others for node in nodes)
        if not numbers:
            return (heat_colour(0), others_name) if outside else None
        if len(numbers) == 1 and not outside:
            number = numbers.pop()
            return _GROUP_COLOURS[number % len(_GROUP_COLOURS)], groups[number][0]
        rest = f", {outside} on {others_name}" if outside else ""
        return _MIXED_COLOUR, plural(len(numbers), "group") + rest

    return paint


def cost_paint(bound: BoundShapes, cost: str) -> Paint:
    """By "flops", "parameters" or live "bytes", or else only the nodes that have a shape error."""
    notes = {"error": "shape error", "bound": "bound too large"}
    faults = {p.node: notes[p.kind] for p in bound.problems if p.node and p.kind in notes}
    if cost == "flops":
        return warning(faults, heat(_known(bound.node_flops), _described(format_count, "FLOPs")))
    if cost == "parameters":
        return warning(faults, heat(bound.node_parameters, _described(format_count, "parameters")))
    if cost == "bytes":
        live = _known(dict(bound.timeline))
        return warning(faults, heat(live, _described(format_bytes, "live"), max))
    return warning(faults)


def _known(figures: Mapping[str, int | None]) -> dict[str, float]:
    return {node: math.inf if figure is None else figure for node, figure in figures.items()}


def _described(write: Callable[[float], str], unit: str) -> Callable[[float], str]:
    return lambda figure: f"{write(figure)} {unit}" if math.isfinite(figure) else "unbounded"
