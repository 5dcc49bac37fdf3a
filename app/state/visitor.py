"""One visitor's state: their choices, their own models, and their running jobs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import onnx_ir as ir
import streamlit as st

from passlens.core.model import load_text
from passlens.core.rewrite import PassData, Stage
from passlens.core.rewrite.registry import NO_DATA
from passlens.core.shapes import stored_bounds
from passlens.core.support.cache import Cache
from passlens.core.support.errors import PasslensError
from passlens.core.support.text import listing
from passlens.core.workspace.examples import DEFAULT_EXAMPLE
from passlens.core.workspace.workspace import Workspace

from . import launch
from .choices import OWN, TYPED, Choices
from .jobs import Jobs

_FORWARDING_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")  # how their names start


class Typed(NamedTuple):
    text: str
    stage: Stage


@dataclass
class Visitor:
    choices: Choices
    working: Choices | None = None  # the last choices that could be shown
    own: dict[str, Workspace] = field(default_factory=dict)  # at most one, by its name in `choices`
    typed: Typed | None = None  # the last model that they typed
    other: tuple[str, Stage] | None = None  # the second model of the Compare view
    data: PassData = NO_DATA
    error: str | None = None  # shown until the next choice
    editing: tuple[int, str] | None = None  # the pass whose options are open
    dialog: Literal["", "text", "hub"] = ""  # the open dialog for getting a model
    has_garbage: bool = False  # a file was replaced, and cleanup.py has yet to free it
    moves: int = 0  # counts the requests to move the camera
    uploads: int = 0  # a new number empties the upload fields, and frees their files
    jobs: Jobs = field(default_factory=Jobs)
    cache: Cache = field(default_factory=Cache)  # for whatever derives from this visitor's files

    def choose(self, **changes: Any) -> None:
        self.choices = replace(self.choices, **changes)
        self.error = None

    def go_to(self, **changes: Any) -> None:
        """Choose, and let the camera and the open blocks follow."""
        reset = {"select": (), "axis": -1, "scope": "", "reveal": "", "closed": (), "around": ""}
        self.choose(**(reset | changes))
        self.moves += 1

    def workspace(self) -> Workspace | None:
        name, settings = self.choices.model or DEFAULT_EXAMPLE, launch.settings
        if name == TYPED:
            return self._typed_workspace(self.choices.text)
        if name in self.own:
            return self.own[name]
        is_launched = name == (settings.choices.model or DEFAULT_EXAMPLE)
        shared = (is_launched and settings.workspace) or settings.library.workspaces.get(name)
        if shared is None or self.data is NO_DATA or self.data is settings.data:
            return shared
        # What derives from a visitor's own inputs stays out of the cache that all share.
        return Workspace(shared.original, self.cache)

    def _typed_workspace(self, text: str) -> Workspace:
        if self.typed is None or self.typed.text != text:
            self.typed = Typed(text, Stage(load_text(text)))
        return Workspace(self.typed.stage, self.cache)

    def switch_to(self, name: str) -> None:
        text = self.typed.text if self.typed and name == TYPED else ""
        self.choices = replace(self.choices.for_another_model(name), text=text)
        self.working, self.error, self.data = None, None, NO_DATA
        self.jobs.clear()

    def open(self, filename: str, model: ir.Model) -> None:
        self.cache = Cache()
        self.own = {OWN + filename: Workspace(Stage(model), self.cache)}
        self.switch_to(OWN + filename)
        self.choices = self.choices.with_bounds(stored_bounds(model))
        self.has_garbage = True

    def open_text(self, text: str) -> None:
        self._typed_workspace(text)
        # Still the same model to whoever is editing it, so the pass whose diff is shown stays.
        show = self.choices.show if self.choices.model == TYPED else ""
        self.switch_to(TYPED)
        self.choose(show=show)

    def follow(self, choices: Choices) -> None:
        """Put the screen as a lesson's step has it."""
        self.switch_to(choices.model)
        self.choices = choices
        self.moves += 1


def current_visitor() -> Visitor:
    if "visitor" not in st.session_state:
        st.session_state["visitor"] = _arrive()
    visitor: Visitor = st.session_state["visitor"]
    return visitor


def _arrive() -> Visitor:
    parameters = {name: st.query_params.get_all(name) for name in st.query_params}
    visitor = from_link(parameters)
    if visitor.workspace() is launch.settings.workspace:
        visitor.data = launch.settings.data
    return visitor


def from_link(parameters: Mapping[str, Sequence[str]]) -> Visitor:
    """A new visitor, with a notice for whatever in the link is stale or mangled."""
    start = launch.settings.choices
    choices, ignored = Choices().with_url(parameters)
    lesson = launch.settings.library.lessons.get(choices.lesson) if choices.lesson else None
    if "model" not in parameters:
        base = lesson.step(choices.step).choices if lesson else start
        choices, _ = base.with_url(parameters)
    visitor = Visitor(choices)
    if ignored:
        visitor.error = f"The link's {listing(ignored)} could not be read; the rest of it is shown."
    if choices.lesson and lesson is None:
        visitor.choose(lesson="", step=1)
        visitor.error = f"The link is for the lesson '{choices.lesson}', which this server lacks."
    try:
        if visitor.workspace() is None:
            visitor.choices = start
            visitor.error = (
                f"The link is for the model '{choices.model.removeprefix(OWN)}', which is not on "
                "this server: a link holds no model file. Open the file from the sidebar."
            )
    except PasslensError as error:
        visitor.choices = start
        visitor.error = f"The model in the link cannot be read; the link may be cut short. {error}"
    return visitor


def is_shared() -> bool:
    """Whether the visitor may be a stranger, who must not read this machine's files."""
    forwarded = any(name.lower().startswith(_FORWARDING_HEADERS) for name in st.context.headers)
    local = launch.is_loopback(st.get_option("server.address"))
    if not st.get_option("server.allowedHosts"):  # `streamlit run` lets any name in
        host = st.context.headers.get("Host", "localhost")
        local &= launch.is_loopback(re.sub(r"^\[|\]?(:\d+)?$", "", host))
    return launch.settings.shared or forwarded or not local
