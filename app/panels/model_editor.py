"""Dialogs for a model that is no file: one typed in ONNX's text form, and one on the hub."""

import streamlit as st

from passlens.components import messages
from passlens.core.model.hub import HUB
from passlens.core.model.text_form import DEFAULT_OPSET
from passlens.core.support.errors import PasslensError

from ..state.bringing import open_model
from ..state.choices import TYPED
from ..state.visitor import Visitor

STARTER = """\
layer (float[batch, 2] x) => (float[batch, 2] y)
<float[2, 2] w = {1, 2, 3, 4}, float[2] b = {0.5, -0.5}>
{
    same = Identity(x)
    product = MatMul(same, w)
    sum = Add(product, b)
    y = LeakyRelu<alpha = 0.1>(sum)
}
"""
_EDITOR_HELP = (
    f"ONNX's text form: inputs => outputs, then <weights>, then a node a line. The opset is "
    f"{DEFAULT_OPSET} unless the text starts with a header. The page's link will hold the text."
)


def show(visitor: Visitor) -> None:
    """The dialog that is open, if any."""

    def close() -> None:
        visitor.dialog = ""

    if visitor.dialog == "text":
        st.dialog("Type a model", width="medium", on_dismiss=close)(_editor)(visitor)
    elif visitor.dialog == "hub" and not visitor.sources.is_shared:
        st.dialog("Open from the Hugging Face Hub", on_dismiss=close)(_hub)(visitor)


def _editor(visitor: Visitor) -> None:
    st.caption(messages.plain(_EDITOR_HELP))
    with st.form("typed model", border=False), st.container(key="model_editor"):
        current = visitor.choices.text if visitor.choices.model == TYPED else visitor.typed_text
        in_force = current or STARTER
        # Text that would not open is still there when the dialog is opened again.
        over, draft = visitor.drafts.get(TYPED, (None, ""))
        shown = draft if over == in_force else in_force
        text = st.text_area(
            "Model text", shown, key="model text", height=340, label_visibility="collapsed"
        )
        if not st.form_submit_button("Open", type="primary"):
            return
    try:
        visitor.open_text(text)
    except PasslensError as error:
        visitor.drafts[TYPED] = in_force, text
        messages.error(error)
        if line := _line_named(str(error), text):
            st.code(line, None)
        return
    visitor.dialog = ""
    st.rerun()


def _line_named(message: str, text: str) -> str:
    """The editor shows no line numbers, so the line at fault is shown again."""
    lines = enumerate(text.split("\n"), start=1)
    return next((line for n, line in lines if message.startswith((f"Line {n},", f"Line {n}:"))), "")


def _hub(visitor: Visitor) -> None:
    st.caption(
        "OWNER/REPO, or OWNER/REPO/FILE.onnx where it holds several models. "
        "Write REPO@REVISION for a branch, a tag or a commit."
    )
    with st.form("hub", border=False):
        name = st.text_input(
            "Hub name", placeholder="Xenova/all-MiniLM-L6-v2", label_visibility="collapsed"
        )
        if not st.form_submit_button("Open", type="primary"):
            return
    try:
        with st.spinner("Downloading"):
            open_model(visitor, [HUB + name.strip().removeprefix(HUB)])
    except PasslensError as error:
        messages.error(error)
        return
    visitor.dialog = ""
    st.rerun()
