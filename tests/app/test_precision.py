"""The Precision view's budget, on a real server."""

import re
from dataclasses import replace

from tabs import Tab

from passlens.app.state.choices import Choices
from passlens.app.state.visitor import Visitor
from passlens.app.state.working_out import cancel
from support import signed
from support.precision import npz
from support.screen_text import alerts, screen_text


def test_a_budget_is_refused_without_loss_or_becomes_a_blocklist(server):
    with Tab(server, model="overflow", view="precision", passes="fake-fp16{min-cosine=0.9}") as tab:
        assert "runs without its budget" in alerts(tab)
        for text, complaint in (("0.999", "under Calibration"), ("most", "not 'most'")):
            tab.type("Min cosine", text)
            assert complaint in alerts(tab) and tab.link["passes"] == "fake-fp16"
        tab.upload("Calibration batches", "0.npz", npz({"features": 4 * signed(32, 16)}))
        tab.type("Min cosine", "0.9999")
        assert re.search(
            r"With 1 node in float.*Make it the blocklist \| \S+ square", screen_text(tab)
        )
        tab.send("inspector", type="keep-found")
        assert tab.link["passes"] == "fake-fp16{blocklist=square}"
        assert "lower it again" in screen_text(tab)
        tab.pick("Precision", "Dynamic int8")
        tab.type("Min cosine", "1")
        assert "cannot be met" in alerts(tab)
        assert tab.link["passes"] == "quantize-dynamic{blocklist=square}"


def test_cancel_returns_to_the_last_page_or_switches_off_the_pass_of_a_link():
    shown = Choices(model="transformer", passes="default,quantize-dynamic")
    searching = replace(shown, passes="default,quantize-dynamic{min-cosine=0.999}")
    cancel(typist := Visitor(searching, working=shown))
    assert typist.choices == shown
    cancel(linked := Visitor(searching))
    assert linked.choices.passes == "default"
    assert linked.choices.switchboard().recalled("quantize-dynamic").min_cosine == 0.999
