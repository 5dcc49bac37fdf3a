"""Freeing what a visitor held, once they have replaced it or left.

Streamlit would keep every upload and every callback until the session ends, and a disconnected
session until some other visitor leaves. This is the one module that reaches into its internals.
"""

import asyncio
import ctypes
import gc
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import ScriptRunContext, get_script_run_ctx

from .jobs import Jobs, wait_for_cancelled
from .visitor import Visitor

_SETTLE_SECONDS = 1  # for the script to end
_CANCEL_SECONDS = 60


class _Session(NamedTuple):
    context: ScriptRunContext
    jobs: Jobs


def before_run(visitor: Visitor) -> None:
    context = get_script_run_ctx()
    assert context is not None
    _while_connected(_Session(context, visitor.jobs))
    if st.session_state.get("uploads freed", 0) != visitor.uploads:
        st.session_state["uploads freed"] = visitor.uploads
        context.uploaded_file_mgr.remove_session_files(context.session_id)
        visitor.has_garbage = True


def after_run(visitor: Visitor) -> None:
    context = get_script_run_ctx()
    assert context is not None
    if visitor.has_garbage:
        visitor.has_garbage = False
        _forget_callbacks(context, keep=context.shared.widget_ids_this_run.snapshot())
        _collect_soon()


def _forget_callbacks(context: ScriptRunContext, keep: frozenset[str]) -> None:
    """A callback holds the page that it was made for, and so that page's model."""
    widgets = context.session_state._state._new_widget_state.widget_metadata
    for widget in widgets.keys() - keep:
        # A component's events come through a second widget, whose id holds the component's.
        if not any(kept in widget for kept in keep):
            del widgets[widget]


def _disconnected(session: _Session) -> None:
    session.jobs.drop_running()
    # The browser may come back. Past its time to live, the session could no longer be closed.
    grace = 0.9 * st.get_option("server.disconnectedSessionTTL")
    with suppress(RuntimeError):  # outside the server's event loop, it is closed already
        asyncio.get_running_loop().call_later(grace, _close_if_gone, session)


@st.cache_resource(scope="session", on_release=_disconnected, show_spinner=False)
def _while_connected(_session: _Session) -> _Session:
    """Streamlit releases a session's resources when its browser disconnects."""
    return _session


def _close_if_gone(session: _Session) -> None:
    server, context = runtime.get_instance(), session.context
    if server.is_active_session(context.session_id):
        return
    session.jobs.clear()
    server.close_session(context.session_id)
    # Streamlit's loop holds on to the last session that it served, so that is emptied too.
    context.session_state._state.clear()
    context.fragment_storage.clear()
    _forget_callbacks(context, keep=frozenset())
    _collect_soon()


def _collect_soon() -> None:
    timer = threading.Timer(_SETTLE_SECONDS, _collect)
    timer.daemon = True
    timer.start()


def _collect() -> None:
    wait_for_cancelled(_CANCEL_SECONDS)
    # Graphs are cyclic, and the collector goes by counts of objects, not by the bytes they hold.
    gc.collect()
    # glibc keeps freed memory for the thread that freed it, and each click has a new thread.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
