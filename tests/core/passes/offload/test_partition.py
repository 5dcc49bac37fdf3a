import cProfile
import random
from collections import Counter

import networkx as nx
import numpy as np
import onnx
import pytest
from partition import tangle

from passlens import core
from passlens.core.backends.cutting import is_constant, phases
from passlens.core.backends.groups import boundary_inputs, handed_weights
from passlens.core.domains.groups import group_calls
from passlens.core.model import all_nodes, from_proto, to_bytes, to_proto
from passlens.core.model.graphs import read_values
from passlens.core.model.validate import check_structure
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.shapes import Bounds, stored_bounds
from passlens.core.support.errors import PipelineError
from passlens.core.workspace.examples import examples
from support import LIGHT_MODELS, assert_same_outputs, ort_run, parse, parse_proto, signed
from support.random_graphs import PROBES, feeds, random_model
from support.splitting import split

CONVS = """g (float[1,2,5,5] x) => (float[1,2,5,5] y) {
    [a] a = Abs(x)  [c1] b = Conv(a, w)  [c2] c = Conv(b, w, bias)  [n] y = Neg(c) }"""
WEIGHTS = {"w": signed(2, 2, 1, 1), "bias": signed(2), "unused": signed(3)}
CHAIN = """g (float[batch,3] x) => (float[batch,3] y) {
    [n0] a = Relu(x)  [n1] b = Neg(a)  [n2] c = Abs(b)  [n3] d = Tanh(c)  [n4] y = Exp(d) }"""


def test_a_lone_conv_leaves_one_operator():
    text = "g (float[1,2,5,5] x) => (float[1,2,5,5] y) { y = Conv(x, w) }"
    assert split("", text, w=WEIGHTS["w"]).ops == ["Group_1"]


def test_two_convs_between_unsupported_nodes_leave_three():
    result = split("ops=Conv", CONVS, **WEIGHTS)
    assert (result.ops, result.groups) == (["Abs", "Group_1", "Neg"], [["Conv", "Conv"]])
    assert "Kept a on NumPy: Abs is not in the list of ops." in result.remarks
    result.assert_runs_right(x=signed(1, 2, 5, 5))


def test_the_stored_form():
    result = split("ops=Conv backend=onnxruntime", CONVS, **WEIGHTS)
    call = result.after.graph.node[1]
    assert (call.domain, call.input, call.output) == ("passlens", ["a", "w", "bias"], ["c"])
    assert [(a.name, a.s) for a in call.attribute] == [("backend", b"onnxruntime")]
    assert [node.name for node in result.after.functions[0].node] == ["c1", "c2"]
    assert stored_bounds(from_proto(result.after)) == Bounds(4, 6)


def test_an_overridable_weight_is_a_boundary_input():
    text = "g (float[2] x, float[2] w) => (float[2] y) { a = Add(x, w) y = Mul(a, v) }"
    result = split("backend=onnxruntime", text, w=signed(2), v=signed(2, seed=1))
    (call,) = group_calls(result.model)
    assert [value.name for value in boundary_inputs(call)] == ["x", "w"]
    assert [value.name for value in handed_weights(call)] == ["v"]
    result.assert_runs_right(x=signed(2))
    result.assert_runs_right(x=signed(2), w=signed(2, seed=5))


@pytest.mark.parametrize(
    ("options", "ops", "reason"),
    [
        ("blocklist=Abs", ["Group_1", "Abs", "Group_2"], "Abs is blocklisted"),
        ("blocklist=0-1,3", ["Relu", "Neg", "Group_1", "Tanh", "Group_2"], "its position, 3,"),
        ("blocklist=n4", ["Group_1", "Exp"], "n4 on NumPy: it is blocklisted"),
        ("blocklist=1 min-ops=2", ["Relu", "Neg", "Group_1"], "1 operator, and min-ops is 2"),
        ("blocklist=2 skip=n0", ["Relu", "Neg", "Abs", "Group_1"], "n1 on NumPy: its group is sw"),
        ("backend=tvm", ["Relu", "Neg", "Abs", "Tanh", "Exp"], "5 operators, and min-ops is 10"),
    ],
)
def test_what_stays_and_why(options, ops, reason):
    result = split(options, CHAIN)
    assert result.ops == ops
    assert reason in result.remarks
    assert len(result.run.rows[0].remarks) == sum(not op.startswith("Group") for op in ops)


@pytest.mark.parametrize("options", ["blocklist=3-1", "blocklist=x9", "ops=Rellu", "backend=gpu"])
def test_wrong_options(options):
    with pytest.raises(PipelineError):
        split(options, CHAIN)


def test_a_dynamic_axis_needs_a_bound():
    result = split("", CHAIN, Bounds())
    assert result.groups == []
    (warning,) = [remark for remark in result.run.rows[0].remarks if remark.is_warning]
    assert "batch has no bound: give --max-batch N" in warning.sentence


def test_a_size_that_depends_on_values_needs_its_own_bound():
    text = """g (int64 n, float[2] x) => (int64[?] y, float[2] z)
        <int64 zero = {0}, int64 one = {1}> {
        [count] r = Range(zero, n, one)  y = Neg(r)  z = Abs(x) }"""
    result = split("", text)
    assert result.groups == [["Abs"]]
    (name,) = {word.removesuffix("=N.") for word in result.remarks.split() if "=N" in word}
    assert split("", text, Bounds(named={name: 9})).ops == ["Group_1"]


def test_unsupported_nodes_go_first_so_a_detour_makes_no_cycle():
    text = """g (float[2] x) => (float[2] y) {
        a = Relu(x)  early = Neg(x)  b = Neg(a)  c = Add(a, early)  y = Add(c, b) }"""
    result = split("blocklist=Neg", text)
    assert result.ops == ["Neg", "Group_1", "Neg", "Group_2"]
    assert result.groups == [["Relu", "Add"], ["Add"]]


def test_constants_go_where_they_are_read():
    text = """g (float[2] x) => (float[2] y, float shown) {
        shared = Constant<value_float = 2.0>()  own = Constant<value_float = 3.0>()
        shown = Constant<value_float = 4.0>()  a = Mul(x, shared)  b = Add(a, shown)  n = Neg(b)
        c = Mul(n, own)  y = Add(c, shared) }"""
    result = split("blocklist=Neg backend=onnxruntime", text)
    assert [n.output[0] for n in result.after.graph.node] == ["shared", "shown", "b", "n", "y"]
    assert [n.op_type for n in result.after.functions[1].node] == ["Constant", "Mul", "Add"]
    result.assert_runs_right(x=signed(2))


def test_a_group_that_nothing_reads_stays():
    result = split("ops=Abs", "g (float[2] x) => (float[2] y) { y = Neg(x) dead = Abs(y) }")
    assert result.groups == []
    assert "nothing reads the results" in result.remarks


@pytest.mark.parametrize("blocked", ["skip", "If", "Loop", "squash,normalize", "Softplus"])
def test_captures_count_as_inputs(blocked):
    proto = to_proto(examples()["control_flow"].stage.model)
    result = split(f"backend=onnxruntime blocklist={blocked}", proto)
    assert result.groups
    assert ("If" in result.ops) == (blocked in ("If", "Softplus"))
    for flag in (True, False):
        result.assert_runs_right(signal=signed(3, 12), as_classes=np.array(flag))


def test_functions_are_taken_by_real_backends_and_by_name():
    proto = to_proto(examples()["convnet"].stage.model)

    def fused(options):
        return split(options, proto, passes="default,fuse-activation,partition{%s}")

    assert "ConvRelu is no standard operator" in fused("").remarks
    assert ["ConvRelu"] in fused("ops=ConvRelu").groups
    assert "its function holds" in fused("backend=onnxruntime blocklist=Relu").remarks
    whole = fused("backend=onnxruntime")
    assert whole.ops == ["Group_1"]
    assert whole.assert_runs_right(image=signed(1, 3, 32, 32))[0].padded == {"batch": (1, 4)}


def test_two_backends_share_a_model():
    passes = "partition{backend=tvm ops=Relu,Neg min-ops=1},partition{%s}"
    result = split("backend=onnxruntime", CHAIN, passes=passes)
    assert [run.ran_on for run in result.assert_runs_right(x=signed(2, 3))] == [
        "tvm",
        "onnxruntime",
    ]


def test_real_backends_leave_what_they_cannot_do_alike():
    text = """g (double[2] x, string[2] s) => (double[2] y, double[2] r, string[2] t) {
        y = Atanh(x)  r = RandomNormalLike(x)  t = Identity(s) }"""
    result = split("backend=onnxruntime", text)
    assert result.groups == []
    for reason in ("cannot load this Atanh", "other random numbers", "not handed string"):
        assert reason in result.remarks
    assert split("", text).ops == ["Group_1"]


def test_every_replayed_stage_is_valid():
    (step,) = split("blocklist=Neg,Tanh", CHAIN).run.steps
    for count in (1, 2):
        model = step.replay(count).model
        check_structure(model)
        assert len(group_calls(model)) == count
    assert step.before.model.metadata_props == {}


def test_an_old_model_keeps_its_weights_constant():
    path = next(path for path in LIGHT_MODELS if "squeezenet" in path.name)
    result = split("backend=onnxruntime blocklist=MaxPool", onnx.load(path))
    assert [value.name for value in result.after.graph.input] == ["data_0"]
    result.assert_runs_right(data_0=signed(1, 3, 224, 224))


def test_the_check_runs_past_the_bounds_and_later_passes_work_inside_groups():
    model = examples()["transformer"].stage.model
    passes = "partition{backend=onnxruntime blocklist=Softmax},default"
    result = core.optimize(model, passes, bounds=Bounds(1, 3))
    assert result.check.verdict == "match"
    inputs = {"tokens": np.array([[1, 2]])}
    assert_same_outputs(core.run_model(result.model, inputs), ort_run(model, inputs))


def kahn_phases(nodes, is_supported):
    """The algorithm as it is defined, one node at a time."""
    waiting, done, result = list(nodes), set(), []
    while waiting:
        phase, wanted = [], len(result) % 2
        while ready := [
            node
            for node in waiting
            if is_supported(node) == wanted
            and all(v.producer() in done | {None} for v in read_values(node))
        ]:
            phase.append(ready[-1])
            done.add(ready[-1])
            waiting.remove(ready[-1])
        result.append(set(phase))
    return result


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_with_random_supported_sets(seed):
    before, draw = random_model(seed, plain=True), random.Random(seed)
    original = from_proto(before)
    types = sorted({node.op_type for node in all_nodes(original)})
    ops = draw.sample(types, max(1, len(types) * draw.randint(4, 9) // 10))
    backend = draw.choice(["custom", "onnxruntime"])
    options = f"ops={','.join(ops)} backend={backend} min-ops={draw.randint(1, 2)}"
    result = split(options, before, Bounds(10, 10))

    graph = result.model.graph
    edges = [(v.producer(), node) for node in graph for v in read_values(node) if v.producer()]
    assert nx.is_directed_acyclic_graph(nx.DiGraph(edges))
    calls = group_calls(result.model)
    kept = Counter(node.name for node in all_nodes(result.model) if node not in calls)
    assert kept == Counter(node.name for node in all_nodes(original))
    assert {op for group in result.groups for op in group} <= set(ops)

    def is_listed(node):
        return node.op_type in ops and not is_constant(node)

    assert list(map(set, phases(original.graph, is_listed))) == kahn_phases(
        original.graph, is_listed
    )
    inputs = feeds(PROBES[0])
    expected = ort_run(before, inputs)
    assert_same_outputs(ort_run(result.after, inputs), expected)
    assert_same_outputs(result.offloaded(inputs)[0], expected, 1e-3)


def test_the_same_bytes_with_and_without_stages():
    proto = parse_proto(CHAIN)
    direct = core.optimize(parse(CHAIN), "partition{blocklist=Abs}", bounds=Bounds(4, 6))
    assert to_bytes(direct.model) == to_bytes(split("blocklist=Abs", proto).model)


def test_the_work_grows_linearly():
    def calls(count):
        stage, profile = Stage(from_proto(tangle(count))), cProfile.Profile()
        pipeline, data = Pipeline.parse("partition{blocklist=Neg}"), PassData(bounds=Bounds(2))
        profile.runcall(run_pipeline, stage, pipeline, data=data, keep_stages=False)
        return sum(entry.callcount for entry in profile.getstats())

    calls(10)  # which imports and fills caches
    assert calls(3000) < 11 * calls(300)
