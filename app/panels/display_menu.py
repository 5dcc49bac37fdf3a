"""How the graph is drawn, and saving it as a picture."""

from functools import partial
from pathlib import PurePath
from typing import Any

import streamlit as st

from passlens.core.drawing.export import FORMATS, export
from passlens.core.drawing.view import View
from passlens.core.support.cache import Cache

from ..state.page import Page
from ..state.widgets import choosing, showing

_BLOCKS = {"overview": "Overview", "open": "Open all", "closed": "Collapse all"}
_SIZES = {"formulas": "Formulas", "bounds": "Bounds"}
_DIFFS = {"merged": "One graph", "panes": "Side by side"}


def show(page: Page, view: View, theme: str, cache: Cache) -> None:
    if len(view.sides) > 1:
        form = "panes" if len(view.scenes) > 1 else "merged"
        _switch("Diff", _DIFFS, showing("diff", form, lambda new: page.visitor.choose(diff=new)))
    _switch("Sizes on the edges", _SIZES, choosing("sizes"))
    _switch("Blocks", _BLOCKS, choosing("blocks", opened=(), closed=(), reveal=""))
    st.toggle("Hide shape arithmetic", **choosing("hide_shape_arithmetic"))
    st.toggle("Draw Quantize/Dequantize pairs as badges", **choosing("quant_badges"))
    if len(view.sides) > 1:
        st.toggle("Hide what is far from any change", **choosing("changes_only"))
    with st.container(horizontal=True):
        for suffix, mime in FORMATS.items():
            st.download_button(
                suffix.upper(),
                page.visitor.sources.turns.as_job(partial(export, view, suffix, theme, cache)),
                f"{PurePath(page.model_name).stem}.{suffix}",
                mime,
                icon=":material/download:",
                on_click="ignore",
            )


def _switch(label: str, names: dict[str, str], binding: dict[str, Any]) -> None:
    st.segmented_control(
        label, list(names), format_func=names.__getitem__, required=True, **binding
    )
