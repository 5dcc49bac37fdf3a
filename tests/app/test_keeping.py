"""What a visitor has chosen, typed or brought stays until they take it away."""

import io
import re

import numpy as np
import onnx
import pytest
from streamlit.proto.WidgetStates_pb2 import WidgetState
from tabs import Tab

from passlens.app.views import VIEWS
from passlens.components.messages import plain
from passlens.core.workspace.examples import examples
from support import DATA, parse_proto, signed
from support.nasty import ENDLESS
from support.screen_text import alerts, screen_text
from support.text import LINES, encoder, tokenizer_json

TWO_INPUTS = "g (float[n] a, float[m] b) => (float[n] y, float[m] z) { y = Log(a) z = Neg(b) }"


def npz(**arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def field(tab, label):
    return tab.find("text_input", label)[0].default


def upload_text(tab, text, name="model.onnx"):
    tab.upload("Upload a model", name, parse_proto(text).SerializeToString())


def test_two_uploads_of_one_name_stay_apart(server):
    with Tab(server, passes="none", view="graph") as tab:
        links = {}
        for operator in ("Tanh", "Sigmoid"):
            upload_text(tab, f"g (float[2] x) => (float[2] y) {{ y = {operator}(x) }}")
            links[operator] = tab.query
        for operator, query in links.items():
            tab.query = query
            tab.reload()
            assert re.findall("Tanh|Sigmoid", screen_text(tab))[-1] == operator


def test_calibration_files_add_up_and_outlive_a_reload(server):
    with Tab(server, model="overflow", view="precision") as tab:
        tab.pick("Precision", "int8")
        generated = tab.download("Download model")
        assert "generated inputs" in screen_text(tab)
        for seed in range(2):
            tab.upload("Calibration batches", f"{seed}.npz", npz(features=signed(8, 16, seed=seed)))
        calibrated = tab.download("Download model")
        tab.reload()
        assert "on 2 calibration files" in screen_text(tab)
        assert "generated inputs" not in screen_text(tab)
        assert tab.download("Download model") == calibrated != generated


def test_input_files_add_up_and_may_make_the_model_fail(server):
    with Tab(server, view="run") as tab:
        upload_text(tab, "g (float[n] a, float[m] b) => (float[n] y) { y = Add(a, b) }")
        tab.upload("Your own inputs", "a.npz", npz(a=signed(3)))
        tab.upload("Your own inputs", "b.npz", npz(b=signed(5)))
        tab.reload()
        tab.press("Run")
        tab.settle()
        assert alerts(tab) == ""
        assert re.search(r"broadcast.*\b3\b.*\b5\b", screen_text(tab))


def test_example_inputs_leave_other_bounds_and_a_bound_can_be_cleared(server):
    with Tab(server, view="shapes") as tab:
        upload_text(tab, TWO_INPUTS)
        tab.type("m", 7)
        tab.upload("Take the bounds from example inputs", "a.npz", npz(a=signed(3)))
        assert (field(tab, "n"), field(tab, "m")) == ("3", "7")
        tab.type("m", "")
        assert (field(tab, "n"), field(tab, "m")) == ("3", "")


def test_node_ids_are_dropped_with_a_notice_for_another_model(server):
    passes = "default{fuse-conv-bn.skip=bn1},fake-fp16{blocklist=conv1,Relu}"
    with Tab(server, passes=passes) as tab:
        tab.pick("Model", examples()["transformer"].title)
        assert tab.link["passes"] == "default,fake-fp16{blocklist=Relu}"
        assert "bn1 and conv1" in alerts(tab)


def test_the_id_of_a_node_that_a_pass_made_goes_with_that_pass(server):
    with Tab(server, passes="fuse-activation,convert-fp16", view="graph") as tab:
        made = re.search(r"AddRelu_\w+", screen_text(tab))[0]
        tab.send("pass_list", type="block", id="convert-fp16", item=made)
        assert made in tab.link["passes"]
        tab.send("pass_list", type="switch", id="fuse-activation", on=False)
        assert tab.link["passes"] == "convert-fp16"
        assert made in alerts(tab)


@pytest.mark.parametrize("way_out", ["Leave lesson", "Finish"])
def test_a_lesson_gives_back_what_was_there_before_it(server, way_out):
    own = {"model": "typed.onnxtxt", "text": TWO_INPUTS, "passes": "fuse-activation"}
    with Tab(server, view="lessons", **own) as tab:
        tab.press(next(each.label for each in tab.find("button") if each.label[0] == "1"))
        while tab.find("button", "Next step"):
            tab.press("Next step")
        tab.reload()
        tab.press(way_out)
        assert tab.link == own | {"view": "lessons"}


@pytest.mark.parametrize(
    "entry", ["upgrade-opset{to=20}", 'rewrite-rule{rule="Relu(%x) => Max(%x, 0)"}']
)
def test_a_pass_that_is_switched_off_keeps_its_options_and_its_place(server, entry):
    with Tab(server, passes=f"{entry},default") as tab:
        row = next(row for row in tab.component("pass_list")["rows"] if row.get("own"))
        tab.send("pass_list", type="switch", id=row["id"], on=False)
        assert "passes" not in tab.link
        tab.reload()
        tab.send("pass_list", type="switch", id=row["id"], on=True)
        assert tab.link["passes"] == f"{entry},default"


def test_a_mistyped_blocklist_stays_in_its_field(server):
    with Tab(server, passes="partition", view="backends") as tab:
        tab.type("Blocklist", "Relu, Softmux")
        assert "Softmux" in alerts(tab)
        assert (field(tab, "Blocklist"), tab.link["passes"]) == ("Relu, Softmux", "partition")


def test_a_views_settings_wait_for_the_return(server):
    with Tab(server, view="run") as tab:
        tab.type("batch", 5)
        for view in ("shapes", "run"):
            tab.pick("View", VIEWS[view])
        assert field(tab, "batch") == "5"


def test_weights_can_follow_their_model_and_another_model_can_too(server, tmp_path):
    model = onnx.load(DATA / "ranker.onnx")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    with Tab(server) as tab:
        tab.upload("Upload a model", "m.onnx", (tmp_path / "m.onnx").read_bytes())
        without_weights = tab.query
        assert "m.data are missing" in alerts(tab)
        upload_text(tab, TWO_INPUTS)
        assert alerts(tab) == ""
        tab.go_back_to(without_weights)
        tab.upload("Upload a model", "m.data", (tmp_path / "m.data").read_bytes())
        tab.reload()
        assert (alerts(tab), tab.link["model"][:12]) == ("", "file:m.onnx@")


def test_text_and_its_tokenizer_outlive_a_reload_and_a_file_counts_once(server, tmp_path):
    (text := tmp_path / "s.txt").write_text("\n".join(LINES), encoding="utf-8")
    with Tab(server, view="precision", passes="quantize") as tab:
        tab.upload("Upload a model", "m.onnx", encoder().SerializeToString())
        tab.upload("Calibration batches", "s.txt", text.read_bytes())
        assert "s.txt: Text needs a tokenizer" in alerts(tab)
        tab.upload("Calibration batches", "tokenizer.json", tokenizer_json())
        tab.upload("Calibration batches", "s.txt", text.read_bytes())
        tab.type("Or name them on this machine", str(text))
        tab.press(plain("Tokenizer: tokenizer.json"))
        assert "s.txt: Text needs a tokenizer" in alerts(tab)
        tab.reload()
        assert tab.query.count("calibration=") == 2
        assert "on 4 calibration sentences" in screen_text(tab)
        assert "--tokenizer tokenizer.json" in tab.find("code")[0].code_text


def test_a_run_does_not_send_back_a_value_that_the_browser_has(server):
    """It would arrive after the next click on that widget, and the next poll would then undo it."""
    with Tab(server, view="graph") as tab:
        assert tab.find("button_group", "Model shown")[0].set_value
        tab.pick("Model shown", "Before")
        assert tab.link["stage"] == "original"
        assert not tab.find("button_group", "Model shown")[0].set_value
        tab.go_back_to("model=convnet&view=graph")
        assert tab.find("button_group", "Model shown")[0].raw_values == ["After"]


def test_a_poll_with_an_outdated_value_changes_no_choice(server):
    with Tab(server, model="typed.onnxtxt", text=ENDLESS, view="graph") as tab:
        first = tab.query
        tab.pick("Model shown", "Before")
        outdated = WidgetState(id=tab.find("button_group", "Model shown")[0].id)
        outdated.string_array_value.data.append("Before")
        tab.go_back_to(first)
        tab.poll(outdated)
        tab.type("Max batch", 3)
        assert "stage" not in tab.link


@pytest.mark.parametrize("is_poll", [True, False])
def test_a_field_that_has_been_replaced_changes_no_choice(server, is_poll):
    """A request that left before the new page had arrived still holds the old field's text."""
    with Tab(server, model="typed.onnxtxt", text=ENDLESS, view="graph", max_batch=2) as tab:
        first = tab.query
        tab.type("Max batch", 3)
        outdated = WidgetState(id=tab.find("text_input", "Max batch")[0].id, string_value="3")
        tab.go_back_to(first)
        tab.poll(outdated) if is_poll else tab._rerun(outdated)
        tab.pick("Model shown", "Before")
        assert tab.link["max_batch"] == "2"
