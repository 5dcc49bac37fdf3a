"""What the inspector and the ranked table say about the error of lower precision."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from passlens.core.facts import panel
from passlens.core.facts.panel import Block
from passlens.core.quantization.figures import TensorNoise, format_decibels
from passlens.core.support.text import format_error, format_number

_BARS = 48
_FARTHEST_END = 4  # times the largest magnitude
_ROW_HEIGHT = 26


def _format_share(share: float) -> str:
    return f"{format_error(100 * share)}%" if share else "none"


def tensor_blocks(tensor: TensorNoise, is_result: bool) -> list[Block]:
    rows = [("Own SNR", format_decibels(tensor.own.decibels))]
    if is_result:
        rows.append(("Accumulated", format_decibels(tensor.accumulated.decibels)))
    if tensor.span is None:
        rows.append(("Range", "stays float"))
    elif tensor.is_half:
        rows.append(("Overflow", _format_share(tensor.clipped)))
        rows.append(("Underflow", _format_share(tensor.underflow)))
    else:
        rows.append(("Range", " to ".join(map(format_number, tensor.span))))
        rows.append(("Clipped", _format_share(tensor.clipped)))
    return [*_histogram(tensor), *panel.facts(rows)]


def _histogram(tensor: TensorNoise) -> list[Block]:
    """The float model's values, with lines at the ends of the range."""
    values = tensor.values
    if not values.finite:
        return []
    # The far ends of fp16, or of a bias's int32, would squeeze all values into one bar.
    reach = _FARTHEST_END * max(-values.low, values.high)
    ends = [end for end in tensor.span or () if abs(end) <= reach]
    if tensor.is_half:
        ends = [end for end in ends if end * (values.high if end > 0 else values.low) > 0]
    low, high = min([values.low, *ends]), max([values.high, *ends])
    marks = [(end - low) / ((high - low) or 1) for end in ends]
    counts = values.histogram(low, high, _BARS)
    return [panel.histogram(counts, format_number(low), format_number(high), marks)]


def table(
    tensors: Sequence[TensorNoise],
    operator_of: Callable[[str], str],
    is_half: bool,
    height: int,
    on_pick: Callable[[TensorNoise], None],
) -> None:
    """A row for each tensor, in the order given."""
    lost = {"Overflow": "clipped", "Underflow": "underflow"} if is_half else {"Clipped": "clipped"}
    if not (is_half or any(tensor.span for tensor in tensors)):
        lost = {}  # no range is fixed, as under dynamic int8
    columns = {
        "Node": [tensor.node for tensor in tensors],
        "Operator": [operator_of(tensor.node) for tensor in tensors],
        "Own SNR": [tensor.own.decibels for tensor in tensors],
        "Accumulated SNR": [
            tensor.accumulated.decibels if tensor.accumulated.is_measured else math.nan
            for tensor in tensors
        ],
        "Lowest": [tensor.values.low for tensor in tensors],
        "Highest": [tensor.values.high for tensor in tensors],
        **{title: [getattr(tensor, name) for tensor in tensors] for title, name in lost.items()},
        "Tensor": [tensor.key for tensor in tensors],
    }
    formats: dict[str, Any] = {
        **dict.fromkeys(["Own SNR", "Accumulated SNR"], format_decibels),
        **dict.fromkeys(["Lowest", "Highest"], format_number),
        **dict.fromkeys(lost, _format_share),
    }

    def picked() -> None:
        for position, _ in st.session_state["noise_table"]["selection"]["cells"]:
            on_pick(tensors[position])

    st.dataframe(
        pd.DataFrame(columns).style.format(formats, na_rep=""),
        height=height,
        hide_index=True,
        row_height=_ROW_HEIGHT,
        placeholder="",
        key="noise_table",
        on_select=picked,
        selection_mode="single-cell",
    )
