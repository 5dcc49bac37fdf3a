"""A machine's roof with each node on it, and where the modelled time goes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

import streamlit as st

from passlens.core.shapes.bounds.costs import Work
from passlens.core.shapes.bounds.roofline import Roofline
from passlens.core.support.text import format_bytes, format_count, format_seconds, plural

Stages = Mapping[str, Roofline]  # by "Before" and "After", or only one of them

_GREY, _BLUE, _ORANGE = "#8a93a6", "#4c8df6", "#ea6e14"
_MOST_POINTS = 600  # of each stage
_MOST_OPERATORS = 7
_MOST_LABELS = 4
_LEGEND = {"orient": "bottom-right", "title": None, "offset": 4}


def roofline_chart(
    stages: Stages, selected: Collection[str], height: int, on_pick: Callable[[str, str], None]
) -> None:
    """`on_pick` gets the stage and the id of a clicked node."""
    points = [point for stage in stages for point in _points(stage, stages[stage], selected)]
    if not points:
        st.info("No node has FLOPs, so none has a place on the roofline.")
        return
    # A new key forgets the last click, so that the same point can be picked again.
    key = f"roofline_{hash(tuple(selected))}"

    def picked() -> None:
        for point in st.session_state[key]["selection"]["pick"]:
            on_pick(point["stage"], point["node"])

    st.vega_lite_chart(_chart(stages, points), height=height, key=key, on_select=picked)


def _points(stage: str, roofline: Roofline, selected: Collection[str]) -> list[dict[str, Any]]:
    """One for all the nodes of an operator that have the same FLOPs per byte, as layers do."""
    alike: defaultdict[object, list[Work]] = defaultdict(list)
    for work in roofline.nodes:
        if work.flops and work.bytes:
            alike[work.operator, f"{work.flops / work.bytes:.3g}"].append(work)
    groups = sorted(map(roofline.of, alike.values()), key=lambda group: -group.seconds)
    whole, points = roofline.seconds, []
    for rank, group in enumerate(groups):
        is_selected = any(work.node in selected for work in group.nodes)
        if rank < _MOST_POINTS or is_selected:
            first = max(group.nodes, key=roofline.machine.seconds)
            points.append(
                {
                    **_placed(stage, group),
                    "node": first.node,
                    "operator": first.operator,
                    "what": plural(len(group.nodes), f"{first.operator} node"),
                    "share": group.seconds / whole,
                    "selected": is_selected,
                }
            )
    return points


def _placed(stage: str, nodes: Roofline) -> dict[str, Any]:
    return {
        "stage": stage,
        "x": nodes.flops_per_byte,
        "y": nodes.flops / nodes.seconds / 1e9,
        "FLOPs": format_count(nodes.flops),
        "moved": format_bytes(nodes.bytes),
        "time": format_seconds(nodes.seconds),
    }


def _chart(stages: Stages, points: list[dict[str, Any]]) -> dict[str, Any]:
    machine = next(iter(stages.values())).machine
    wholes = [
        _placed(stage, each) | {"what": "The whole model"}
        for stage, each in stages.items()
        if each.flops and each.bytes
    ]
    intensities = [machine.ridge, *(point["x"] for point in points + wholes)]
    low, high = min(intensities) / 2, max(2 * max(intensities), 12 * machine.ridge)
    roof = [
        {"x": x, "y": min(machine.gflops, x * machine.bandwidth)}
        for x in (low, machine.ridge, high)
    ]
    floor = min(point["y"] for point in roof + wholes) / 1.5
    tooltip = [
        *({"field": name} for name in ("what", "stage", "FLOPs", "moved", "time")),
        {"field": "x", "title": "FLOPs per byte", "format": ",.3~r"},
    ]
    size = {"field": "share", "type": "quantitative", "legend": None}
    dots = {
        "mark": {"type": "point", "cursor": "pointer", "opacity": 0.85, "strokeWidth": 1.5},
        "params": [{"name": "pick", "select": {"type": "point", "fields": ["stage", "node"]}}],
        "encoding": {
            "size": {**size, "scale": {"domain": [0, 1], "range": [30, 1200]}},
            "stroke": _by_stage(stages),
            "fill": {
                "condition": {"test": "datum.stage == 'After'", "value": f"{_BLUE}88"},
                "value": "transparent",
            },
            "tooltip": tooltip,
        },
    }
    layers = [
        {"data": {"values": roof}, "mark": {"type": "line", "color": _GREY, "strokeWidth": 1.5}},
        _label(roof[1], "← bound by memory", align="right", dx=-6),
        _label(roof[1], "bound by compute →", align="left", dx=6),
        {
            "transform": [{"filter": "datum.selected"}],
            "mark": {"type": "circle", "size": 500, "color": _ORANGE, "opacity": 0.6},
        },
        {
            "data": {"values": wholes},
            "mark": {
                "type": "point",
                "shape": "diamond",
                "filled": True,
                "size": 110,
                "opacity": 1,
            },
            "encoding": {"color": _by_stage(stages), "tooltip": tooltip},
        },
        {
            "data": {"values": _labelled(points, list(stages)[-1])},
            "mark": {"type": "text", "align": "left", "dx": 9, "dy": 15, "color": _BLUE},
            "encoding": {"text": {"field": "operator"}},
        },
        dots,
    ]
    return {
        "data": {"values": points},
        "encoding": {
            "x": _log_axis("x", "FLOPs per byte. Circles are nodes, and ◆ is the model", low, high),
            "y": _log_axis("y", "GFLOP/s", floor, 4 * machine.gflops),
        },
        "layer": layers,
    }


def _labelled(points: list[dict[str, Any]], stage: str) -> list[dict[str, Any]]:
    """The slowest of a stage, as far as their labels stay apart."""
    chosen: list[dict[str, Any]] = []
    for point in points:
        if point["stage"] == stage and not any(1 / 4 < point["x"] / c["x"] < 4 for c in chosen):
            chosen.append(point)
    return chosen[:_MOST_LABELS]


def _label(at: Mapping[str, float], text: str, **placing: Any) -> dict[str, Any]:
    mark = {"type": "text", "text": text, "dy": -18, "color": _GREY, **placing}
    return {"data": {"values": [at]}, "mark": mark}


def _log_axis(field: str, title: str, low: float, high: float) -> dict[str, Any]:
    powers = [10.0**power for power in range(-12, 13) if low <= 10.0**power <= high]
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": {"type": "log", "domain": [low, high], "nice": False},
        "axis": {"values": powers, "format": ",~g", "titlePadding": 4},
    }


def _by_stage(stages: Stages, legend: object = None) -> dict[str, Any]:
    colours = [_GREY if stage == "Before" else _BLUE for stage in stages]
    scale = {"domain": list(stages), "range": colours}
    return {"field": "stage", "type": "nominal", "scale": scale, "legend": legend}


def time_chart(stages: Stages, height: int) -> None:
    """By operator. Those that only move data have no FLOPs, so this is where they show."""
    seconds = {
        stage: {operator: part.seconds for operator, part in each.by_operator().items()}
        for stage, each in stages.items()
    }
    ranked = sorted((-time, name) for each in seconds.values() for name, time in each.items())
    named = list(dict.fromkeys(name for _, name in ranked))[:_MOST_OPERATORS]
    totals: defaultdict[tuple[str, str], float] = defaultdict(float)
    for stage, each in seconds.items():
        for operator, time in each.items():
            totals[stage, operator if operator in named else "all others"] += time
    unit, factor = ("ms", 1e3) if max(totals.values(), default=0) >= 1e-3 else ("µs", 1e6)
    rows = [
        {"stage": stage, "operator": operator, "time": time * factor}
        for (stage, operator), time in totals.items()
    ]
    amount = {"field": "time", "type": "quantitative", "title": f"Modelled time ({unit})"}
    chart = {
        "data": {"values": rows},
        "mark": "bar",
        "encoding": {
            "x": {**amount, "axis": {"tickCount": 4, "titlePadding": 4}},
            "y": {
                "field": "operator",
                "type": "nominal",
                "title": None,
                "sort": [*named, "all others"],
                "axis": {"labelLimit": 110, "labelOverlap": False},
            },
            "yOffset": {"field": "stage", "sort": list(stages)},
            "color": _by_stage(stages, _LEGEND if len(stages) > 1 else None),
            "tooltip": [{"field": "operator"}, {"field": "stage"}, {**amount, "format": ",.3~r"}],
        },
    }
    st.vega_lite_chart(chart, height=height)
