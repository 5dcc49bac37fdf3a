import json
import random

import numpy as np
import onnx
import pytest

import models
from passlens.core.diff.model_diff import diff_models
from passlens.core.diff.text_diff import text_diff
from passlens.core.model import all_nodes, from_proto, load_model, make_tensor
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from support import DATA, LIGHT_MODELS, parse, parse_proto, real_model, signed
from support.scrambling import chain, fan, random_model, scrambled, swap_operator

BRANCHES = """g (float[2] x, bool c) => (float[2] y) {
    [neg] n = Neg(x) [abs] m = Abs(x)
    [if] y = If(c) <then_branch = t () => (float[2] r) { [inner] r = Relu(n) },
                    else_branch = e () => (float[2] s) { s = Add(n, m) }>
}"""
FUNCTION = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
g (float[2] x) => (float[2] y) { y = local.Block(x) }
<domain: "local", opset_import: ["": 17]>
Block <gain: float = 2.0> (a) => (b) { m = Neg(a) [inner] b = Elu<alpha: float = @gain>(m) }"""


def body(nodes, outputs="float[2,3] y", opset=17, **weights):
    return parse(f"g (float[2,3] x, float[2,3] z) => ({outputs}) {{ {nodes} }}", opset, **weights)


def details(a, b):
    diff = diff_models(a, b)
    assert (diff.added, diff.removed) == ((), ())
    return [detail.text for change in diff.changed for detail in change.details]


def assert_finds_one_swap(model, seed):
    copy, nodes = scrambled(model, seed)
    operators = [name for name, node in nodes.items() if node.op_type != "Constant"]
    assert diff_models(model, copy).is_empty
    swapped = random.Random(seed).choice(operators)
    swap_operator(nodes[swapped])
    diff = diff_models(model, copy)
    assert (diff.added, diff.removed, diff.interface, diff.opsets) == ((), (), (), ())
    assert [(c.before, c.after) for c in diff.changed] == [(swapped, nodes[swapped].name)]
    assert sorted(diff.twins.values()) == sorted(operators)
    signs = [line[0] for line in text_diff(model, copy, diff).splitlines()[3:] if line[0] != " "]
    assert signs == ["-", "+"]


def assert_equals_itself(model):
    diff = diff_models(model, model.clone())
    assert diff.is_empty
    assert all(new == old for new, old in diff.twins.items())
    assert text_diff(model, model) == ""


@pytest.mark.parametrize("seed", range(120))
def test_one_swap_among_nodes_that_look_alike(seed):
    assert_finds_one_swap(random_model(5 + seed % 50, seed), seed)


@pytest.mark.parametrize("make", [chain, fan])
def test_graphs_deeper_and_wider_than_the_stack(make):
    assert_finds_one_swap(make(2000), seed=0)


@pytest.mark.parametrize("path", [*LIGHT_MODELS[:3], *DATA.glob("*.onnx")], ids=lambda p: p.stem)
def test_small_real_models(path):
    assert_equals_itself(load_model(path))
    assert_finds_one_swap(load_model(path), seed=0)


@pytest.mark.real_models
@pytest.mark.parametrize("name", models.SOURCES)
def test_large_real_models(name):
    model = real_model(name)
    assert_equals_itself(model)
    for seed in range(2):
        assert_finds_one_swap(model, seed)


@pytest.mark.real_models
def test_resnet50_against_its_optimised_form():
    model = real_model("resnet50")
    optimised = run_pipeline(Stage(model), Pipeline.parse("default")).final.model
    for other in (optimised, scrambled(optimised)[0]):
        groups = diff_models(model, other).groups
        assert list(map(str, groups)) == ["53 × Conv+BatchNormalization → Conv"]


@pytest.mark.parametrize("seed", range(60))
def test_any_rewiring_is_seen(seed):
    model = random_model(15, seed)
    copy, nodes = scrambled(model, seed)
    node = random.Random(seed).choice(list(nodes.values()))
    x, y = copy.graph.inputs
    node.replace_input_with(0, y if node.inputs[0] is x else x)
    diff = diff_models(model, copy)
    assert not diff.is_empty
    assert len(diff.added) == len(diff.removed)


@pytest.mark.parametrize("seed", range(20))
def test_the_same_structure_with_all_weights_changed(seed):
    model = random_model(40, seed)
    copy, nodes = scrambled(model, seed)
    for weight in copy.graph.initializers.values():
        weight.const_value = make_tensor(weight.const_value.numpy() + 0.5, weight.name)
    diff = diff_models(model, copy)
    readers = {name for name, node in nodes.items() if any(v.is_initializer() for v in node.inputs)}
    assert {change.before for change in diff.changed} == readers
    assert (diff.added, diff.removed) == ((), ())


def test_names_that_mislead_are_overruled():
    a = body("[one] p = Relu(x) [two] q = Relu(z) y = Sub(p, q)")
    b = body("[two] q = Relu(x) [one] p = Relu(z) y = Sub(q, p)")
    diff = diff_models(a, b)
    assert diff.is_empty
    assert diff.twins["two"] == "one"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("y = Elu<alpha=0.5>(x)", "y = Elu(x)", ["alpha: 0.5 → 1.0"]),
        ("y = Elu<alpha=1.0>(x)", "y = Elu(x)", []),
        ("y = Softmax<axis=-1>(x)", "y = Softmax<axis=-2>(x)", ["axis: -1 → -2"]),
        ("y = Sub(x, z)", "y = Sub(z, x)", ["input A: %x → %z", "input B: %z → %x"]),
        ("y = Add(x, w)", "c = Constant<value_floats=[1.0, 2.0, 3.0]>() y = Add(x, c)", []),
        ("y = Add(x, w)", "y = Add(x, z)", ["input B: float32 [1, 2, 3] → %z"]),
        ("y = Clip(x)", 'y = Clip(x, "")', []),
    ],
)
def test_details(before, after, expected):
    w = np.float32([1, 2, 3])
    assert details(body(before, w=w), body(after, w=w)) == expected


@pytest.mark.parametrize(
    ("new", "expected"), [(2, "1 → 2"), (1 + 2**-20, "values differ by up to 9.537e-7")]
)
def test_a_small_constant(new, expected):
    a, b = (body("y = Add(x, w)", w=np.float32(value)) for value in (1, new))
    assert details(a, b) == [f"input B: {expected}"]


def test_the_other_output_of_a_node():
    text = "p, q = Split(x) r = Neg({}) y = Add(r, z)"
    assert details(body(text.format("p")), body(text.format("q"))) == ["input X: %p → %q"]


@pytest.mark.parametrize(
    ("dtype", "old", "new", "largest"),
    [
        (np.float32, 1, 1.25, 0.25),
        (np.float32, 1, np.nan, np.inf),
        (np.float32, np.nan, np.nan, None),
        (np.float16, -60000, 60000, 120000),
        (np.uint8, 1, 255, 254),
        (np.int64, 2**62, 2**62 + 1, 1),
        (np.int64, -(2**63), 2**62, 1.5 * 2**63),
        (np.bool_, False, True, 1),
    ],
)
def test_one_element_of_a_large_weight(dtype, old, new, largest):
    a, b = np.ones((2, 1_100_000), dtype)
    a[-1], b[-1] = old, new
    diff = diff_models(body("y = Gather(w, x)", w=a), body("y = Gather(w, x)", w=b))
    found = [detail.largest_difference for change in diff.changed for detail in change.details]
    assert found == ([] if largest is None else [largest])
    json.dumps(diff.to_json(), allow_nan=False)


def test_text_and_empty_constants():
    text = "y = Concat<axis=0>(s, e)"
    a, b = (body(text, s=np.array([s], object), e=np.zeros((0, 2))) for s in ("a", "longer"))
    assert details(a, b) == ["input 0: other text"]


def test_missing_weights_are_not_called_equal_in_silence(tmp_path):
    proto = parse_proto("g (float[9] x) => (float[9] y) { y = Add(x, w) }", w=signed(9))
    whole = from_proto(parse_proto(onnx.printer.to_text(proto)))
    onnx.save(
        proto, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0, location="w"
    )
    (tmp_path / "w").unlink()
    diff = diff_models(whole, load_model(tmp_path / "m.onnx"))
    assert diff.headline == "Same structure, weights not compared"
    (sentence,) = diff.unchecked
    assert "1 weight" in sentence


def test_a_new_shape_is_listed_only_where_it_starts():
    text = "m = MatMul(x, w) r = Relu(m) n = Neg(r) y = ReduceMax(n)"
    diff = diff_models(body(text, w=signed(3, 4)), body(text, w=signed(3, 5)))
    (change,) = diff.changed
    assert [detail.kind for detail in change.details] == ["weights", "shape"]
    assert change.details[1].text == "shape: float32[2, 4] → float32[2, 5]"


def test_an_added_node_is_one_entry():
    a, b = body("[r] r = Relu(x) y = Neg(r)"), body("[r] r = Relu(x) [new] s = Abs(r) y = Neg(s)")
    forward, backward = diff_models(a, b).to_json(), diff_models(b, a).to_json()
    assert forward["added"] == backward["removed"] == [{"node": "new", "op": "Abs"}]
    assert forward["removed"] == forward["changed"] == backward["changed"] == []


def test_an_added_node_does_not_hide_a_rewiring():
    diff = diff_models(body("[s] y = Sub(x, z)"), body("n = Neg(z) [s] y = Sub(n, z)"))
    assert list(map(str, diff.changed)) == ["s: input A: %x → %n"]


def test_swapped_outputs():
    outputs = "float[2,3] p, float[2,3] q"
    a, b = body("p = Relu(x) q = Neg(z)", outputs), body("q = Relu(x) p = Neg(z)", outputs)
    assert [sentence[:27] for sentence in diff_models(a, b).interface] == [
        "Output p has another source",
        "Output q has another source",
    ]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("float[m] x, float[m] z", ()),
        ("float[n] z, float[n] x", ("The inputs are in another order",)),
        ("float[n] x, float[m] z", ("Input z: float32[n] → float32[m]",)),
        ("float[n] x, double[n] z", ("Input z: float32[n] → float64[n]",)),
        ("float[n] x, float[n] z, bool c", ("Input c was added",)),
    ],
)
def test_interfaces(inputs, expected):
    text = "g ({}) => (float[?] y) {{ y = Relu(x) }}"
    diff = diff_models(parse(text.format("float[n] x, float[n] z")), parse(text.format(inputs)))
    assert diff.interface == expected
    assert diff.is_empty == (not expected)
    assert (diff.input_twins, diff.output_twins) == ({"x": "x", "z": "z"}, {"y": "y"})


def test_a_default_that_changes_with_the_opset():
    a, b = body("y = Softmax(x)", opset=11), body("y = Softmax(x)", opset=13)
    assert diff_models(a, b).opsets == ("Opset of ai.onnx: 11 → 13",)
    assert details(a, b) == ["axis: 1 → -1"]


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (BRANCHES, "Relu(n)", "Tanh(n)", "operator: Relu → Tanh"),
        (BRANCHES, "Relu(n)", "Relu(m)", "input X: %n → %m"),
        (FUNCTION, "alpha: float = @gain", "alpha = 3.0", "alpha: @gain → 3.0"),
    ],
)
def test_changes_inside_bodies(text, old, new, expected):
    diff = diff_models(parse(text), parse(text.replace(old, new)))
    assert list(map(str, diff.changed)) == [f"inner: {expected}"]
    assert (diff.added, diff.removed) == ((), ())


def test_a_functions_name_is_no_change_but_its_default_is():
    assert diff_models(parse(FUNCTION), parse(FUNCTION.replace("Block", "Other"))).is_empty
    assert not diff_models(parse(FUNCTION), parse(FUNCTION.replace("2.0", "3.0"))).is_empty


def test_models_with_nothing_in_common():
    a, b = parse(BRANCHES), parse(FUNCTION)
    diff = diff_models(a, b)
    assert {*diff.removed, *diff.twins.values()} == {node.name for node in all_nodes(a)}
    assert {*diff.added, *diff.twins} == {node.name for node in all_nodes(b)}


@pytest.mark.parametrize("tail", ["Relu", None])
def test_identical_rewrites_are_grouped(tail):
    nodes, weights, last = [], {"k": np.ones(2, np.float32) * 2}, "x"
    for i in range(4):
        weights[f"w{i}"] = signed(2, 2, 2, 2, seed=i)
        nodes.append(f"c{i} = Conv({last}, w{i}) b{i} = BatchNormalization(c{i}, k, k, k, k)")
        nodes += [f"r{i} = {tail}(b{i})"] if tail else []
        last = f"r{i}" if tail else f"b{i}"
    text = f"g (float[1,2,9,9] x) => (float[1,2,5,5] {last}) {{ {' '.join(nodes)} }}"
    model = parse(text, **weights)
    fused = run_pipeline(Stage(model), Pipeline.parse("fuse-conv-bn")).final.model
    for other in (fused, scrambled(fused)[0]):
        (group,) = diff_models(model, other).groups
        assert str(group) == "4 × Conv+BatchNormalization → Conv"
        assert {(len(region.before), len(region.after)) for region in group.regions} == {(2, 1)}
