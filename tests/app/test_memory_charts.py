"""The arena and the roofline open on any model, with a reason where there is nothing to draw."""

import pytest
from tabs import Tab

from passlens.app.state.choices import TYPED

UNBOUNDED = "g (int64[1] size) => (float[] y) { [fill] y = ConstantOfShape(size) }"
NO_NODES = "g (float[4] x) => (float[4] x) {}"


@pytest.mark.parametrize("chart", ["arena", "roofline"])
@pytest.mark.parametrize(
    "link",
    [
        {"model": "control_flow", "select": "refine"},
        {"model": "convnet", "max_batch": 0},
        {"model": "convnet", "max_batch": 999_999_999, "gflops": "0.001", "bandwidth": "nan"},
        {"model": TYPED, "text": NO_NODES, "kind": "tensor", "select": "x"},
    ],
)
def test_odd_models_and_bounds(server, chart, link):
    with Tab(server, view="shapes", chart=chart, **link) as tab:
        assert (tab.link["chart"], tab.find("exception")) == (chart, [])


def test_an_unbounded_model_is_told_what_to_bound(server):
    with Tab(server, view="shapes", chart="arena", model=TYPED, text=UNBOUNDED) as tab:
        assert any("a limit under Bounds" in alert.body for alert in tab.find("alert"))
