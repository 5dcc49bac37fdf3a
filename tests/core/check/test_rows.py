"""The check of a model that takes another number of rows."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
import pytest

from passlens.core.check import Checker
from passlens.core.rewrite import Pass, Stage
from support import parse, signed
from support.faulty import check, run_passes

PLAIN = "g (float[1,4] x) => (float[1,4] y) <int64[2] s = {1, 4}> { r = Neg(x)  y = Reshape(r, s) }"


@dataclass(frozen=True)
class Redeclare(Pass):
    """Gives the inputs' first axis another size, and mends nothing."""

    name = "redeclare"
    changes_interface = True

    size: object = "batch"

    def run(self, rewriter):
        with rewriter.rewrite(rewriter.model.graph[0], "Declared.") as edit:
            for value in rewriter.model.graph.inputs:
                edit.set_type(value, value.type, ir.Shape([self.size, *value.shape[1:]]))


@pytest.mark.parametrize("size", ["batch", 4, 40])
@pytest.mark.parametrize("old", [1, 2])
@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis=0>(x)",
        "m = ReduceMean<axes=[0]>(x)  y = Add(x, m)",
        "y = Slice(x, last, far, first, last)",  # the right rows in the wrong order
        "y = Gather(x, first)",
    ],
)
def test_mixed_rows_are_caught(body, old, size):
    text = f"g (float[{old},4] x) => (float[?,4] y) {{ {body} }}"
    model = parse(text, first=np.int64([0]), last=np.int64([-1]), far=np.int64([-99]))
    for passes in ([Redeclare(size=size)], ["default", Redeclare(size=size), "default"]):
        if len(passes) > 1 and (old, body[4]) in ((1, "S"), (1, "G"), (1, "R")):
            continue  # of one row, `default` takes the node out
        run = run_passes(Stage(model), *passes)
        found = Checker(run.original).check_run(run)
        assert found.verdict == "differs"
        assert "is not what it is alone" in found.reason
        assert found.fault.rewrite.pass_name == "redeclare"


def test_a_size_that_is_still_baked_in_is_caught():
    found = check(PLAIN, Redeclare())
    assert found.verdict == "differs"
    assert "On x 3×4, the changed model fails" in found.reason


def test_a_mask_that_is_shared_by_mistake_is_caught():
    text = """g (float[1,6] x, int64[1,6] attention_mask) => (float[1,6] y) {
        m = ReduceMax<axes=[0]>(attention_mask)  c = Cast<to=1>(m)  y = Mul(x, c) }"""
    assert check(text, Redeclare()).verdict == "differs"


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ("make-dynamic", "batch = 3"),
        ("set-batch{size=5}", "a batch of 5"),
        ("rename{from=x to=a},make-dynamic{axes=a[0]:n},default,rename{from=y to=b}", "n = 3"),
        ("add-outputs{tensors=r},set-batch{size=40},default", "a batch of 40"),
    ],
)
def test_the_pass_and_the_pipeline_say_that_rows_were_checked(passes, words):
    run = run_passes(PLAIN, passes)
    checker = Checker(run.original, inputs={"x": signed(1, 4)})
    row = next(row for row in run.rows if row.pass_.name in ("make-dynamic", "set-batch"))
    for found in (checker.check_row(row), checker.check_run(run)):
        assert found.verdict == "match"
        assert found.reason.count(f"At {words}, each row gives") == 1


def test_a_step_that_rounding_flips_is_no_fault():
    """As when a product of several rows adds up in another order."""

    def by_rows(event):
        if event.node.op_type == "Add" and len(event.outputs[0]) > 1:
            event.outputs[0] = event.outputs[0] * np.float32(1 - 1e-6)

    text = """g (float[1,8] x) => (float[1,8] y) { s = Sign(x)  a = Add(s, s)  y = Floor(a) }"""
    found = check(text, "make-dynamic", on_node=by_rows)
    assert found.verdict == "match"
    assert "End to end" in found.reason
    mixing = text.replace("Add(s, s)", "Softmax<axis=0>(s)")
    assert check(mixing, Redeclare()).verdict == "differs"


def test_a_batch_past_the_limits_is_not_checked():
    assert check(PLAIN, "set-batch{size=2000000000}").verdict == "not checked"


def test_new_rows_get_the_categories_that_the_model_knows():
    text = """<ir_version: 10, opset_import: ["": 17, "ai.onnx.ml": 2]>
        g (string[5] x) => (int64[5] y) {
        y = ai.onnx.ml.LabelEncoder<keys_strings=["a", "b"], values_int64s=[1, 2]>(x) }"""
    assert check(text, "make-dynamic").verdict == "match"


def test_the_last_bits_of_float16_are_no_fault():
    def by_rows(event):
        if event.node.op_type == "Neg" and len(event.outputs[0]) > 1:
            event.outputs[0] = np.nextafter(event.outputs[0], np.float16(9))

    text = """g (float[1,8] x) => (float[1,8] y) { h = Cast<to=10>(x)  a = Neg(h)
        b = Mul(a, a)  c = Mul(b, b)  y = Cast<to=1>(c) }"""
    found = check(text, "make-dynamic", on_node=by_rows)
    assert found.verdict == "match"
    assert "End to end" in found.reason
    assert check(text.replace("Neg", "Softmax<axis=0>"), Redeclare()).verdict == "differs"
