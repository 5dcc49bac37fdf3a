"""Any link opens: as it was made, or with a notice."""

import dataclasses
import random
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tabs import Tab

from passlens.app.panels.model_editor import STARTER
from passlens.app.state.choices import TYPED, Choices
from passlens.app.state.links import from_link
from passlens.app.state.sources import Sources
from passlens.app.views import VIEWS
from passlens.core.shapes.bounds.roofline import LIMITS
from passlens.core.workspace.examples import examples
from support.screen_text import screen_text

seeded = settings(max_examples=200, deadline=None, derandomize=True, database=None)
FIELDS = typing.get_type_hints(Choices)
ODD = ["", "0", "1", "2", "-1", "999999999", "9" * 5000, "٣", "/", "x", "\0", "<b>", "a=b", "seq=0"]
NAMES = ["conv1", "image", "c1", "refine/body", "fc_weight", "fold-constants", "batch=3", "mix"]


def values_of(kind):
    if kind is float:
        return st.floats(*LIMITS)
    if kind == tuple[str, ...]:
        return st.lists(st.text(), max_size=3).map(tuple)
    return st.integers(0, 10**9 - 1) if kind in (int, int | None) else st.from_type(kind)


@seeded
@given(st.fixed_dictionaries({}, optional={name: values_of(k) for name, k in FIELDS.items()}))
def test_choices_survive_the_url(values):
    choices = dataclasses.replace(Choices(), **values)
    assert Choices().with_url(choices.to_url()) == (choices, [])


@seeded
@given(
    st.dictionaries(
        st.sampled_from(list(FIELDS)) | st.text(max_size=3),
        st.lists(st.sampled_from([*ODD, TYPED, "conv-bn"]) | st.text(), min_size=1, max_size=2),
    )
)
def test_any_parameters_give_choices_or_a_notice(parameters):
    choices, notice = from_link(parameters, Sources())
    assert choices.model and choices.view in VIEWS
    assert notice or parameters.keys() <= FIELDS.keys()


@pytest.mark.parametrize("view", VIEWS)
def test_odd_links_draw_a_page_or_a_notice(server, view):
    chance = random.Random(view)
    for _ in range(10):
        link = {"model": chance.choice(list(examples())), "view": view}
        for name in chance.sample(sorted(FIELDS.keys() - {"model", "view"}), 8):
            likely = ["0", "1", "999999999"] if FIELDS[name] in (int, bool) else NAMES
            literals = [each for each in typing.get_args(FIELDS[name]) if isinstance(each, str)]
            link[name] = chance.choice(ODD if chance.random() < 0.3 else literals or likely)
        with Tab(server, **link) as tab:  # raises if the page shows an exception
            assert tab.find("button", "Go on without them") or tab.component("pass_list")["rows"]


@pytest.mark.parametrize(
    ("link", "notice"),
    [
        ({"model": TYPED, "text": STARTER[:60]}, "may be cut short"),
        ({"model": TYPED, "text": STARTER + " " * 10_000}, "characters"),
        ({"lesson": "astrology"}, "which this server lacks"),
    ],
)
def test_a_stale_link_opens_the_first_example_with_a_notice(server, link, notice):
    with Tab(server, **link) as tab:
        assert notice in tab.find("alert")[0].body
        assert "convnet 21 → 15 operators" in screen_text(tab)


def test_a_query_too_long_for_a_link_is_kept_by_the_server(server):
    with Tab(server, view="query", query="Relu(*)" + " " * 40_000) as tab:
        tab.reload()
        assert (len(tab.query) < 100, "3 matches" in screen_text(tab)) == (True, True)
        with Tab(server, **tab.link) as stranger:
            assert "too long" in stranger.find("alert")[0].body
