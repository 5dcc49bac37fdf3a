"""The row of view tabs."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..state.widgets import choosing
from ..views import VIEWS


def view_bar() -> DeltaGenerator:
    """Its right end takes the view's own controls."""
    bar = st.container(horizontal=True, vertical_alignment="center", key="view_bar")
    bar.segmented_control(
        "View",
        list(VIEWS),
        format_func=VIEWS.__getitem__,
        required=True,
        label_visibility="collapsed",
        **choosing("view", scope=""),
    )
    bar.space("stretch")
    return bar
