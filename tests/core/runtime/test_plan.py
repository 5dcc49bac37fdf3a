"""Plans: inputs, errors, the hook, and the ways in which a node can run."""

import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from passlens.core.model import all_nodes, from_proto, load_model, to_bytes
from passlens.core.runtime import KERNELS, Plan, evaluate_node, how_it_runs, kernel
from passlens.core.support.errors import InputError, RunError
from support import parse, parse_proto, signed

X = np.float32([1, -2, 3])
ADD = "g (float[n,3] a, float[n,3] b) => (y) { y = Add(a, b) }"
NESTED = """
<ir_version: 10, opset_import: ["": 18, "my": 1]>
g (float[3] x, bool c) => (y) {
    [choose] t = If(c) <
        then_branch = a () => (u) { [call] u = my.Twice(x) },
        else_branch = b () => (v) { [other] v = Neg(x) }>
    [expanded] y = MeanVarianceNormalization<axes = [0]>(t)
}
<domain: "my", opset_import: ["": 18]>
Twice (p) => (q) {
    [two] k = Constant<value_float = 2.0>()
    [times] q = Mul(p, k)
}
"""
TAKEN = {"x": X, "c": np.array(True)}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": signed(2, 3)}, "No value was given for the input 'b'"),
        ({"a": signed(2, 3), "bb": signed(2, 3)}, "no input 'bb'. Did you mean 'b'"),
        ({"a": signed(2, 3), "b": np.zeros((2, 3))}, "'b' must be float32, but is float64"),
        ({"a": signed(2, 3), "b": signed(3)}, "'b' has shape 3, but must have rank 2"),
        ({"a": signed(2, 4), "b": signed(2, 3)}, "'a' .* axis 1 must have size 3"),
        ({"a": signed(1, 3), "b": [[1.0, 2.0, 3.0]]}, "'b' must be a NumPy array"),
    ],
)
def test_a_bad_input_is_named(inputs, message):
    with pytest.raises(InputError, match=message):
        Plan(parse(ADD)).run(inputs)


@pytest.mark.parametrize("mark", ["?", "", -1])
def test_axes_marked_unknown_need_not_agree(mark):
    proto = parse_proto(ADD)
    for value in proto.graph.input:
        dim = value.type.tensor_type.shape.dim[0]
        setattr(dim, "dim_value" if mark == -1 else "dim_param", mark)
    outputs = Plan(from_proto(proto)).run({"a": signed(2, 3), "b": signed(1, 3)})
    assert outputs["y"].shape == (2, 3)


def test_an_input_may_have_the_other_byte_order():
    swapped = signed(1, 3).astype(signed(1).dtype.newbyteorder())
    assert (Plan(parse(ADD)).run({"a": swapped, "b": swapped})["y"] == 2 * signed(1, 3)).all()


def test_an_initializer_that_is_an_input_can_be_overridden():
    plan = Plan(parse("g (float[3] w) => (y) { y = Neg(w) }", w=X))
    assert plan.run({"w": X * 2})["y"].tolist() == [-2, 4, -6]
    assert plan.run({})["y"].tolist() == [-1, 2, -3]


def test_outputs_keep_their_order_and_are_arrays():
    text = "g (float[3] x) => (z, float[3] x, w) { z = ReduceSum<keepdims = 0>(x) }"
    outputs = Plan(parse(text, w=X)).run({"x": X})
    assert list(outputs) == ["z", "x", "w"]
    assert type(outputs["z"]) is np.ndarray and outputs["z"].shape == ()
    assert not outputs["x"].flags.writeable and not outputs["w"].flags.writeable
    assert X.flags.writeable


def test_strings_compare_equal_however_they_are_stored():
    text = "g (string[2] x) => (y, z) { y = Equal(x, w)\n z = Concat<axis = 0>(x, w) }"
    plan = Plan(parse(text, 19, w=np.array(["é", "b"], object)))
    for x in np.array(["é", "c"]), np.array(["é".encode(), b"c"], object):
        outputs = plan.run({"x": x})
        assert outputs["y"].tolist() == [True, False]
        assert outputs["z"].tolist() == ["é", "c", "é", "b"]


def test_a_failure_names_the_node_and_its_input_shapes():
    plan = Plan(parse("g (a, b) => (y) { [product] y = MatMul(a, b) }"))
    with pytest.raises(RunError, match=r"'product' \(MatMul\).*2×3.*4×5.*inner sizes") as caught:
        plan.run({"a": signed(2, 3), "b": signed(4, 5)})
    assert caught.value.node_id == "product"


def test_a_failure_in_a_body_names_the_inner_node_but_in_an_expansion_the_outer():
    untyped = NESTED.replace("float[3] x", "x")
    with pytest.raises(RunError, match="one type") as caught:
        Plan(parse(untyped)).run(TAKEN | {"x": np.int32([1])})
    assert caught.value.node_id == "times"
    with pytest.raises(RunError, match="out of bounds") as caught:
        Plan(parse(NESTED.replace("axes = [0]", "axes = [5]"))).run(TAKEN)
    assert caught.value.node_id == "expanded"


def test_all_unsupported_operators_are_reported_together():
    text = NESTED.replace("Neg(x)", "my.Odd(x)").replace("Mul(p, k)", "Strange(p)")
    with pytest.raises(RunError, match=r"Strange \(1 node: 'times'\) and my.Odd \(1 node: 'other"):
        Plan(parse(text))


def test_a_missing_weights_file_is_named(tmp_path):
    proto = parse_proto("g () => (y) { y = Neg(w) }", w=signed(500))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.bin")
    (tmp_path / "m.bin").unlink()
    model = load_model(tmp_path / "m.onnx")
    with pytest.raises(RunError, match=r"m\.bin"):
        Plan(model)


def test_the_hook_sees_each_of_the_models_nodes_after_it_ran():
    model, events = parse(NESTED), []
    outputs = Plan(model).run(TAKEN, hook=events.append)
    seen = [(event.node.name, event.depth) for event in events]
    assert seen == [("two", 2), ("times", 2), ("call", 1), ("choose", 0), ("expanded", 0)]
    assert events[3].node is model.graph[0]
    assert [x.tolist() for x in events[1].inputs] == [[1, -2, 3], 2]
    assert events[1].outputs[0].tolist() == [2, -4, 6]
    assert events[-1].outputs[0] is outputs["y"]


def test_the_hook_gets_lists_aligned_with_the_node():
    model = parse('g (x) => (y) { y, "" = Dropout(x, "", "") }')
    events = []
    Plan(model).run({"x": X}, hook=events.append)
    assert len(events[0].inputs) == len(model.graph[0].inputs)
    assert len(events[0].outputs) == len(model.graph[0].outputs)


def test_the_hook_can_substitute_a_value_for_one_run():
    def substitute(event):
        if event.node.name == "two":
            event.outputs[0] = np.array(-1, np.float32)

    plan = Plan(parse(NESTED))
    flipped = plan.run(TAKEN, hook=substitute)["y"]
    np.testing.assert_allclose(flipped, -plan.run(TAKEN)["y"], rtol=1e-6)


@pytest.mark.parametrize("error", [ValueError("stop"), RunError("stop"), KeyboardInterrupt()])
def test_an_exception_from_the_hook_cancels_the_run_unchanged(error):
    def cancel(event):
        raise error

    with pytest.raises(type(error)) as caught:
        Plan(parse(NESTED)).run(TAKEN, hook=cancel)
    assert caught.value is error


def test_values_are_freed_after_their_last_use():
    text = "g (x) => (y) { a = Neg(x)\n b = Neg(a)\n unused = Neg(b)\n c = Neg(b)\n y = Neg(c) }"
    made, alive = {}, []

    def watch(event):
        alive.append([name for name, value in made.items() if value() is not None])
        made[event.node.outputs[0].name] = weakref.ref(event.outputs[0])

    Plan(parse(text)).run({"x": X}, hook=watch)
    assert alive == [[], ["a"], ["b"], ["b"], ["c"]]


def test_threads_share_a_plan_and_the_model_stays_as_it_was():
    model = parse(NESTED)
    before, plan = to_bytes(model), Plan(model)
    feeds = [{"x": signed(3, seed=seed), "c": np.array(seed % 2 == 0)} for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(plan.run, feeds))
    assert all((got["y"] == plan.run(x)["y"]).all() for got, x in zip(results, feeds, strict=True))
    assert to_bytes(model) == before


def test_a_run_leaves_numpys_settings_alone():
    before = np.geterr(), np.getbufsize()
    assert np.isnan(Plan(parse("g (x) => (y) { y = Log(x) }")).run({"x": X})["y"][1])
    assert (np.geterr(), np.getbufsize()) == before


def test_says_how_each_node_runs():
    text = NESTED.replace("Neg(x)", "my.Odd(x)").replace("Mul(p, k)", "StringConcat(p, p)")
    model = parse(text.replace(": 18", ": 20"))
    ways = {node.name: how_it_runs(node, model) for node in all_nodes(model)}
    assert ways == {
        **{"choose": "kernel", "two": "kernel", "call": "function", "expanded": "function"},
        **{"other": "unsupported", "times": "reference"},
    }
    assert ("", "Conv") in KERNELS.operators()


def test_a_kernel_is_not_used_for_an_attribute_that_it_would_ignore():
    model = parse("g (x) => (y) { y = Neg(x) }")
    assert how_it_runs(model.graph[0], model) == "kernel"
    model = parse("g (x) => (y) { y = Neg<twice = 1>(x) }")
    assert how_it_runs(model.graph[0], model) == "reference"


def test_the_long_tail_runs_through_onnx_reference():
    model = parse('g (string[2] x) => (y) { y = RegexFullMatch<pattern = "a+">(x) }', opset=20)
    assert how_it_runs(model.graph[0], model) == "reference"
    assert Plan(model).run({"x": np.array(["aa", "ab"])})["y"].tolist() == [True, False]


@pytest.mark.parametrize(("domain", "expected"), [("passlens", 5), ("my", -1)])
def test_a_kernel_beats_a_local_function_only_in_our_domain(domain, expected, monkeypatch):
    monkeypatch.setattr(KERNELS, "entries", {key: KERNELS.get(*key) for key in KERNELS.operators()})

    @kernel("Probe", domain=domain)
    def probe(x, *, factor):
        return x * factor

    text = f"""<ir_version: 10, opset_import: ["": 17, "{domain}": 1]>
    g (x) => (y) {{ y = {domain}.Probe(x) }}
    <domain: "{domain}", opset_import: ["": 17]>
    Probe <factor: int = 5> (p) => (q) {{ q = Neg(p) }}"""
    assert Plan(parse(text)).run({"x": X})["y"][0] == expected


def test_evaluates_one_node():
    model = parse(NESTED)
    call = model.graph[0].attributes["then_branch"].value[0]
    assert evaluate_node(call, [X], model.opset_imports, model)[0].tolist() == [2, -4, 6]
    with pytest.raises(RunError, match=r"no implementation of my\.Twice"):
        evaluate_node(call, [X], model.opset_imports)
    with pytest.raises(RunError, match="'x' is read, but has no value"):
        evaluate_node(model.graph[0], [np.array(True)], model.opset_imports, model)
    constant = parse(NESTED.replace("float[3] x, ", ""), x=X)
    (result,) = evaluate_node(constant.graph[0], [np.array(False)], model.opset_imports, constant)
    assert result.tolist() == [-1, 2, -3]


RANDOM = """g (x) => (a, b) {
    [first] a = RandomUniformLike(x)
    [second] b = RandomUniformLike(x)
}"""


def test_random_numbers_depend_on_the_seed_and_the_nodes_id_alone():
    plan = Plan(parse(RANDOM))
    drawn = plan.run({"x": X})
    assert (drawn["a"] != drawn["b"]).all()
    assert (plan.run({"x": X}, seed=1)["a"] != drawn["a"]).all()
    alone = Plan(parse("g (x) => (b) { [second] b = RandomUniformLike(x) }"))
    assert (alone.run({"x": X})["b"] == drawn["b"]).all()


def test_random_numbers_are_the_same_in_another_process(tmp_path):
    onnx.save(parse_proto(RANDOM), tmp_path / "m.onnx")
    script = (
        "import sys, numpy; from passlens.core import model, runtime;"
        "plan = runtime.Plan(model.load_model(sys.argv[1]));"
        "print(plan.run({'x': numpy.zeros(3, 'f')})['a'].tolist(), 'onnx.reference' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "m.onnx"]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert printed.strip() == f"{Plan(parse(RANDOM)).run({'x': X})['a'].tolist()} False"
