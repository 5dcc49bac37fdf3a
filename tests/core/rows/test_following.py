"""How rows pass through a graph. Each case is made dynamic, and held to onnxruntime row by row."""

import math
import re

import numpy as np
import onnx
import pytest

from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import Stage
from support import parse_proto, signed
from support.faulty import run_passes
from support.rows import assert_rows_match

BOTH = pytest.mark.parametrize("old", [1, 2])


def model(body, old, shape="4,6", opset=17, extra="", **weights):
    """`N` stands for the old size. `#[N*2,3]` is a constant."""
    head = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    text = f"{head} g (float[N,{shape}] x) => (float y) {{ {body} }} {extra}"
    for position, numbers in enumerate(re.findall(r"#\[(.*?)\]", text)):
        terms = (term.replace("N", str(old)).split("*") for term in numbers.split(","))
        weights[f"c{position}"] = np.int64([math.prod(map(int, term)) for term in terms])
        text = text.replace(f"#[{numbers}]", f"c{position}", 1)
    proto = parse_proto(text.replace("[N,", f"[{old},"), **weights)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    return proto


def followed(before, old, passes="make-dynamic", sizes=(3, 1)):
    run = run_passes(Stage(from_proto(before)), passes)
    assert run.rows[0].error is None
    after = to_proto(run.final.model)
    onnx.checker.check_model(after, full_check=True)
    shape = [dim.dim_value for dim in before.graph.input[0].type.tensor_type.shape.dim]
    for size in sizes:
        assert_rows_match(before, after, {"x": signed(size, *shape[1:])}, {"x": 0}, old)
    return after


def refusal(before, passes="make-dynamic"):
    run = run_passes(Stage(from_proto(before)), passes)
    assert run.has_refusal
    assert run.final is run.original
    return run.rows[0].error


def same_rows(old, *shape):
    return np.concatenate([signed(1, *shape)] * old)


FOLLOWED = {
    "batch and heads": """h = Reshape(x, #[N,4,2,3])  t = Transpose<perm=[0,2,1,3]>(h)
        m = Reshape(t, #[N*2,4,3])  k = Transpose<perm=[0,2,1]>(m)  s = MatMul(m, k)
        p = Softmax(s)  y = Reshape(p, #[N,2,4,4])""",
    "batch and sequence": "f = Reshape(x, #[N*4,6])  g = Gemm(f, w)  y = Reshape(g, #[N,4,6])",
    "sequence first": """t = Transpose<perm=[1,0,2]>(x)  f = Reshape(t, #[N*4,6])  g = Gemm(f, w)
        b = Reshape(g, #[4,N,6])  y = Transpose<perm=[1,0,2]>(b)""",
    "a -1 on another axis": "y = Reshape(x, #[N,-1])",
    "merged in the output": "y = Flatten<axis=2>(x)",
    "shape arithmetic": """s = Shape(x)  b = Gather(s, #[0])  t = Concat<axis=0>(b, #[-1])
        y = Reshape(x, t)""",
    "a baked size beside a measured one": """s = Shape(x)  n = Gather(s, #[1])
        t = Concat<axis=0>(#[N], n, #[2,3])  y = Reshape(x, t)""",
    "a folded class token": "y = Concat<axis=1>(token, x)",
    "an expanded class token": "e = Expand(single, #[N,1,6])  y = Concat<axis=1>(e, x)",
    "a tiled class token": "e = Tile(single, #[N,1,1])  y = Concat<axis=1>(e, x)",
    "zeros": "z = ConstantOfShape(#[N,1,6])  y = Concat<axis=1>(x, z)",
    "zeros like the input": "s = Shape(x)  z = ConstantOfShape(s)  y = Concat<axis=1>(x, z)",
    "token types": "e = Gather(w, types)  y = Add(x, e)",
    "a bias for each head": "m = Reshape(x, #[N*4,6])  y = Add(m, heads)",
    "expand": "u = Unsqueeze(x, #[1])  y = Expand(u, #[N,3,4,6])",
    "resize": 'u = Unsqueeze(x, #[1])  y = Resize<mode="linear">(u, , , #[N,1,8,9])',
    "a slice of all rows": "y = Slice(x, #[0,1], #[N,3])",
    "squeezed and put back": """m = ReduceMean<axes=[1]>(x)  s = Squeeze(m)  r = Relu(s)
        y = Reshape(r, #[N,6])""",
    "a first state": """t = Transpose<perm=[1,0,2]>(x)  h = Transpose<perm=[1,0,2]>(token)
        a = Unsqueeze(w, #[0])  steps, y = RNN<hidden_size=6>(t, a, a, , , h)""",
    "a flat lookup by row": "f = Flatten<axis=2>(x)  y = Gather(f, flat)",
    "a lookup by row": "y = GatherND(x, pairs)",
    "an update by row": "u = GatherND(x, pairs)  n = Neg(u)  y = ScatterND(x, pairs, n)",
    "reversed steps": "y = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)",
    "elements": "u = Unsqueeze(types, #[2])  y = GatherElements<axis=2>(x, u)",
    "a folded mask": "y = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, , mask)",
    "a fused product": "y = com.microsoft.FusedMatMul<transB=1>(x, token)",
    "resize as TensorFlow does": """u = Unsqueeze(x, #[1])  y = Resize<nearest_mode="floor",
        coordinate_transformation_mode="tf_half_pixel_for_nn">(u, , , #[N,1,8,9])""",
    "cubic resize": 'u = Unsqueeze(x, #[1])  y = Resize<mode="cubic">(u, , , #[N,1,8,9])',
    "padding by a measured amount": """s = Shape(x)  n = Gather(s, #[1])
        p = Concat<axis=0>(#[0,0], n, #[0,0,0])  q = Pad(x, p)  y = Relu(q)""",
    "an expanded first state": """s = Shape(x)  b = Gather(s, #[0])  t = Concat<axis=0>(b, #[1,6])
        e = Expand(token, t)  y = Concat<axis=1>(e, x)""",
    "a dead branch": """s = Shape(x)  b = Gather(s, #[0])  c = Equal(b, #[N])  y = If(c) <
        then_branch = t () => (float[N,24] a) { a = Flatten(x) },
        else_branch = e () => (float[N,24] f) { f = Reshape(x, #[N,24]) }>""",
    "the size in the place of an equal one": """s = Shape(x)  b = Gather(s, #[0])
        t = Concat<axis=0>(b, #[1], b)  m = ReduceMean<axes=[2]>(x)  r = Tile(m, #[1,1,N])
        y = Expand(r, t)""",
    "einsum": 'y = Einsum<equation="b...d,bkd->b...k">(x, token)',
    "a type like the input's": "c = CastLike(w, x)  y = MatMul(x, c)",
    "onnxruntime's": """b = ReduceMax<axes=[0], keepdims=0>(w)  g = com.microsoft.BiasGelu(x, b)
        y = com.microsoft.SkipLayerNormalization(g, x, b)""",
    "if": """b = ReduceMax<keepdims=0>(w)  c = Cast<to=9>(b)  y = If(c) <
        then_branch = t () => (float[N,24] a) { a = Reshape(x, #[N,24]) },
        else_branch = e () => (float[N,24] f) { f = Flatten(x) }>""",
    "a loop from a constant": """y = Loop(two, , token) <body = b (int64 i, bool c, float[N,1,6] s)
        => (bool d, float[N,1,6] t) { d = Identity(c)  m = ReduceMean<axes=[1]>(x)
            a = Add(m, s)  t = Reshape(a, #[N,1,6]) }>""",
    "scan": """z = ConstantOfShape(#[N,6])  last, y = Scan(z, x) <num_scan_inputs = 1,
        scan_input_axes = [1], body = b (float[N,6] s, float[N,6] v) => (float[N,6] t, float[N,6] o)
        { t = Add(s, v)  o = Neg(t) }>""",
}


def constants(old, body):
    rows = np.arange(old)[:, None]
    known = {
        "w": signed(6, 6),
        "single": signed(1, 1, 6),
        "token": same_rows(old, 1, 6),
        "types": np.int64([[0, 0, 1, 1]] * old),
        "heads": same_rows(old, 4, 6).reshape(-1, 6),
        "flat": rows * 4 + np.int64([3, 0]),
        "pairs": np.stack(np.broadcast_arrays(rows, np.int64([3, 0])), -1),
        "lengths": np.int64([3] * old),
        "mask": np.int32([[1, 1, 1, 0]] * old),
        "two": np.int64(2),
        "unlike": signed(old, 4, 6),
    }
    return {name: value for name, value in known.items() if re.search(rf"\b{name}\b", body)}


@BOTH
@pytest.mark.parametrize("name", FOLLOWED)
def test_rows_are_followed(name, old):
    before = model(FOLLOWED[name], old, **constants(old, FOLLOWED[name]))
    followed(before, old)
    followed(before, old, "set-batch{size=3}", [3])


REFUSED = {
    "[n] y = Softmax<axis=0>(x)": "mixes the rows",
    "r = Reshape(x, #[N,24])  [n] y = Softmax<axis=0>(r)": "mixes the rows",
    "u = Unsqueeze(x, #[0])  [n] y = Softmax<axis=1>(u)": "mixes the rows",
    "t = Transpose(x)  [n] y = Softmax(t)": "mixes the rows",
    "f = Reshape(x, #[N*4,6])  [n] y = Softmax<axis=0>(f)": "mixes the rows",
    "[n] y = ReduceMean(x)": "mixes the rows",
    "[n] y = Concat<axis=0>(x, x)": "mixes the rows",
    "[n] y = Gather(x, #[0])": "picks among the rows",
    "f = Flatten(x)  [n] y = Gemm<transB=1>(f, f)": "mixes the rows",
    "[n] q, s, z = DynamicQuantizeLinear(x)  y = Cast<to=1>(q)": "mixes the rows",
    "s = Size(x)  c = Cast<to=1>(s)  [n] y = Div(x, c)": "computes with the number of rows",
    "s = Shape(x)  [n] y = Cast<to=1>(s)": "from the number of rows",
    "[n] p, i = MaxPool<kernel_shape=[2]>(x)  y = Cast<to=1>(i)": "mixes the rows",
    "[n] y = RandomNormalLike(x)": "random numbers",
    "[n] i = NonZero(x)  y = Cast<to=1>(i)": "not known to keep rows apart",
    "t = Transpose<perm=[1,0,2]>(x)  f = Reshape(t, #[N*4,6])  [n] y = Gemm(f, w)": "interleave",
}


@BOTH
@pytest.mark.parametrize("body", REFUSED)
def test_what_mixes_rows_is_named(body, old):
    error = refusal(model(body, old, **constants(old, body)))
    assert ", n (" in error
    assert REFUSED[body] in error


@pytest.mark.parametrize(("axis", "mixes"), [(0, True), (1, True), (2, False)])
def test_an_old_softmax_takes_all_later_axes_too(axis, mixes):
    before = model(f"t = Transpose<perm=[1,0,2]>(x)  y = Softmax<axis={axis}>(t)", 1, opset=11)
    if mixes:
        assert "(Softmax) mixes the rows" in refusal(before)
    else:
        followed(before, 1)


def test_a_constant_whose_rows_differ_is_refused():
    assert "'unlike', which is not known" in refusal(
        model("y = Add(x, unlike)", 2, **constants(2, "unlike"))
    )
    crossed = np.int64([[4, 1], [0, 5]])
    assert "mixes" in refusal(model("f = Flatten<axis=2>(x)  y = Gather(f, i)", 2, i=crossed))


def test_an_output_cannot_lose_the_axis():
    for then in ("Relu(s)", "Softmax<axis=0>(s)"):
        assert "n (Squeeze) drops the axis" in refusal(model(f"[n] s = Squeeze(x)  y = {then}", 1))


def test_an_axis_that_a_window_slides_along_is_refused():
    before = model("[n] y = MaxPool<kernel_shape=[2]>(x)", 1)
    assert "x[2], n (MaxPool) mixes" in refusal(before, "make-dynamic{axes=x[2]:width}")


def test_a_later_node_decides_which_1_is_the_row():
    body = """r = Reshape(x, #[1,1,24])  c = Concat<axis=0>(r, r)  m = ReduceMax<axes=[0]>(c)
        y = Reshape(m, #[1,24])"""
    followed(model(body, 1), 1)


@pytest.mark.parametrize("then", ["Relu(r)", "Transpose<perm=[1,0,2]>(r)"])
def test_an_output_has_its_rows_first_if_it_can(then):
    after = followed(model(f"r = Reshape(x, #[1,-1,24])  y = {then}", 1), 1)
    assert after.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"


@pytest.mark.parametrize(
    "body",
    [
        # A simplifier has made each Transpose of the single row a Reshape, or dropped it.
        "t = Reshape(x, #[4,1,6])  a = Unsqueeze(w, #[0])  s = RNN<hidden_size=6>(t, a, a)"
        "  y = Reshape(s, #[1,4,6])",
        "t = Transpose<perm=[1,0,2]>(x)  r = Reshape(t, #[2,1,12])  y = Softmax<axis=0>(r)",
        "t = Transpose<perm=[1,0,2]>(x)  f = Reshape(t, #[4,6])  g = Gemm(f, w)"
        "  r = Reshape(x, #[4,6])  y = Add(r, g)",
    ],
)
def test_a_single_row_can_move(body):
    followed(model(body, 1, **constants(1, body)), 1)


def test_each_of_many_layers_can_go_back_on_a_choice():
    layer = """f{n} = Reshape(t{n}, #[4,6])  g{n} = Gemm(f{n}, w)  h{n} = Reshape(g{n}, #[4,2,3])
        p{n} = Softmax(h{n})  b{n} = Reshape(p{n}, #[4,1,6])  t{m} = Add(t{n}, b{n})"""
    layers = " ".join(layer.format(n=n, m=n + 1) for n in range(60))
    body = f"t0 = Transpose<perm=[1,0,2]>(x)  {layers}  y = Transpose<perm=[1,0,2]>(t60)"
    followed(model(body, 1, w=signed(6, 6) / 8), 1, sizes=[3])


def test_a_shared_constant_stays_for_its_other_reader():
    body = "a = Reshape(x, s)  b = Reshape(v, s)  y = Add(a, b)"
    after = followed(model(body, 1, s=np.int64([1, 24]), v=signed(24)), 1)
    assert [node.input[1] == "s" for node in after.graph.node[:2]] == [False, True]


@BOTH
def test_a_function_is_inlined_only_if_it_needs_mending(old):
    head = '<domain: "local", opset_import: ["": 17]>'
    functions = f"""{head} Soft <at> (a) => (b) {{ b = Softmax<axis: int = @at>(a) }}
        {head} Flat (a) => (b) {{ s = Constant<value_ints=[{old},24]>()  b = Reshape(a, s) }}"""
    body = "s = local.Soft<at=1>(x)  y = local.Flat(s)"
    after = followed(model(body, old, extra=functions), old)
    assert [function.name for function in after.functions] == ["Soft"]
    assert "(Softmax) mixes" in refusal(model(body.replace("at=1", "at=0"), old, extra=functions))


@BOTH
def test_another_dynamic_axis_stays_so(old):
    body = """s = Shape(x)  n = Gather(s, #[1])  t = Concat<axis=0>(#[N], n, #[2,3])
        r = Transpose<perm=[0,2,1]>(x)  f = Reshape(r, t)  y = Concat<axis=1>(f, one)"""
    before = model(body, old, shape="seq,6", one=same_rows(old, 1, 2, 3))
    after = to_proto(run_passes(Stage(from_proto(before)), "make-dynamic").final.model)
    assert_rows_match(before, after, {"x": signed(3, 5, 6)}, {"x": 0}, old)
