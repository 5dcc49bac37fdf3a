import pytest

from support import ort_run, signed
from support.exact import exact
from support.rewriting import rewrite

PASS = "simplify-shape-arithmetic"
X = "float[n,m,6] x"


@pytest.mark.parametrize(
    ("body", "formula"),
    [
        ("y = Shape<start=2>(x)", "[6]"),
        ("s = Shape(x)  k = Gather(s, $-1)  y = Mul(k, $2)", "12"),
        ("s = Shape(x)  y = Size(s)", "3"),
        ("s = Shape(x)  y = Equal(s, $-1)", "[false,false,false]"),
    ],
)
def test_what_has_no_symbol_becomes_a_constant(body, formula):
    assert exact(PASS, X, body).formula == formula


def test_a_size_measured_on_two_tensors_is_computed_once():
    body = """r = Relu(x)  t = Transpose(r)
        s = Shape(x)  a = Gather(s, $1)  y = Range($0, a, $1)
        u = Shape(t)  b = Gather(u, $1)  z = Range($1, b, $2)"""
    result = exact(PASS, X, body, "y z t")
    assert result.ops == ["Relu", "Transpose", "Shape", "Gather", "Range", "Range"]


@pytest.mark.parametrize(
    ("opset", "formula"), [(13, "Gather(Shape(x), [0,1])"), (15, "Shape<end=2,start=0>(x)")]
)
def test_a_vector_is_rebuilt_with_what_the_opset_has(opset, formula):
    body = """s = Shape(x)  a = Gather(s, $0)  b = Gather(s, $1)
        p = Unsqueeze(a, $[0])  q = Unsqueeze(b, $[0])  y = Concat<axis=0>(p, q)"""
    assert exact(PASS, X, body, opset=opset).formula == formula


def test_a_formula_is_rebuilt_from_its_simplest_form():
    body = """m = Shape<start=1, end=2>(x)  a = Add(m, m)  b = Add(a, $[3])  c = Sub(b, m)
        d = Sub(c, $[4])  e = Concat<axis=0>(d, $[0])  y = Gather(e, $[1,0])"""
    assert exact(PASS, X, body).formula == "Concat<axis=0>([0], Sub(Shape<end=2,start=1>(x), [1]))"


def test_a_tensor_that_is_only_measured_goes():
    assert exact(PASS, X, "e = Exp(x)  y = Shape(e)").formula == "Shape(x)"


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(x)  y = Mul(s, $2)",
        "m = Shape<start=1, end=2>(x)  d = Sub(m, $[6])  y = Div(d, $[4])",
        "c = Slice(x, $[0], $[2])  y = Shape(c)",
        "i = NonZero(x)  y = Shape(i)",
    ],
)
def test_what_is_already_shortest_stays(body):
    assert exact(PASS, X, body).unchanged


def test_broadcast_sizes_are_not_taken_for_one_another():
    body = "y = Shape(a)  c = Add(a, b)  z = Shape(c)"
    text = f"g (float[n] a, float[m] b) => (int64[1] y, int64[1] z) {{ {body} }}"
    rewrite("default", text).assert_same_outputs(a=signed(1), b=signed(4))


def test_a_size_from_one_branch_is_not_used_outside_it():
    body = """h = If(c) <
        then_branch = t () => (float[?] p) { k = Shape<end=1>(x)  p = ConstantOfShape(k) },
        else_branch = e () => (float[?] q) {
            s = Shape(x)  i = Gather(s, $0)  j = Unsqueeze(i, $[0])  q = ConstantOfShape(j) }>
        u = Shape(x)  v = Gather(u, $[0])  y = Expand(h, v)"""
    assert exact(PASS, f"{X}, bool c", body).count == 7


def test_a_function_is_simplified_only_by_what_holds_in_every_call():
    function = '<domain: "local", opset_import: ["": 17]> F (a) => (b) { b = Shape(a) }'
    inputs, body = "float[2] x, float[3] z", "y = local.F(x)  w = local.F(z)"
    assert exact(PASS, inputs, body, "y w", functions=function).unchanged


def test_a_loops_growing_state_is_measured_each_time():
    body = """last, y = Loop($3, $true, x) <body = b (int64 i, bool go, float[?] s)
        => (bool on, float[?] t, int64[1] k) {
            on = Identity(go)  t = Concat<axis=0>(s, x)  k = Shape(s) }>"""
    assert exact(PASS, "float[2] x", body).unchanged


def test_a_stale_declaration_is_ignored():
    text = """g (float[n,3] x) => (int64[2] y, float[n,3] z) <float[1,3] r> {
        r = Relu(x)  y = Shape(r)  z = Neg(r) }"""
    after = rewrite("default", text).after
    after.graph.ClearField("value_info")
    assert ort_run(after, {"x": signed(4, 3)})["y"].tolist() == [4, 3]


def test_a_call_inside_a_sequence_map_counts_too():
    function = '<domain: "local", opset_import: ["": 17]> F (a) => (b) { b = Shape(a) }'
    body = """y = local.F(x)  s = SequenceConstruct(z)
        t = SequenceMap(s) <body = b (float[3] i) => (int64[1] o) { o = local.F(i) }>
        w = SequenceAt(t, $0)"""
    assert exact(PASS, "float[2] x, float[3] z", body, "y w", functions=function).unchanged
