"""The table of tensors: sortable, filterable, and linked to the graph."""

from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import pandas as pd
import streamlit as st

from passlens.core.shapes import BoundShapes
from passlens.core.shapes.bounds.table import COLUMNS, shape_rows, to_csv

_CONTROLS_HEIGHT = 44


def show(
    bound: BoundShapes,
    model_name: str,
    height: int,
    on_pick: Callable[[str], None],
    filter_field: dict[str, Any],
    weights_switch: dict[str, Any],
) -> None:
    """The last two hold the keywords that tie those controls to their values."""
    controls = st.container(horizontal=True, vertical_alignment="center")
    wanted = controls.text_input(
        "Filter the tensors",
        placeholder="Filter by name, type, formula or kind",
        label_visibility="collapsed",
        width=320,
        **filter_field,
    )
    rows = shape_rows(bound, controls.toggle("Weights too", **weights_switch))
    words = wanted.lower().split()
    rows = [
        row for row in rows if all(w in " ".join(map(str, row.values())).lower() for w in words)
    ]
    controls.space("stretch")
    controls.download_button(
        "CSV",
        lambda: to_csv(rows),
        f"{PurePath(model_name).stem}.shapes.csv",
        "text/csv",
        icon=":material/download:",
        on_click="ignore",
    )

    def picked() -> None:
        for position, _ in st.session_state["shape_table"]["selection"]["cells"]:
            on_pick(rows[position]["Tensor"])

    # As floats, since a bound can pass 64 bits.
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"Bytes": float})
    st.dataframe(
        table,
        height=height - _CONTROLS_HEIGHT,
        hide_index=True,
        row_height=26,
        placeholder="unbounded",
        column_config={"Bytes": st.column_config.NumberColumn(format="localized")},
        key="shape_table",
        on_select=picked,
        selection_mode="single-cell",
    )
