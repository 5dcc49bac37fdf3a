"""Freeing what a visitor held, once they have replaced it or left.

Streamlit keeps a disconnected session for `server.disconnectedSessionTTL` seconds in case the
browser comes back, and then drops it only when another visitor happens to leave.
"""

import asyncio
import gc
import threading
from contextlib import suppress
from typing import NamedTuple

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from .jobs import Jobs

_SETTLE_SECONDS = 1  # for cancelled jobs and a stopped script to end


class _Session(NamedTuple):
    id: str
    jobs: Jobs


def collect_soon() -> None:
    """Graphs are cyclic, and the collector counts objects, not the bytes that they hold."""
    timer = threading.Timer(_SETTLE_SECONDS, gc.collect)
    timer.daemon = True
    timer.start()


def free_on_departure(jobs: Jobs) -> None:
    if (context := get_script_run_ctx()) is not None:
        _while_connected(_Session(context.session_id, jobs))


def _disconnected(session: _Session) -> None:
    session.jobs.drop_running()
    # Just before Streamlit forgets the session, after which it could no longer be closed.
    grace = 0.9 * st.get_option("server.disconnectedSessionTTL")
    with suppress(RuntimeError):  # outside the server's event loop, it is closed already
        asyncio.get_running_loop().call_later(grace, _close_if_gone, session)


@st.cache_resource(scope="session", on_release=_disconnected, show_spinner=False)
def _while_connected(_session: _Session) -> _Session:
    """Streamlit releases a session's resources when its browser disconnects."""
    return _session


def _close_if_gone(session: _Session) -> None:
    server = runtime.get_instance()
    if not server.is_active_session(session.id):
        session.jobs.clear()
        server.close_session(session.id)
        collect_soon()
