"""The address bar: the choices as a link, and a link as choices."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlencode

from passlens.core.support.errors import PasslensError
from passlens.core.support.text import listing
from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from ..views import VIEWS
from . import launch
from .choices import TYPED, Choices
from .lessons import at_step
from .sources import Sources
from .uploads import server_uploads

Parameters = dict[str, list[str]]

# The server would refuse to reload a longer one, such as a whole graph printed as a query.
_LONGEST_PARAMETER = 32_000
_MOST_VALUES = 200  # of one parameter; Streamlit ignores a link with over 1,000 in all
_REST = "rest"  # stands for the parameters that were too long, which the server keeps


def to_link(choices: Choices, sources: Sources) -> Parameters:
    """It always names the model, and only a link with none takes a server's flags."""
    parameters = choices.to_url()
    long = {
        name: values
        for name, values in parameters.items()
        if len(values) > _MOST_VALUES
        or len(urlencode({name: values}, doseq=True)) > _LONGEST_PARAMETER
    }
    short = {name: values for name, values in parameters.items() if name not in long}
    return short | ({_REST: [stash(long, sources)]} if long else {})


def from_link(link: Mapping[str, Sequence[str]], sources: Sources) -> tuple[Choices, str | None]:
    """With a notice for whatever in the link is stale or mangled."""
    parameters, notice = dict(link), None
    if digests := parameters.pop(_REST, None):
        parameters |= (rest := unstash(digests[-1], sources))
        if not rest:
            notice = "A part of the link was too long for it, and this server does not have it."
    start = launch.settings.first_choices(sources.is_shared)
    choices, ignored = Choices().with_url(parameters)
    lesson = launch.settings.library.lessons.get(choices.lesson) if choices.lesson else None
    if "model" not in parameters:
        base = at_step(lesson, choices) if lesson else start
        choices, _ = base.with_url(parameters)
    choices = replace(choices, model=choices.model or DEFAULT_EXAMPLE)
    if ignored:
        notice = f"The link's {listing(ignored)} could not be read; the rest of it is shown."
    if choices.lesson and lesson is None:
        notice = f"The link is for the lesson '{choices.lesson}', which this server lacks."
        choices = replace(choices, lesson="", step=1)
    if choices.view not in VIEWS:
        notice = f"The link names a view, '{choices.view}', that does not exist."
        choices = replace(choices, view=Choices.view)
    if choices.model == TYPED:
        try:
            sources.workspace(choices)
        except PasslensError as error:
            return start, f"The model in the link cannot be read; it may be cut short. {error}"
    return choices, notice


def stash(parameters: Parameters, sources: Sources) -> str:
    """Keep what a link should not hold, for this browser alone. Returns what stands for it."""
    with suppress(PasslensError):  # with no room it is as if it had expired
        return server_uploads().keep(sources.browser, json.dumps(parameters).encode()).digest
    return "lost"


def unstash(digest: str, sources: Sources) -> Parameters:
    """Empty if it is gone. A mangled link can also name some other upload."""
    if upload := server_uploads().find(sources.browser, digest):
        with suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
            kept = json.loads(upload.path.read_bytes())
            return {name: [*map(str, values)] for name, values in kept.items() if values}
    return {}
