"""One visitor's state: their choices, their own models, and their running jobs."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import onnx_ir as ir
import streamlit as st

from passlens.core.cache import Cache
from passlens.core.examples import DEFAULT_EXAMPLE, examples
from passlens.core.passes import PassData, Stage
from passlens.core.passes.registry import NO_DATA
from passlens.core.shapes import stored_bounds
from passlens.core.study import Study
from passlens.core.text import listing

from . import launch
from .choices import OWN, Choices
from .jobs import Jobs

_FORWARDING_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Via")


@dataclass
class Visitor:
    choices: Choices
    working: Choices | None = None  # the last choices that could be shown
    own: dict[str, Study] = field(default_factory=dict)  # at most one, by its name in `choices`
    other: tuple[str, Stage] | None = None  # the second model of the Compare view
    data: PassData = NO_DATA
    error: str | None = None  # shown until the next choice
    editing: tuple[int, str] | None = None  # the pass whose options are open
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

    def study(self) -> Study | None:
        name = self.choices.model or DEFAULT_EXAMPLE
        if name in self.own:
            return self.own[name]
        if launch.settings.study and name == (launch.settings.choices.model or DEFAULT_EXAMPLE):
            return launch.settings.study
        return _example_studies().get(name)

    def switch_to(self, name: str) -> None:
        self.choices = self.choices.for_another_model(name)
        self.working, self.error, self.data = None, None, NO_DATA
        self.jobs.clear()

    def open(self, filename: str, model: ir.Model) -> None:
        self.cache = Cache()
        self.own = {OWN + filename: Study(Stage(model), self.cache)}
        self.switch_to(OWN + filename)
        self.choices = self.choices.with_bounds(stored_bounds(model))


@functools.cache
def _example_studies() -> dict[str, Study]:
    """Shared by all visitors, so that a class pays for each stage and layout once."""
    cache = Cache()
    return {name: Study(example.stage, cache) for name, example in examples().items()}


def current_visitor() -> Visitor:
    if "visitor" not in st.session_state:
        st.session_state["visitor"] = _arrive()
    visitor: Visitor = st.session_state["visitor"]
    return visitor


def _arrive() -> Visitor:
    start = launch.settings.choices
    parameters = {name: st.query_params.get_all(name) for name in st.query_params}
    choices, ignored = (Choices() if "model" in parameters else start).with_url(parameters)
    visitor = Visitor(choices)
    if ignored:
        visitor.error = f"The link's {listing(ignored)} could not be read; the rest of it is shown."
    if visitor.study() is None:
        visitor.choices = start
        visitor.error = (
            f"The link is for the model '{choices.model.removeprefix(OWN)}', which is not on this "
            "server: a link holds no model file. Open the file from the sidebar."
        )
    if visitor.study() is launch.settings.study:
        visitor.data = launch.settings.data
    return visitor


def is_shared() -> bool:
    """Whether the visitor may be a stranger, who must not read this machine's files."""
    forwarded = any(header in st.context.headers for header in _FORWARDING_HEADERS)
    local = launch.is_loopback(st.get_option("server.address"))
    return launch.settings.shared or forwarded or not local
