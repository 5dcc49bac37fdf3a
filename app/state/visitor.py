"""One tab's state. All that should outlive a reload is in its choices, and so in its link."""

import re
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import streamlit as st

from passlens.core.rewrite import PassData
from passlens.core.support.cache import Cache
from passlens.core.workspace.workspace import Workspace

from ..streamlit_internals import browser_secret, follows_history
from . import launch
from .choices import FILE_LISTS, TYPED, Choices
from .jobs import Jobs
from .links import Parameters, from_link, stash, to_link, unstash
from .mending import without_node_ids
from .sources import Sources

_FORWARDING_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")  # how their names start


@dataclass
class Visitor:
    choices: Choices
    sources: Sources = field(default_factory=Sources)
    working: Choices | None = None  # the last choices that could be shown with this model
    earlier: dict[str, Choices] = field(default_factory=dict)  # the last with each model
    link: Parameters | None = None  # as it was last written
    error: str | None = None  # shown until the next choice
    notices: tuple[str, ...] = ()  # likewise, of what was dropped to make the choices fit
    drafts: dict[str, tuple[str, str]] = field(default_factory=dict)  # value in force, and typed
    typed_into: str = ""  # the field whose draft is still to be tried
    editing: tuple[int, str] | None = None  # the pass whose options are open
    dialog: Literal["", "text", "hub"] = ""  # the open dialog for getting a model
    moves: int = 0  # counts the requests to move the camera
    lesson_screens: int = 0  # counts those set up, each of which gets a new camera
    uploads: int = 0  # a new number empties the upload fields, and frees their files
    arrivals: list[Callable[[], None]] = field(default_factory=list)  # each takes in an upload
    taking_in: threading.Lock = field(default_factory=threading.Lock)
    jobs: Jobs = field(init=False)

    def __post_init__(self) -> None:
        self.jobs = Jobs(self.sources.turns)

    def choose(self, **changes: Any) -> None:
        self.choices = replace(self.choices, **changes)
        self.error, self.notices = None, ()

    def go_to(self, **changes: Any) -> None:
        """Choose, and let the camera and the open blocks follow."""
        reset = {"select": (), "axis": -1, "scope": "", "reveal": "", "closed": (), "around": ""}
        self.choose(**(reset | changes))
        self.moves += 1

    def workspace(self) -> Workspace:
        return self.sources.workspace(self.choices)

    @property
    def data(self) -> PassData:
        return self.sources.data(self.choices)

    @property
    def other(self) -> str:
        return self.choices.other

    @property
    def cache(self) -> Cache:
        """For whatever derives from this visitor's files."""
        return self.sources.workspace(self.choices, private=True).cache

    @property
    def typed_text(self) -> str:
        """Of their own typed model, which a lesson's never replaces."""
        return self.earlier[TYPED].text if TYPED in self.earlier else ""

    def was_shown(self, choices: Choices, is_as_asked: bool) -> None:
        if is_as_asked:
            self.drafts.pop(self.typed_into, None)
        self.working, self.typed_into = choices, ""
        if not choices.lesson or choices.model not in (TYPED, *launch.settings.library.titles):
            self.earlier[choices.model] = choices

    def follow(self, choices: Choices) -> None:
        """Put the whole screen as a link or a lesson's step has it."""
        if choices.model_files() != self.choices.model_files():
            self.jobs.clear()
            self.sources.release("private")
        self.choices, self.working, self.drafts = choices, None, {}
        self.editing, self.dialog = None, ""
        self.choose()
        self.moves += 1

    def switch_to(self, model: str, **also: Any) -> None:
        """The pipeline comes along, and a model that was open before gets its own files back."""
        choices = self.choices.for_another_model(model, self.earlier.get(model))
        choices, notices = without_node_ids(choices)
        self.follow(replace(choices, **also))
        self.notices = notices

    def open_text(self, text: str) -> None:
        old = self.choices
        self.sources.workspace(Choices(model=TYPED, text=text))
        if old.model == TYPED:
            # Still the same model to whoever is editing it, so its skips and its diff stay.
            self.follow(replace(old.for_another_model(TYPED), text=text, show=old.show))
        else:
            self.switch_to(TYPED, text=text, bound=(), hint="", **dict.fromkeys(FILE_LISTS, ()))
        if old.model != TYPED or old.text == self.typed_text:
            self.earlier[TYPED] = self.choices

    def follow_lesson(self, step: Choices) -> None:
        own = self.choices
        resume = own.resume if own.lesson else stash(own.to_url(), self.sources)
        self.follow(replace(step, resume=resume, projector=own.projector))
        self.lesson_screens += 1

    def leave_lesson(self, otherwise: Choices, **also: Any) -> None:
        """Back to what they had before it. One who came by a lesson's link had nothing."""
        had = unstash(self.choices.resume, self.sources)
        choices = Choices().with_url(had)[0] if had else otherwise
        choices = replace(choices, lesson="", step=1, answered=(), guess="", resume="")
        self.follow(replace(choices, projector=self.choices.projector, **also))

    def open_link(self, link: Parameters) -> None:
        choices, notice = from_link(link, self.sources)
        self.follow(choices)
        self.error = notice


def current_visitor() -> Visitor:
    if "visitor" not in st.session_state:
        sources = Sources(browser_secret() or uuid.uuid4().hex, is_shared())
        if sources.is_shared:
            launch.expect_many_visitors()
        start = launch.settings.first_choices(sources.is_shared)
        arriving = Visitor(start, sources, earlier={start.model: start})
        arriving.open_link(_address())
        st.session_state["visitor"] = arriving
    visitor: Visitor = st.session_state["visitor"]
    return visitor


def follow_history(visitor: Visitor) -> None:
    if follows_history():
        visitor.open_link(_address())


def write_address(visitor: Visitor, shown: Choices) -> None:
    """Each new address is a step for Back, so a poll or a refused choice makes none."""
    link = to_link(shown, visitor.sources)
    # The address that came with a fast click can be older than the one last written.
    if link != _address() or visitor.link not in (None, link):
        st.query_params.from_dict(link)
    visitor.link = link


def _address() -> Parameters:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def is_shared() -> bool:
    """Whether the visitor may be a stranger, who must not read this machine's files."""
    forwarded = any(name.lower().startswith(_FORWARDING_HEADERS) for name in st.context.headers)
    local = launch.is_loopback(st.get_option("server.address"))
    if not st.get_option("server.allowedHosts"):  # `streamlit run` lets any name in
        host = st.context.headers.get("Host", "localhost")
        local &= launch.is_loopback(re.sub(r"^\[|\]?(:\d+)?$", "", host))
    return launch.settings.shared or forwarded or not local
