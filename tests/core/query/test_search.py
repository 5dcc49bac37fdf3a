import itertools
import random

import numpy as np
import pytest

from passlens.core.query import find_matches, likely_slips, parse_query
from passlens.core.query.examples import example_queries
from passlens.core.query.rules import query_part
from passlens.core.support.errors import LimitError
from passlens.core.workspace.examples import examples
from support import parse, real_model, signed
from support.scrambling import fan, random_model

MODEL = parse(
    """g (float[1,2,4,4] x) => (float[1,2,4,4] y, float[1,1,4,4] z) {
        [conv] c = Conv<pads=[1,1,1,1]>(x, w)
        [leaky] l = LeakyRelu<alpha=0.1>(c)
        [twice] t = Add(l, l)
        [sub] s = Sub(t, x)
        [clip] y = Clip(s, , six)
        [split] p, q = Split<axis=1>(c)
        [neg] z = Neg(q)
    }""",
    w=signed(2, 2, 3, 3),
    six=np.float32(6),
)


def found(text, model=MODEL):
    return ["+".join(match.nodes) for match in find_matches(model, parse_query(text))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("LeakyRelu(Conv(*))", ["conv+leaky"]),
        ("def q { %c = Conv(%x, *) \n %y = LeakyRelu(%c) }", ["conv+leaky"]),
        ("Conv(%x)", []),
        ("Conv(%x, %w, %b)", []),
        ("Conv(%x, %w, *)", ["conv"]),
        ("Conv(%x, %w, _)", ["conv"]),
        ("Conv()", []),
        ("Sub(Add(*), %x)", ["twice+sub"]),
        ("Sub(%x, Add(*))", []),
        ("Add|Sub(%a, %a)", ["twice"]),
        ("Add|Sub(%a, %b)", ["twice", "sub"]),
        ("Add(LeakyRelu(*), LeakyRelu(*))", ["leaky+twice"]),
        ("Clip(%x, _, %high)", ["clip"]),
        ("Clip(%x, %low, %high)", []),
        ("Clip(%x, _, 6)", ["clip"]),
        ("Clip(%x, _, 6.0001)", []),
        ("Clip(%x, _, [6])", []),
        ("%a, %b = Split(*) Neg(%b)", ["split+neg"]),
        ("_, %b = Split(*) Neg(%b)", ["split+neg"]),
        ("%a = Split(*) Neg(%a)", []),
        ("%a, %b, %c = Split(*)", []),
        ("LeakyRelu(%c) Split(%c)", ["leaky+split"]),
        ("LeakyRelu(%c) Neg(%c)", []),
        ("Clip(*) Neg(*)", ["clip+neg"]),
        ("%y = Neg(*) %y", ["neg"]),
        ("%a = * \n Clip(%a, *)", ["sub+clip"]),
        ("%a = %b \n Add|Sub(%a, %b)", ["twice"]),
        ("ai.onnx.Neg(*)", ["neg"]),
        ("other.Neg(*)", []),
        ("LeakyRelu<alpha=0.1>(*)", ["leaky"]),
        ("LeakyRelu<alpha=0.01>(*)", []),
        ("Conv<pads=[1,1,1,1]>(*)", ["conv"]),
        ("Conv<pads=[0,0,0,0]>(*)", []),
        ("Conv<pads=1>(*)", []),
        ('Conv<group=1, auto_pad="NOTSET", strides=[1,1], kernel_shape=[3,3]>(*)', ["conv"]),
        ("Conv<group=2>(*)", []),
        ("Conv<nothing=1>(*)", []),
    ],
)
def test_the_language(text, expected):
    assert found(text) == expected


def test_a_match_as_json():
    (match,) = find_matches(MODEL, parse_query('%"the sum" = Add(LeakyRelu(%in), *)'))
    assert match.to_json() == {"nodes": ["leaky", "twice"], "bindings": {"the sum": "t", "in": "c"}}


@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, -1)])
def test_a_default_follows_the_opset(opset, axis):
    model = parse("g (float[2,3] x) => (float[2,3] y) { [s] y = Softmax(x) }", opset)
    assert found(f"Softmax<axis={axis}>(*)", model) == ["s"]
    assert found(f"Softmax<axis={-axis}>(*)", model) == []


@pytest.mark.parametrize(
    ("constant", "written", "matches"),
    [
        (np.float32(1e-9), "0", False),
        (np.float32(1e-9), "1e-9", True),
        (np.float16(0), "1e-9", False),
        (np.float16("inf"), "70000", False),
        (np.float32("nan"), "nan", True),
        (np.float32([[1]]), "1", True),
        (np.float32([1, 1]), "1", False),
        (np.int64([[1, 2]]), "[[1, 2]]", True),
        (np.int64(2**62), str(2**62 + 1), False),
        (np.int32(0), "0.5", False),
        (np.uint8(255), "-1", False),
        (np.True_, "true", True),
        (np.True_, "2", False),
    ],
)
def test_constants_match_exactly(constant, written, matches):
    model = parse("g () => (float y) { y = Identity(c) }", c=constant)
    assert bool(found(f"Identity({written})", model)) == matches


def test_a_weight_that_a_caller_can_override_is_no_constant():
    model = parse("g (float c) => (float y) { y = Neg(c) }", c=np.float32(1))
    assert found("Neg(1)", model) == []


def test_subgraphs_and_functions():
    model = parse(
        """<ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[2] x, bool c) => (float[2] y) {
            [outer] n = Neg(x)
            [choose] i = If(c) <then_branch = t () => (float[2] r) { [inner] r = Relu(n) },
                                else_branch = e () => (float[2] r) { r = Abs(n) }>
            [call] y = local.F(i)
        }
        <domain: "local", opset_import: ["": 17]>
        F <gain: float = 2.0> (a) => (b) { [first] m = Neg(a) [second] b = Relu(m) }"""
    )
    matches = find_matches(model, parse_query("%y = Relu(Neg(%x))"))
    assert [(match.nodes, match.bindings) for match in matches] == [
        (("outer", "inner"), {"y": "choose/then_branch/r", "x": "x"}),
        (("first", "second"), {"y": "local.F/b", "x": "local.F/a"}),
    ]
    assert found("local.F<gain=2>(If(*))", model) == ["choose+call"]


def test_two_roots_may_share_a_node_unless_the_query_is_distinct():
    assert len(found("%a = Relu(%x) %b = Relu(%x)", fan(3))) == 9
    assert len(found("def q distinct { %a = Relu(%x) %b = Relu(%x) }", fan(3))) == 3
    assert len(found("def q distinct { Relu(%x) Relu(%x) Relu(%x) }", fan(2))) == 0


def test_roots_that_multiply_are_stopped():
    with pytest.raises(LimitError, match="too many ways"):
        found("Relu(*) " * 6, fan(300))


@pytest.mark.parametrize("seed", range(150))
def test_against_trying_every_assignment(seed):
    chance = random.Random(seed)
    model = random_model(9, seed, reach=3)
    calls = []
    for index in range(chance.randint(1, 3)):
        operators, count = chance.choice([("Relu|Neg", 1), ("Add|Mul", 2)])
        known = ["a", "b", "c", *(output for output, _, _ in calls)]
        calls.append((f"r{index}", operators, chance.choices(known, k=count)))
    chance.shuffle(calls)
    expected = set()
    for nodes in itertools.product(model.graph, repeat=len(calls)):
        pairs = list(zip(calls, nodes, strict=True))
        if all(node.op_type in operators for (_, operators, _), node in pairs):
            bindings = {
                (name, value.name)
                for (output, _, inputs), node in pairs
                for name, value in zip(
                    [output, *inputs], [*node.outputs, *node.inputs], strict=True
                )
            }
            if len(bindings) == len(dict(bindings)):
                expected.add((frozenset(node.name for node in nodes), frozenset(bindings)))
    text = "\n".join(f"%{out} = {ops}(%{', %'.join(inputs)})" for out, ops, inputs in calls)
    matches = find_matches(model, parse_query(text))
    assert {(frozenset(m.nodes), frozenset(m.bindings.items())) for m in matches} == expected
    assert len(matches) == len(expected)


def test_an_unknown_operator_gets_a_suggestion():
    assert likely_slips(MODEL, parse_query("relu(BatchNormalisation(Gemm(*)))")) == [
        "At line 1, column 6: ONNX has no operator 'BatchNormalisation'. "
        "Did you mean 'BatchNormalization'?",
        "At line 1, column 1: ONNX has no operator 'relu'. Did you mean 'Relu'?",
    ]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("Conv<groups=1>(*)", "Conv has no attribute 'groups'. Did you mean 'group'?"),
        ("Conv|MaxPool<Strides=[1,1]>(*)", "Did you mean 'strides'?"),
        ("LeakyRelu<slope=1>(*)", "It has alpha and consumed_inputs."),
        ("Conv|LeakyRelu<alpha=1>(*)", None),
        ("own.Unknown<any=1>(*)", None),
    ],
)
def test_a_misspelt_attribute_gets_a_suggestion(text, hint):
    slips = likely_slips(MODEL, parse_query(text))
    assert [slip.endswith(hint) for slip in slips] == ([True] if hint else [])


@pytest.mark.parametrize("query", ["# a => b\nRelu(*) ", 'Pad<mode="=>">(%"#") ', "#=>\rNeg(*)"])
def test_an_arrow_in_a_comment_or_in_quotes_starts_no_replacement(query):
    assert query_part(query) == query_part(f"{query}=> %x") == query


def test_each_example_query_matches_the_model_that_it_is_made_for():
    for model in (MODEL, *(example.stage.model for example in examples().values())):
        assert example_queries(model)
        assert all(found(text, model) for text in example_queries(model))


@pytest.mark.real_models
def test_resnet50():
    model = real_model("resnet50")
    assert len(found("Relu(BatchNormalization(Conv(*), *))", model)) == 33
    assert len(found("Relu(Add(%a, %b))", model)) == 16


def test_an_empty_query_matches_no_graph_that_has_nodes():
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert find_matches(model, parse_query("def nothing { }")) == []
