"""Freeing what a visitor held, once they have replaced it or left.

Streamlit would keep every upload and every callback until the session ends, and a disconnected
session until some other visitor leaves.
"""

import asyncio
import ctypes
import gc
import sys
import threading
import time
from contextlib import suppress

import streamlit as st

from ..streamlit_internals import Session
from .jobs import wait_for_cancelled
from .visitor import Visitor

_SETTLE_SECONDS = 1  # for the script to end
_CANCEL_SECONDS = 60
_REST_FACTOR = 9  # a collection stops every visitor, so it gets a tenth of the time at most

_is_wanted = threading.Event()


def before_run(visitor: Visitor) -> None:
    _while_connected(Session(), visitor)
    if st.session_state.get("uploads freed", 0) != visitor.uploads:
        st.session_state["uploads freed"] = visitor.uploads
        Session().forget_uploads()
        visitor.sources.has_garbage = True


def after_run(visitor: Visitor) -> None:
    # A request that left before this page arrived holds the values of widgets that are gone, and
    # Streamlit would report each as a change. A button's is always a click, so its callback stays,
    # unless there is memory to free: it holds the page that it was made for, and so its model.
    Session().forget_old_callbacks(of_buttons=visitor.sources.has_garbage)
    if visitor.sources.has_garbage:
        visitor.sources.has_garbage = False
        _is_wanted.set()


def _disconnected(held: tuple[Session, Visitor]) -> None:
    session, visitor = held
    visitor.jobs.drop_running()
    # The browser may come back. Past its time to live, the session could no longer be closed.
    grace = 0.9 * st.get_option("server.disconnectedSessionTTL")
    with suppress(RuntimeError):  # outside the server's event loop, it is closed already
        asyncio.get_running_loop().call_later(grace, _close_if_gone, session, visitor)


@st.cache_resource(scope="session", on_release=_disconnected, show_spinner=False)
def _while_connected(_session: Session, _visitor: Visitor) -> tuple[Session, Visitor]:
    """Streamlit releases a session's resources when its browser disconnects."""
    return _session, _visitor


def _close_if_gone(session: Session, visitor: Visitor) -> None:
    if not session.is_connected():
        visitor.jobs.clear()
        visitor.sources.release_all()
        session.close()
        if visitor.sources.has_garbage:  # one who brought nothing is not worth stopping the others
            _is_wanted.set()


def _collect_when_wanted() -> None:
    """One collection serves all who asked since the last, such as a class that leaves at once."""
    while _is_wanted.wait():
        _is_wanted.clear()
        time.sleep(_SETTLE_SECONDS)
        wait_for_cancelled(_CANCEL_SECONDS)
        start = time.thread_time()
        _collect()
        time.sleep(_REST_FACTOR * (time.thread_time() - start))


def _collect() -> None:
    # Graphs are cyclic, and the collector goes by counts of objects, not by the bytes they hold.
    gc.collect()
    # glibc keeps freed memory for the thread that freed it, and each click has a new thread.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


threading.Thread(target=_collect_when_wanted, name="collector", daemon=True).start()
