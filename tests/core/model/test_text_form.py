import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passlens.app.panels.model_editor import STARTER
from passlens.core import PasslensError, run_model
from passlens.core.model import load_bytes, load_text
from passlens.core.support.errors import LimitError, ModelError

HEADER = '# a comment\n<ir_version: 10, opset_import: ["": 17]>'


def graph(*lines):
    return "\n".join(["g (float[2] x) => (float[2] y) {", *lines, "}"])


def test_a_graph_needs_no_header_even_with_a_function():
    text = graph("y = mine.Twice(x)") + '\n<domain: "mine"> Twice (a) => (b) { b = Add(a, a) }'
    for model in (load_text(text), load_bytes(text.encode(), "g.onnxtxt")):
        assert run_model(model, [np.float32([1, -3])])["y"].tolist() == [2, -6]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = Relu(a,", "Line 4, column 1: "),
        ("y = Rellu(a)", "Line 3: There is no operator 'Rellu'. Did you mean 'Relu'?"),
        ("y = Gelu(a)", "Line 3: Opset 17 has no Gelu. Start the text with <ir_version"),
        ("y = Elu<alfa = 1.0>(a)", "Line 3: In opset 17, Elu has no attribute 'alfa'. Did you"),
        ("y = Concat(a, a)", "Line 3: Concat needs the attribute 'axis'."),
        ("y = Add(a)", "Line 3: Add takes A, B, and has 1 here."),
        ("y = Add(a, nowhere)", "Line 3: Node 'Add_1' reads 'nowhere', which no node"),
    ],
)
def test_an_error_names_its_line_with_or_without_a_header(line, message):
    text = graph("a = Neg(x)  # y = nowhere", line)
    for written in (text, text.replace("\n", "\r\n"), f"{HEADER.splitlines()[1]} {text}"):
        with pytest.raises(ModelError) as error:
            load_text(written)
        assert str(error.value).startswith(message)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_a_comment_in_a_file_ends_with_any_line_end(line_end):
    text = graph("# first", "y = Neg(x)").replace("\n", line_end)
    assert len(load_bytes(text.encode("utf-8-sig"), "G.ONNXTXT").graph) == 1


@pytest.mark.parametrize("dirt", ["\xa0", "\u200b ", "\u3000"], ids=ascii)
def test_pasted_spaces_count_as_spaces_except_in_strings(dirt):
    text = graph('# 5" wide', 'y = acme.Say<words = "a\nb c">(x)').replace(" ", dirt)
    assert load_text(text).graph[0].attributes["words"].value == f"a\nb{dirt}c"


def test_a_header_after_a_comment_is_kept():
    assert load_text(HEADER.replace("17", "20") + graph("y = Gelu(x)")).opset_imports == {"": 20}


@pytest.mark.parametrize("depth", [34, 60, 200_000])
def test_deep_nesting_is_an_error_and_no_crash(depth):
    branches = "g () => () {" + "y = If<then_branch = g () => () {" * depth + "}>(c)" * depth + "}"
    types = "g (" + "seq(" * 3 * depth + "float" + ")" * 3 * depth + " x) => () {}"
    for text in (branches, types):
        with pytest.raises(LimitError, match="nest"):
            load_bytes(text.encode(), "deep.onnxtxt")
    others = {
        "a.json": '{"graph":' + "[" * depth,
        "a.txtpb": "graph {" + "node { attribute { g {" * depth,
    }
    for name, text in others.items():
        with pytest.raises(ModelError):
            load_bytes(text.encode(), name)


def test_typed_text_has_a_limit():
    with pytest.raises(LimitError, match="PASSLENS_MAX_TYPED_CHARACTERS"):
        load_text(STARTER + " " * 10_000)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, len(STARTER)),
    st.integers(0, 6),
    st.lists(st.sampled_from('<>(){}[],=:"@#.-\n\0\ud800 1e9xyé'), max_size=4).map("".join),
)
def test_any_slip_gives_a_model_or_a_clear_error(at, dropped, typed):
    try:
        assert len(load_text(STARTER[:at] + typed + STARTER[at + dropped :]).graph) <= 5
    except PasslensError as error:
        assert 0 < len(str(error)) < 500
