"""A dialog for a pass's options, built from its dataclass fields."""

from dataclasses import replace
from typing import Any

import streamlit as st

from passlens.components import messages
from passlens.core.rewrite import Pass, Pipeline
from passlens.core.rewrite.options import Option, options_of, quote
from passlens.core.rewrite.pipeline import Slot
from passlens.core.support.errors import PasslensError

from ..state.events import use_passes
from ..state.page import Page


def options_dialog(page: Page) -> None:
    visitor, board = page.visitor, page.choices.switchboard()
    assert visitor.editing is not None
    slot = Slot(*visitor.editing)
    configured = board.options_at(slot)

    def close() -> None:
        visitor.editing = None

    @st.dialog(slot.name, on_dismiss=close)
    def dialog() -> None:
        st.caption(messages.plain(configured.summary()))
        with st.form("options", border=False):
            shared = {*options_of(Pass), "may-be-empty"}  # a pass's own options come first
            options = sorted(options_of(type(configured)).values(), key=lambda o: o.name in shared)
            entered = {option: _field(option, configured) for option in options}
            if not st.form_submit_button("Apply", type="primary"):
                return
        try:
            new = replace(configured, **{o.field: _read(o, slot, v) for o, v in entered.items()})
            changed = board.with_options(slot, new)
            # So that a mistake is shown beside its field.
            page.workspace.run(changed.pipeline, replace(visitor.data, bounds=page.bounds))
        except PasslensError as error:
            messages.error(error)
            return
        use_passes(page, changed, rewrite=0)
        close()
        st.rerun()

    dialog()


def _field(option: Option, configured: Pass) -> Any:
    value = getattr(configured, option.field)
    label, explanation = option.name, messages.plain(option.help)
    if option.kind == "flag":
        return st.toggle(label, value, help=explanation)
    if option.kind == "choice":
        index = option.choices.index(value) if value in option.choices else None
        return st.selectbox(label, option.choices, index, help=explanation)
    if option.kind == "text":
        return st.text_area(label, value or "", placeholder=option.help, help=explanation)
    if option.kind == "list":
        lines = "\n".join(value or ())
        return st.text_area(f"{label} (one a line)", lines, 68, placeholder=option.help)
    if option.kind == "sizes":
        return st.text_input(label, option.write(value), placeholder="batch=1", help=explanation)
    return st.text_input(label, "" if value is None else str(value), help=explanation)


def _read(option: Option, slot: Slot, entered: Any) -> Any:
    if option.kind in ("flag", "choice"):
        return entered
    if not entered.strip():
        return () if option.kind == "list" else option.default
    if option.kind == "list":
        return tuple(line.strip() for line in entered.splitlines() if line.strip())
    written = entered if option.kind == "sizes" else f"{option.name}={quote(entered.strip())}"
    return getattr(Pipeline.parse(f"{slot.name}{{{written}}}").entries[0], option.field)
