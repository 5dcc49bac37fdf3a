"""Choosing the tokenizer or the preprocessor, for a model that takes text or images."""

import streamlit as st

from passlens.components.messages import plain
from passlens.core.inputs import Samples
from passlens.core.inputs.batching import Batcher
from passlens.core.inputs.preparation import UNPREPARED_IMAGES
from passlens.core.model.origin import PREPROCESSOR, TOKENIZER

from ..state.bringing import set_companion
from ..state.page import Page
from ..state.references import name_of, to_place
from ..state.widgets import reporting_errors, text_field

_FILES = {"tokenizer": TOKENIZER, "preprocessor": PREPROCESSOR}


def preparation_field(page: Page, key: str, samples: Samples | None) -> None:
    """It goes under an upload field, which takes these files too."""
    original, visitor = page.run.original, page.visitor
    field = page.workspace.remember("needs", original, lambda: Batcher(original.model).needs())
    if field is None:
        return

    def forget() -> None:
        with reporting_errors():
            set_companion(field, visitor, ())

    for reference in getattr(page.choices, field):
        label = plain(f"{field.capitalize()}: {name_of(reference)}")
        st.button(
            label, f"{key} {field}", type="tertiary", icon=":material/close:", on_click=forget
        )
        return

    def typed(text: str) -> None:
        if place := text.strip().strip('"'):
            set_companion(field, visitor, [to_place(place)])

    advice = f"Unless the model's {_FILES[field]} lies with it, upload that here too."
    if samples and samples.has_unprepared_images:
        advice = f"{UNPREPARED_IMAGES} Upload that file here too."
    st.caption(plain(advice), width=380)
    if not visitor.sources.is_shared:
        label, example = f"Or name the {field}", "A file, its folder, or OWNER/REPO on the hub"
        text_field(label, f"{key}_{field}", "", typed, placeholder=example)
