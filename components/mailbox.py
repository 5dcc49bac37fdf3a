"""The one channel for the components' events. It delivers each once, and all in their order.

Streamlit keeps only the newest trigger of a component, and drops even that when the next click
stops the run. So events travel as state, which comes again with every request: the browser numbers
them and holds them until it hears that they were handled, and a number is handled only once.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

import streamlit as st

from passlens.core.report.bundle import script

Event = dict[str, Any]
Handler = Callable[[Event], None]

_mount = st.components.v2.component("passlens_mailbox", js=script("mailbox/mount.js"))


class Mailbox:
    def __init__(self) -> None:
        self.handled = 0  # the number of the last event that was
        self.handlers: dict[str, Handler] = {}  # by the component's key
        self._drawn: set[str] = set()
        self._lock = threading.Lock()  # a run that was stopped can still be here

    def listen(self, key: str, handler: Handler) -> None:
        self.handlers[key] = handler
        self._drawn.add(key)

    def deliver(self, letters: Iterable[dict[str, Any]]) -> None:
        with self._lock:
            self._drawn = set()
            for letter in letters:
                if letter["number"] <= self.handled:
                    continue
                try:
                    if handler := self.handlers.get(letter["to"]):
                        handler(letter["event"])
                except Exception:
                    self.handled = letter["number"]  # or every later run would fail on it too
                    raise
                # Not reached if Streamlit stops the handler, so that the next run takes it up.
                self.handled = letter["number"]

    def forget_undrawn(self) -> None:
        """A handler holds the page that it was made for, and so that page's model."""
        self.handlers = {key: self.handlers[key] for key in self._drawn.copy()}


def current_mailbox() -> Mailbox:
    mailbox: Mailbox = st.session_state.setdefault("mailbox of events", Mailbox())
    return mailbox


def deliver_events() -> None:
    """Call the handlers that the last run drew. Once a run, before anything reads the choices."""
    mailbox = current_mailbox()
    state = _mount(
        key="mailbox", data=[{"handled": mailbox.handled}], on_letters_change=lambda: None
    )
    mailbox.deliver(state.get("letters") or ())
