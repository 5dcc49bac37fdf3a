"""Live memory along the execution order, and peak memory against the bounds."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from passlens.core.shapes import BoundShapes
from passlens.core.shapes.bounds.maxima import Basis

_MIB = 1 << 20
_POINTS = 24
_UNBOUNDED = "Some tensors have no bound, so the memory has none. The inspector says which."


def _unit(sizes: Sequence[int]) -> tuple[str, int]:
    return ("MiB", _MIB) if max(sizes) >= 2 * _MIB else ("KiB", 1024)


def _axis(field: str, title: str) -> dict[str, Any]:
    return {"field": field, "type": "quantitative", "title": title}


def timeline(bound: BoundShapes, height: int, on_pick: Callable[[str], None]) -> None:
    live = [(node, size) for node, size in bound.timeline if size is not None]
    if not live or len(live) < len(bound.timeline):
        st.info(_UNBOUNDED)
        return
    unit, size_of_unit = _unit([size for _, size in live])
    points = [
        {
            "position": i,
            "end": i + 1,
            "node": node,
            "live": size / size_of_unit,
            "peak": node == bound.peak_node,
        }
        for i, (node, size) in enumerate(live)
    ]

    def picked() -> None:
        for point in st.session_state["timeline"]["selection"]["pick"]:
            on_pick(point["node"])

    chart = {
        "data": {"values": points},
        "mark": {"type": "rect", "cursor": "pointer"},
        "params": [{"name": "pick", "select": {"type": "point", "fields": ["node"]}}],
        "encoding": {
            "x": {
                **_axis("position", "Nodes in execution order; the peak is orange"),
                "scale": {"nice": False},
            },
            "x2": {"field": "end"},
            "y": _axis("live", f"Live {unit}, without weights"),
            "y2": {"datum": 0},
            "color": {"condition": {"test": "datum.peak", "value": "#ea6e14"}, "value": "#4c8df6"},
            "tooltip": [{"field": "node"}, {**_axis("live", unit), "format": ",.1f"}],
        },
    }
    st.vega_lite_chart(chart, height=height, key="timeline", on_select=picked)


def scaling(bound: BoundShapes, height: int, memory_field: dict[str, Any]) -> None:
    """`memory_field` holds the keywords that tie that field to its value."""
    if bound.peak_bytes is None:
        st.info(_UNBOUNDED)
        return
    by_batch, by_length, fit = st.columns([3, 3, 2], gap="medium")
    batch, length = (
        max((bound.symbols[name].max or 0 for name in bound.axes_on(basis)), default=None)
        for basis in (Basis.B, Basis.S)
    )
    if bound.decoding is not None:  # its mask is longer than the longest sequence
        length = length and (bound.bounds.max_seq or length)
    with by_batch:
        _curve("Max batch", batch, bound.peak_by_batch, height)
    with by_length:
        _curve("Max sequence", length, bound.peak_by_seq, height)
    budget = (
        fit.number_input("Memory for tensors (MiB)", 0, 10**9 - 1, step=256, **memory_field) * _MIB
    )
    if (decoding := bound.decoding) is not None:
        longest, at_once = (decoding.longest_that_fits(budget, as_prompt=p) for p in (False, True))
        fit.metric("Longest context that fits", "unknown" if longest is None else f"{longest:,}")
        prompt = "" if at_once is None else f" A prompt read at once fits up to {at_once:,}."
        fit.caption(f"A token at a time, at batch {decoding.batch:,}, without the weights.{prompt}")
        return
    if batch is None:
        verdict = "fits" if bound.peak_bytes <= budget else "does not fit"
        fit.metric("The batch is fixed", f"It {verdict}")
    else:
        largest = bound.largest_batch(budget)
        fit.metric("Largest batch that fits", "any" if largest is None else f"{largest:,}")
    fit.caption("Without the weights, and at the other bounds as they are.")


def _curve(
    title: str, now: int | None, peaks_at: Callable[[list[int]], list[int | None]], height: int
) -> None:
    if now is None:
        st.caption(f"{title} bounds no axis of this model's inputs.")
        return
    most = 4 * (now or 1)
    sizes = sorted({1, now or 1, *(max(1, most * i // _POINTS) for i in range(_POINTS + 1))})
    peaks = [
        (size, peak) for size, peak in zip(sizes, peaks_at(sizes), strict=True) if peak is not None
    ]
    unit, size_of_unit = _unit([peak for _, peak in peaks] or [0])
    encoding = {"x": _axis("size", title), "y": _axis("peak", f"Peak {unit}")}
    tooltip = [_axis("size", title), {**_axis("peak", unit), "format": ",.1f"}]
    current = {"type": "point", "filled": True, "size": 90, "color": "#ea6e14", "opacity": 1}
    chart = {
        "data": {"values": [{"size": size, "peak": peak / size_of_unit} for size, peak in peaks]},
        "encoding": {**encoding, "tooltip": tooltip},
        "layer": [
            {"mark": {"type": "line", "point": True}},
            {"mark": current, "transform": [{"filter": {"field": "size", "equal": now or 1}}]},
        ],
    }
    st.vega_lite_chart(chart, height=height)
