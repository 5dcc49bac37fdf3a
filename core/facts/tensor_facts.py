"""The inspector's account of a tensor: its bound shape, and its values where they are known."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ..drawing.view import Side
from ..model import MissingTensor, constant_tensor
from ..model.tensors import describe_tensor
from ..shapes.bounds.labels import dim_formula, formula_label, shape_label
from ..shapes.inference.trails import Trails
from ..support.text import format_bytes, format_number, or_unbounded
from ..workspace.outputs import describe_value, element_text, entries_text
from ..workspace.tensor_summary import heat_map, is_numeric, sample_of, slice_count, summarise
from . import panel
from .panel import Block, Inline, Link, link, node_link, tensor_link

_LISTED_UP_TO = 32  # elements


def tensor_line(side: Side, value: ir.Value) -> list[str | Link]:
    """A link to the tensor, with its type and shape below."""
    tensor, stored = side.bound[value], constant_tensor(value)
    shapes = dict.fromkeys([shape_label(tensor, dim_formula), shape_label(tensor)])
    shape = "\n".join(shapes) if stored is None else describe_tensor(stored, 60)
    return [tensor_link(side.index.key_of[value], str(value.name)), f"\n{tensor.type_name} {shape}"]


def tensor_blocks(side: Side, key: str) -> list[Block]:
    stored = stored_tensor(side.index.tensors[key])
    blocks = shape_blocks(side, key, Trails(side.bound.shapes.__getitem__))
    return blocks + ([] if stored is None else value_blocks(stored.numpy()))


def stored_tensor(value: ir.Value) -> ir.TensorProtocol | None:
    stored = value.const_value or constant_tensor(value)
    return None if isinstance(stored, MissingTensor) else stored


def shape_blocks(side: Side, key: str, trails: Trails) -> list[Block]:
    """All but the values. `trails` may be shared by the tensors of one side."""
    value = side.index.tensors[key]
    tensor, maker = side.bound[value], value.producer()
    readers = [node_link(str(node.name)) for node in value.consumers()]
    elements = None if tensor.is_weight else side.bound.shapes[value].elements
    rows: list[tuple[Inline, Inline]] = [
        ("Type", tensor.type_name or "unknown"),
        ("Shape", formula_label(tensor)),
        ("Bound", "" if tensor.is_weight else shape_label(tensor)),
        ("Bytes", or_unbounded(tensor.bytes, format_bytes)),
        ("Bound lost at", node_link(tensor.lost_at) if tensor.lost_at else ""),
        ("Holds", ", ".join("?" if e is None else str(e) for e in elements or ())),
        ("Quantized", str(tensor.quantization or "")),
        ("Made by", node_link(str(maker.name)) if maker else ""),
        ("Read by", panel.joined(readers, "\n")),
    ]
    kind = "Tensor" if tensor.container is None else "Value"
    role = "Weight" if tensor.is_weight else "Input" if value.is_graph_input() else kind
    blocks = [panel.title(role, str(value.name)), *panel.facts(rows)]
    return blocks + panel.facts(_dimension_rows(side, value, trails), "Where each size comes from")


def _dimension_rows(side: Side, value: ir.Value, trails: Trails) -> list[tuple[Inline, Inline]]:
    tensor = side.bound[value]
    rows: list[tuple[Inline, Inline]] = []
    for axis, dim in enumerate(() if tensor.is_weight else tensor.dims or ()):
        first = trails.first_holder(value, axis)
        maker = first.producer()
        source = node_link(str(maker.name)) if maker else tensor_link(side.index.key_of[first])
        formula = f"{'' if dim.exact else '≤ '}{dim.expr}"
        limit = "unbounded" if dim.max is None else f"at most {dim.max}"
        limit += " (assumed)" if dim.assumed else ""
        traced = link(formula, "dimension", axis=axis)
        is_fixed = dim.expr == str(dim.max) and dim.exact
        notes = "" if is_fixed else f", {limit}" + f" ({dim.kind.words})" * bool(dim.max)
        rows.append((f"axis {axis}", [traced, notes, ", from ", source]))
    return rows


def value_blocks(
    value: Any, slice_number: int | None = None, marks: Sequence[float] = ()
) -> list[Block]:
    """Statistics and pictures. `marks` are values to point out on the histogram.

    With a `slice_number`, buttons send "slice" events to leaf through the heat maps.
    """
    blocks = [panel.heading("Values")]
    if isinstance(value, dict):
        return [*blocks, panel.code(entries_text(value, _LISTED_UP_TO, "\n") or "empty")]
    if not isinstance(value, np.ndarray):
        items = [
            entries_text(item, _LISTED_UP_TO) if isinstance(item, dict) else describe_value(item)
            for item in (value or [])[:_LISTED_UP_TO]
        ]
        return [*blocks, *panel.facts((str(position), text) for position, text in enumerate(items))]
    if value.size <= _LISTED_UP_TO or not is_numeric(value):
        shown = [element_text(item) for item in value.flat[:_LISTED_UP_TO]]
        blocks.append(panel.code(", ".join(shown + ["…"] * (value.size > len(shown))) or "empty"))
    if not is_numeric(value) or value.size < 2:
        return blocks
    blocks += _statistics(value, marks)
    place, cells = heat_map(value, slice_number or 0)
    blocks.append(panel.heat_map(cells, f"Slice {place}"))
    if slice_number is not None and slice_count(value) > 1:
        neighbours = {"Previous slice": slice_number - 1, "Next slice": slice_number + 1}
        count = slice_count(value)
        blocks.append(
            panel.buttons(*(link(t, "slice", number=n % count) for t, n in neighbours.items()))
        )
    return blocks


def summary_blocks(weight: NDArray[Any]) -> list[Block]:
    """Statistics alone, for a page that is passed on. A large weight's are those of a sample."""
    if not is_numeric(weight) or weight.size < 2:
        return []
    sample = sample_of(weight)
    note = f"From {sample.size:,} of its {weight.size:,} values, with the least and the greatest."
    notes = [panel.text(note, tone="muted")] if sample.size < weight.size else []
    return [panel.heading("Summary of its values"), *notes, *_statistics(sample)]


def _statistics(value: NDArray[Any], marks: Sequence[float] = ()) -> list[Block]:
    blocks: list[Block] = []
    summary = summarise(value)
    if summary.finite:
        low, high = format_number(summary.low), format_number(summary.high)
        spread = f"{format_number(summary.mean)} ± {format_number(summary.deviation)}"
        width = summary.high - summary.low or 1
        shares = [min(max((mark - summary.low) / width, 0), 1) for mark in marks]
        blocks += panel.facts([("Range", f"{low} to {high}"), ("Mean", spread)])
        blocks.append(panel.histogram(summary.histogram, low, high, shares))
    counts = {"Zeros": summary.zeros, "NaN": summary.nans, "Infinite": summary.infinities}
    rows = ((name, f"{count:,} of {value.size:,}") for name, count in counts.items())
    return blocks + panel.facts(rows)
