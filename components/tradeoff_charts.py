"""Accuracy against size, and against time, with a point for each precision."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from passlens.core.timing.tradeoffs import Point

_MIB = 1 << 20
_COLOURS = ["#7a8599", "#4c8df6", "#ea6e14", "#2f9e63", "#a45ee5", "#d6456b"]
_LEGEND = {"orient": "right", "title": None, "offset": 6}
# Good models differ only in how many nines their cosine starts with, so the axis counts those.
_MOST_NINES = 5
_NINES_LABEL = (
    f"datum.value >= {_MOST_NINES} ? '≈ 1' : format(1 - pow(10, -datum.value), '.{_MOST_NINES}~f')"
)


def tradeoff_charts(
    points: Sequence[Point], current: str, height: int, on_pick: Callable[[str], None]
) -> None:
    """`current` is the pipeline to mark, and `on_pick` gets that of a clicked point."""
    is_large = max(point.weight_bytes or 0 for point in points) >= 2 * _MIB
    unit, bytes_in_unit = ("MiB", _MIB) if is_large else ("KiB", 1024)
    rows = [
        {
            "number": number,
            "label": point.label,
            "form": point.form,
            "current": point.passes == current,
            "nines": -math.log10(min(max(1 - point.cosine, 10**-_MOST_NINES), 1)),
            "size": point.weight_bytes / bytes_in_unit,
            "ms": point.ms,
            **dict(zip(("cosine", "weights", "time"), point.figures(), strict=True)),
        }
        for number, point in enumerate(points)
        if point.cosine is not None and point.weight_bytes is not None
    ]
    axes = {"size": f"Weights ({unit})", "ms": "Time (ms)"}
    for column, (field, title) in zip(st.columns(2), axes.items(), strict=True):
        # A new key forgets the last click, so that the same point can be picked again.
        key = f"tradeoffs_{field}_{hash(current)}"

        def picked(key: str = key) -> None:
            for row in st.session_state[key]["selection"]["pick"]:
                on_pick(points[row["number"]].passes)

        chart = _chart([row for row in rows if row[field] is not None], field, title)
        column.vega_lite_chart(chart, height=height, key=key, on_select=picked)


def _chart(rows: list[dict[str, Any]], field: str, title: str) -> dict[str, Any]:
    # Points can lie on top of each other, so they are hollow, and a legend stands for labels.
    by_form = {"field": "form", "type": "nominal", "sort": None, "legend": _LEGEND}
    dots = {
        "mark": {"type": "point", "size": 90, "opacity": 1, "cursor": "pointer"},
        "params": [{"name": "pick", "select": {"type": "point", "fields": ["number"]}}],
        "encoding": {"color": {**by_form, "scale": {"range": _COLOURS}}, "shape": by_form},
    }
    halo = {
        "mark": {"type": "circle", "size": 600, "color": "#888", "opacity": 0.35},
        "transform": [{"filter": "datum.current"}],
    }
    lowest = math.floor(min((row["nines"] for row in rows), default=0))
    nines = list(range(min(lowest, _MOST_NINES - 1), _MOST_NINES + 1))
    widest = max((row[field] for row in rows), default=0) or 1
    return {
        "data": {"values": rows},
        "encoding": {
            "x": {
                "field": field,
                "type": "quantitative",
                "title": title,
                "scale": {"domain": [0, 1.05 * widest], "nice": False},
                "axis": {"tickCount": 6, "titlePadding": 4},
            },
            "y": {
                "field": "nines",
                "type": "quantitative",
                "title": "Cosine",
                "scale": {"domain": [nines[0], nines[-1] + 0.3], "nice": False},
                "axis": {"values": nines, "labelExpr": _NINES_LABEL},
            },
            "tooltip": [{"field": name} for name in ("label", "cosine", "weights", "time")],
        },
        "layer": [halo, dots],
    }
