"""Names that only say "unknown", and real names on axes of different lengths."""

from dataclasses import dataclass

import numpy as np
import pytest

from passlens import core
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto
from passlens.core.model.axes import is_placeholder
from passlens.core.passes import Pass, Pipeline
from passlens.core.shapes import parse_bounds, store_bounds
from support import assert_same_outputs, ort_run, parse, parse_proto, signed
from support.faulty import Custom, check, run_passes
from support.rewriting import rewrite

SWAP = """g (float[a,b] x) => (float[b,a] y) {
    h = Shape<end=1>(x)  w = Shape<start=1>(x)  s = Concat<axis=0>(w, h)  r = Reshape(x, s)
    y = Neg(r) }"""
PAIR = "g (float[n] a, float[n] b) => (float[?] y) <float[1] one = {1}> { %s }"
# Each is rewritten wrongly for two lengths, if those are taken to be equal.
NEEDING_EQUAL = {
    "difference": "p = Shape(a) q = Shape(b) d = Sub(q, p) y = Expand(one, d)",
    "slice": "p = Shape(a) z = Constant<value_ints=[0]>() s = Slice(b, z, p) y = Neg(s)",
    "branch": """p = Size(a) q = Size(b) c = Equal(p, q) y = If(c) <
        then_branch = t () => (float[?] u) { u = Neg(b) },
        else_branch = e () => (float[?] v) { v = Abs(b) }>""",
    "captured": """p = Shape(a) k = Constant<value_int=2>() y = Loop(k, , one) <
        body = l (int64 i, bool go, float[?] s) => (bool on, float[?] t) {
            on = Identity(go) q = Shape(b) d = Sub(q, p) t = Expand(s, d) }>""",
}
UNEVEN = {"a": signed(3), "b": signed(5)}


def swap(name):
    proto = parse_proto(SWAP)
    for value in (*proto.graph.input, *proto.graph.output):
        for dim in value.type.tensor_type.shape.dim:
            dim.dim_param = name
    return from_proto(proto)


def test_spellings():
    unknown = "None|NONE| none |unk|Unknown|?|??|*|-1| -1|dynamic|Dyn|<unk>|dynamic_axis|N/A| "
    assert all(map(is_placeholder, unknown.split("|")))
    real = "unk__1|n|N|batch|len|size|dim|dynamic_batch|p2o.DynamicDimension.0|长度"
    assert not any(map(is_placeholder, real.split("|")))


@pytest.mark.parametrize("name", ["None", " UNK ", "*", "Dynamic"])
def test_a_placeholder_ties_nothing_and_stays_in_the_file(name):
    model = swap(name)
    result = core.optimize(model)
    assert (result.check.verdict, result.assumptions) == ("match", [])
    assert ort_run(result.model, {"x": signed(2, 3)})["y"].shape == (3, 2)
    graph = result.model.graph
    assert [dim.value for v in (*graph.inputs, *graph.outputs) for dim in v.shape] == [name] * 4
    assert len(set(generate_inputs(model)["x"].shape)) == 2
    bound = core.infer_bounds(model, core.Bounds(2, 9))
    assert [dim.max for dim in bound.tensors["r"].dims] == [9, 2]
    assert bound.problems == []


def test_a_placeholder_still_names_its_axes():
    model = swap("None")

    def maxima(*named):
        bounds = parse_bounds(None, None, named, "", model)
        return [dim.max for dim in core.infer_bounds(model, bounds).tensors["x"].dims]

    assert maxima("None=8") == [8, 8]
    assert maxima("None=8", "x[0]=2") == [2, 8]
    store_bounds(model, core.Bounds(named={"None": 6}))
    assert maxima() == [6, 6]
    assert generate_inputs(model, sizes={"None": 4})["x"].shape == (4, 4)
    pinned = core.optimize(model, "set-input-types{None=3}", verify=False).model
    assert pinned.graph.inputs[0].shape == [3, 3]
    assert not core.optimize(model, "default{may-be-empty=None}", verify=False).errors


@pytest.mark.parametrize("body", NEEDING_EQUAL.values(), ids=NEEDING_EQUAL)
def test_the_assumption_is_stated_and_can_be_declined(body):
    trusting = rewrite("default", PAIR % body).run
    assert trusting.assumes_equal == ["n"]
    assert any("axes named n are equally long" in r.sentence for r in trusting.log)
    careful = rewrite("default{may-differ=n},simplify-shape-arithmetic", PAIR % body)
    assert careful.run.assumes_equal == []
    careful.assert_same_outputs(**UNEVEN)


def test_two_names_are_not_said_to_equal_each_other():
    text = "g (float[n,m] a, float[n,m] b) => (int64[2] y) { p=Shape(a) q=Shape(b) y=Sub(p, q) }"
    (sentence,) = core.optimize(parse(text), verify=False).assumptions
    assert "axes that share a name (m, n)" in sentence and "may-differ=m,n" in sentence


def test_two_axes_of_one_input():
    assert "may-differ=side" in core.optimize(swap("side")).assumptions[0]
    result = core.optimize(swap("side"), "default{may-differ=side}")
    assert (result.check.verdict, result.assumptions) == ("match", [])
    assert ort_run(result.model, {"x": signed(2, 3)})["y"].shape == (3, 2)
    assert [dim.value for dim in result.model.graph.outputs[0].shape] == ["side", "side"]


def test_a_rewrite_that_reads_no_two_such_axes_assumes_nothing():
    run = rewrite("default", PAIR % "s = Add(a, b) i = Identity(s) y = Neg(i)").run
    assert run.log and run.assumes_equal == []


def test_given_inputs_of_two_lengths_run_and_expose_the_assumption():
    model = parse(PAIR % NEEDING_EQUAL["slice"])
    assert_same_outputs(core.run_model(model, UNEVEN), ort_run(model, UNEVEN))
    found = core.optimize(model, inputs=UNEVEN).check
    assert found.verdict == "differs" and "axes named n to be equally long" in found.reason
    assert core.optimize(model, "default{may-differ=n}", inputs=UNEVEN).check.verdict == "match"


@dataclass(frozen=True)
class MergeShapes(Pass):
    """A plug-in that knows nothing of the assumption, and remembers sizes from node to node."""

    name = "merge-shapes"

    def run(self, rewriter):
        known = {}

        def merge(node, rewriter):
            first = known.setdefault(rewriter.shapes[node.inputs[0]].sizes, node)
            if first is not node:
                with rewriter.rewrite(node, "Merged.") as edit:
                    edit.replace(node.outputs[0], first.outputs[0])

        rewriter.apply(merge, "Shape")


def test_a_plug_in_needs_no_care_of_its_own():
    text = PAIR % NEEDING_EQUAL["difference"]
    assert run_passes(text, MergeShapes()).assumes_equal == ["n"]
    assert run_passes(text, MergeShapes(may_differ=("n",))).log == []


def test_the_check_catches_a_pass_that_believes_the_names_behind_the_rewriters_back():
    first = Custom(op="Shape", make=lambda edit, node: edit.op("Shape", node.graph.inputs[0]))
    assert check(PAIR % "q = Shape(b) y = Expand(one, q)", first).verdict == "differs"


def test_the_option_is_checked_and_written_back():
    assert str(Pipeline.parse("default{may-differ=n}")) == "default{may-differ=n}"
    with pytest.raises(core.PasslensError, match=r"may-differ names 'sid'.*Did you mean 'side'"):
        core.optimize(swap("side"), "default{may-differ=sid}")


def test_bounds_show_the_assumption():
    assert core.infer_bounds(swap("side")).to_json()["assumes_equal"] == ["side"]
    assert core.infer_bounds(swap("None")).assumption is None


def test_a_batch_declared_zero():
    text = "g (float[0,4] x) => (float[4] y) { i = Identity(x) y = ReduceSum<keepdims=0>(i, at) }"
    model, inputs = parse(text, at=np.int64([0])), {"x": signed(2, 4)}
    with pytest.raises(core.PasslensError, match=r"write 0 for.*set-input-types\{unpin-zeros\}"):
        core.run_model(model, inputs)
    vacuous = core.optimize(model).check
    assert vacuous.verdict == "not checked" and "declared as 0" in vacuous.reason
    mended = core.optimize(model, "set-input-types{unpin-zeros},default")
    assert mended.check.verdict == "match"
    assert_same_outputs(ort_run(mended.model, inputs), {"y": inputs["x"].sum(0)})
