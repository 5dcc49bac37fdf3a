"""Where a model comes from: the library, an upload, a path, the text editor or the hub."""

from collections import Counter

import streamlit as st

from ..state import launch
from ..state.bringing import open_model
from ..state.choices import TYPED
from ..state.page import Page
from ..state.references import is_own, name_of
from ..state.widgets import showing
from .file_fields import model_fields


def show(page: Page) -> None:
    visitor, titles = page.visitor, _titles(page)
    st.selectbox(
        "Model",
        list(titles),
        format_func=titles.__getitem__,
        label_visibility="collapsed",
        **showing("model", page.choices.model, visitor.switch_to),
    )
    model_fields("model", "Upload a model", "…or a path on this machine", open_model)
    with st.container(horizontal=True, gap="medium", key="model_sources"):
        st.button(
            "Edit the text" if page.choices.model == TYPED else "Type a model",
            type="tertiary",
            icon=":material/edit:",
            on_click=setattr,
            args=(visitor, "dialog", "text"),
        )
        if not visitor.sources.is_shared:
            st.button(
                "From the hub",
                type="tertiary",
                icon=":material/cloud_download:",
                on_click=setattr,
                args=(visitor, "dialog", "hub"),
            )


def _titles(page: Page) -> dict[str, str]:
    """The models that this tab has had, and the library's. No two have one title."""
    library, current = launch.settings.library.titles, page.choices.model
    titles, taken = {}, Counter(library.values())
    for model in dict.fromkeys([*page.visitor.earlier, current]):
        if model == TYPED or is_own(model):
            title = "Typed model" if model == TYPED else name_of(model)
            taken[title] += 1
            titles[model] = title + (f" ({taken[title]})" if taken[title] > 1 else "")
    return dict(reversed(titles.items())) | library
