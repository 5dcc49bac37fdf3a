"""Colouring one model's graph by what its nodes cost."""

from streamlit.delta_generator import DeltaGenerator

from passlens.core.drawing.paint import cost_paint
from passlens.core.drawing.view import Side

from ..state.page import Page
from ..state.widgets import choosing
from .graph_area import Colouring

_NAMES = {
    "operator": "By operator",
    "flops": "By FLOPs",
    "parameters": "By parameters",
    "bytes": "By live memory",
}


def colour_menu(page: Page, bar: DeltaGenerator, side: Side) -> Colouring:
    bar.selectbox(
        "Colour",
        list(_NAMES),
        format_func=_NAMES.__getitem__,
        label_visibility="collapsed",
        width=138,
        **choosing("colour"),
    )
    return Colouring(page.choices.colour, cost_paint(side.bound, page.choices.colour))
