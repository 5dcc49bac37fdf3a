"""Inference and bounds on awkward graphs, and the work that they share."""

import numpy as np
import pytest
from awkward_graphs import GRAPHS

from passlens.core.model import from_proto, tensor_keys
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes
from passlens.core.shapes.bounds import packing
from passlens.core.shapes.inference import empty_inputs, scope
from passlens.core.shapes.inference.trails import Trails
from passlens.core.symbolic.algebra import maximum
from passlens.core.symbolic.expr import Form, symbol
from passlens.core.symbolic.samples import is_seen_negative
from support import parse
from support.shaped import Shaped
from support.work import assert_linear


def bounded(model, bounds=None):
    return bound_shapes(model, infer_shapes(model), bounds or Bounds(8))


@pytest.mark.parametrize("graph", ["inputs", "unnamed-axes"])
def test_many_inputs_cost_linear_work(graph):
    assert_linear(lambda model: bounded(model).tensors, lambda n: from_proto(GRAPHS[graph](n)))


def test_the_trails_of_a_nodes_many_outputs_cost_linear_work():
    def follow_all(model):
        trails = Trails(infer_shapes(model).__getitem__)
        (choice,) = (node for node in model.graph if node.op_type == "If")
        assert {trails.first_holder(value, 0).name for value in choice.outputs} == {"x"}

    assert_linear(follow_all, lambda n: from_proto(GRAPHS["wide-if"](n)))


def test_numbers_inside_a_formula_stay_short():
    (dim, _) = bounded(from_proto(GRAPHS["halving-slices"](300)), Bounds(4096)).tensors["y"].dims
    assert len(dim.expr) < 80
    assert dim.max == 7  # the fixed point of (n+1)//2 + 3, from above


def test_a_value_that_rests_on_very_many_axes_is_said_to_rest_on_all(monkeypatch):
    monkeypatch.setattr(scope, "_MOST_CAVEATS", 4)
    model = from_proto(GRAPHS["inputs"](20))
    shapes = infer_shapes(model)
    sources = [shapes.caveats(node.outputs[0]).sources for node in model.graph]
    assert [len(each) for each in sources[:5]] == [2, 3, 4, 21, 21]
    assert all(each is sources[3] for each in sources[3:])


def test_sizes_that_were_not_tried_at_zero_are_shown_as_assumed(monkeypatch):
    monkeypatch.setattr(empty_inputs, "_MOST_TRIED", 2)
    bound = bounded(model := from_proto(GRAPHS["nonempty-symbols"](25)))
    reshaped = [bound[node.outputs[0]] for node in model.graph if node.op_type == "Reshape"]
    assert [tensor.dims[1].assumed for tensor in reshaped] == [False, False, True, True, True]
    assert list(bound.shapes.when_empty) == ["n0", "n1"]


def test_buffers_that_all_meet_are_packed_without_listing_the_pairs():
    assert_linear(packing.pack, lambda n: [packing.Buffer(64, [(0, i)]) for i in range(n)], 150)


def test_a_maximum_of_very_many_sizes_is_not_pruned_pair_by_pair():
    def sizes(count):
        return [symbol(f"n{count}_{at}") + at for at in range(count)]

    assert_linear(lambda parts: maximum(*parts), sizes, 70)
    assert maximum(*range(200)) == 199


def test_a_sample_is_within_each_symbols_floor_and_limit():
    n, none = symbol("n"), frozenset()
    count = symbol("count", Form.DATA, limit=n)
    assert is_seen_negative(n - 1, none) and is_seen_negative(maximum(9 - n, -1), none)
    assert not is_seen_negative(n - 1, frozenset({("n", 1)}))
    assert not is_seen_negative(n - count, none)
    assert not is_seen_negative(n - 1, frozenset({("count", 1), ("n", 1)}))


def test_a_rule_runs_once_for_nodes_that_are_alike():
    shapes = infer_shapes(from_proto(GRAPHS["chain"](9)))
    results = {id(op.outputs[0]) for op in shapes.visit.ops if op.type == "Tanh"}
    assert len(results) == 1


def test_like_nodes_keep_their_own_sizes_and_attributes():
    shaped = Shaped("""g (float[n,2,3] x, float[n,2,3] z) => (float[] y) {
        a = NonZero(x) b = NonZero(z) c = Transpose<perm=[0,2,1]>(x) y = Transpose<perm=[1,0,2]>(x)
    }""")
    assert shaped["a"].sizes != shaped["b"].sizes
    assert (shaped.dims("c"), shaped.dims("y")) == (["n", "3", "2"], ["2", "n", "3"])


def test_like_nodes_rest_on_their_own_inputs_and_on_what_the_rule_assumed():
    reshape = "{0}s = Shape<end=1>({0}) {0}t = Concat<axis=0>(two, {0}s) {0}y = Reshape({0}, {0}t)"
    nodes = " ".join(map(reshape.format, "ab"))
    model = parse(
        f"g (float[n,2] a, float[n,2] b) => (float[] by) {{ {nodes} }}", two=np.array([2])
    )
    shapes = infer_shapes(model)
    last = shapes.visit.ops[-1]
    assert last.like is shapes.visit.ops[2]
    assert last.caveats.nonempty == {"n"}
    assert [axis.input for axis in last.caveats.sources] == ["b"]


def test_one_inference_serves_passes_and_display_where_nothing_was_assumed():
    model = parse("g (float[n,3] x) => (float[n,4] y) { y = Relu(x) }")
    shown, strict = infer_shapes(model), infer_shapes(model, assume=False)
    for made, wanted in ((shown.for_passes(), strict), (strict.for_display(model), shown)):
        assert [made[value] for value in tensor_keys(model)] == [
            wanted[v] for v in tensor_keys(model)
        ]
        assert (made.problems, made.visit is None) == (wanted.problems, wanted.visit is None)
    assert [problem.kind for problem in shown.problems] == ["stale"]
    assert bound_shapes(model, strict.for_display(model), Bounds(2)).peak_bytes == 48
    strict.add_node(model.graph[0])
    assert strict.for_display(model) is None


@pytest.mark.parametrize(
    "text",
    [
        "g (float[1,1,n] x) => (float[] y) { y = Conv(x, w) }",  # that n is at least 3
        "g (float[?,1,3] x) => (float[] y) { y = Concat<axis=1>(x, w) }",  # that x[0] is 1
    ],
)
def test_facts_that_rest_on_an_assumption_are_not_shared(text):
    model = parse(text, w=np.ones((1, 1, 3), np.float32))
    assert infer_shapes(model).for_passes() is None
    assert infer_shapes(model, assume=False).for_display(model) is None
