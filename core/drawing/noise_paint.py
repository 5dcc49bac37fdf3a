"""Colouring a graph by the error of lower precision."""

import math
from collections.abc import Collection, Sequence
from typing import Literal

from ..quantization.figures import format_decibels
from ..quantization.noise import NoiseReport
from .paint import heat_colour
from .view import Paint

_SPARED = "#2563a8"
# The hottest colour is for the worst node, but never for an error as small as fp16's rounding.
_HOTTEST_AT_MOST = 30.0
_COLD_FROM = 50.0


def noise_paint(
    report: NoiseReport, error: Literal["own", "accumulated"], spared: Collection[str]
) -> Paint:
    """The lower a node's signal-to-noise ratio, the hotter. A block shows its worst node's.

    Spared nodes are marked, and counted on their blocks.
    """
    figures: dict[str, float] = {}
    for tensor in report.results.values():
        noise = tensor.own if error == "own" else tensor.accumulated
        figures[tensor.node] = min(noise.decibels, figures.get(tensor.node, math.inf))
    hottest = max(min([_HOTTEST_AT_MOST, *figures.values()]), 0)
    in_float = set(spared)

    def paint(nodes: Sequence[str]) -> tuple[str, str]:
        worst = min((figures[node] for node in nodes if node in figures), default=math.inf)
        if error == "own" and nodes and in_float.issuperset(nodes):
            return _SPARED, "kept in float"
        count = len(in_float.intersection(nodes))
        kept = [f"{count} kept" if len(nodes) > 1 else "kept in float"] if count else []
        if worst == math.inf:
            return _SPARED if count else heat_colour(0), "".join(kept)
        colour = heat_colour((_COLD_FROM - worst) / (_COLD_FROM - hottest))
        return colour, ", ".join([format_decibels(worst), *kept])

    return paint
