"""Graphs of awkward forms, for awkward.py. Each builder takes a rough number of nodes.

Every graph has a float input `x` and a node `last`, which the edits name.
"""

import math
import random
from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
ROWS = ("batch", 4)
MANY = 64  # inputs of a Sum that gathers loose ends

GRAPHS: dict[str, Callable[[int], onnx.ModelProto]] = {}


def declared(name: str, shape: tuple | None = ROWS, dtype: int = TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


class Builder:
    def __init__(self, prefix: str = "t") -> None:
        self.prefix, self.scope = prefix, ""
        self.nodes, self.weights, self.functions = [], [], []
        self.inputs, self.outputs = [declared("x")], []

    def __call__(self, op_type: str, *inputs: str, **attributes) -> str:
        name = f"{self.prefix}{len(self.nodes)}"
        node = helper.make_node(op_type, inputs, [name], f"{self.scope}n_{name}", **attributes)
        self.nodes.append(node)
        return name

    def weight(self, values, dtype=np.float32) -> str:
        name = f"{self.prefix}_w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def ints(self, *values: int) -> str:
        return self.weight(values, np.int64)

    def input(self, shape: tuple = ROWS) -> str:
        self.inputs.append(declared(f"x{len(self.inputs)}", shape))
        return self.inputs[-1].name

    def total(self, tensors: list[str], op_type: str = "Sum", **attributes) -> str:
        while len(tensors) > 1:
            starts = range(0, len(tensors), MANY)
            tensors = [self(op_type, *tensors[at : at + MANY], **attributes) for at in starts]
        return tensors[0]

    def body(self, *outputs: onnx.ValueInfoProto, inputs=()) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.prefix, inputs, outputs, self.weights)

    def function(self, name: str, result: str) -> onnx.FunctionProto:
        return helper.make_function("local", name, ["x"], [result], self.nodes, OPSETS)


def awkward(build: Callable[[Builder, int], str]) -> Callable[[Builder, int], str]:
    """Lists a graph. `build` adds its nodes, and returns a tensor of rank 2 for the output."""

    def model(size: int) -> onnx.ModelProto:
        g = Builder()
        result = build(g, size)
        g.nodes.append(helper.make_node("LeakyRelu", [result], ["y"], "last"))
        graph = g.body(declared("y", (None, None)), *g.outputs, inputs=g.inputs)
        return helper.make_model(graph, ir_version=10, opset_imports=OPSETS, functions=g.functions)

    GRAPHS[build.__name__.replace("_", "-")] = model
    return build


def repeated(times: int, step: Callable[[str, int], str], tensor: str = "x") -> str:
    for at in range(times):
        tensor = step(tensor, at)
    return tensor


def distinct(g: Builder, tensor: str, at: int) -> str:
    """A node that no pass merges with another."""
    return g("LeakyRelu", tensor, alpha=0.5 + at / 2**20)


# Wide


@awkward
def readers(g, size):
    return g.total([distinct(g, "x", at) for at in range(size)])


@awkward
def equal_readers(g, size):
    return g.total([g("Tanh", "x") for _ in range(size)])


@awkward
def wide_node(g, size):
    return g("Concat", *(distinct(g, "x", at) for at in range(size)), axis=1)


@awkward
def wide_split(g, size):
    parts = [f"part{at}" for at in range(size)]
    tiled = g("Tile", "x", g.ints(1, size))
    g.nodes.append(helper.make_node("Split", [tiled], parts, "split", axis=1))
    return g.total([g("Tanh", part) for part in parts])


@awkward
def branches(g, size):
    starts = [distinct(g, "x", at) for at in range(size // 10)]
    return g.total([repeated(9, lambda t, _: g("Tanh", t), start) for start in starts])


@awkward
def islands(g, size):
    for _ in range(size // 3):
        g.outputs.append(declared(g("Tanh", g("Abs", g("Neg", g.input())))))
    return "x"


@awkward
def inputs(g, size):
    return repeated(size, lambda t, _: g("Add", t, g.input()))


@awkward
def outputs(g, size):
    def step(tensor, _):
        g.outputs.append(declared(g("Tanh", tensor)))
        return g.outputs[-1].name

    return repeated(size, step)


# Deep


@awkward
def chain(g, size):
    return repeated(size, lambda t, _: g("Tanh", t))


@awkward
def skips(g, size):
    """A U-Net: every tensor of the first half is read again in the second."""
    down = ["x"]
    for _ in range(size // 2):
        down.append(g("Tanh", down[-1]))
    return repeated(size // 2, lambda t, at: g("Add", t, down[-2 - at]), down[-1])


@awkward
def tangle(g, size):
    """Each node reads two earlier ones, at random."""
    draw, made = random.Random(0), ["x"]
    for _ in range(size):
        made.append(g(draw.choice(["Max", "Min"]), draw.choice(made), draw.choice(made)))
    return g.total(made)


@awkward
def lattice(g, size):
    """As wide as it is deep, with more paths than can be counted."""
    side = math.isqrt(size)
    row = [distinct(g, "x", at) for at in range(side)]
    for depth in range(side - 1):
        row = [g("Max" if depth % 2 else "Min", row[at - 1], row[at]) for at in range(side)]
    return g.total(row)


# Sizes


@awkward
def strided_slices(g, size):
    """Each length is a formula of the one before."""
    start, end, axis, stride = g.ints(1), g.ints(2**62), g.ints(0), g.ints(2)
    return repeated(
        size // 2, lambda t, _: g("Concat", g("Slice", t, start, end, axis, stride), "x", axis=0)
    )


@awkward
def halving_slices(g, size):
    """The divisor of the length's formula doubles at each step."""
    cut, rows = (g.ints(0), g.ints(2**62), g.ints(0), g.ints(2)), g.weight(np.ones((3, 4)))
    return repeated(size // 2, lambda t, _: g("Concat", g("Slice", t, *cut), rows, axis=0))


@awkward
def unnamed_axes(g, size):
    """A Concat shows them all to be equal."""
    return g("Concat", "x", *(g("Tanh", g.input((None, 4))) for _ in range(size // 2)), axis=1)


@awkward
def nonempty_symbols(g, size):
    """Each Reshape takes another symbol to be at least 1."""
    ends = g.ints(2), g.ints(2)

    def reshaped(tensor):
        target = g("Concat", ends[0], g("Shape", tensor, end=1), ends[1], axis=0)
        return g("ReduceMax", g("Reshape", tensor, target), keepdims=0)

    return repeated(size // 5, lambda t, at: g("Add", t, reshaped(g.input((f"n{at}", 4)))))


@awkward
def symbols(g, size):
    """The last length is a sum of all the symbols."""
    return repeated(
        size // 2, lambda t, at: g("Concat", g("Tanh", t), g.input((f"n{at}", 4)), axis=0)
    )


@awkward
def broadcast_symbols(g, size):
    return repeated(size, lambda t, at: g("Add", t, g.input((f"n{at}", 4))))


@awkward
def data_dependent(g, size):
    zero, axis = g.weight(0), g.ints(1)

    def step(tensor, _):
        kept = g("Greater", g("ReduceSum", g("Abs", tensor), axis, keepdims=0), zero)
        return g("Compress", tensor, kept, axis=0)

    return repeated(size // 4, step)


@awkward
def computed_shapes(g, size):
    def step(tensor, _):
        rows = g("Unsqueeze", g("Gather", g("Shape", tensor), g.weight(0, np.int64)), g.ints(0))
        return g("Softmax", g("Reshape", tensor, g("Concat", rows, g.ints(4), axis=0)))

    return repeated(size // 6, step)


# Weights


@awkward
def weights(g, size):
    draw = np.random.default_rng(0)
    matrices = (np.linalg.qr(draw.normal(size=(4, 4)))[0] for _ in range(size // 2))
    return repeated(size // 2, lambda t, _: g("Tanh", g("MatMul", t, g.weight(next(matrices)))))


@awkward
def equal_weights(g, size):
    return repeated(size // 2, lambda t, _: g("Tanh", g("MatMul", t, g.weight(np.eye(4)[::-1]))))


@awkward
def shared_weight(g, size):
    matrix = g.weight(np.eye(4)[::-1])
    return repeated(size // 2, lambda t, _: g("Tanh", g("MatMul", t, matrix)))


# Functions and subgraphs


@awkward
def functions(g, size):
    def step(tensor, at):
        inner = Builder()
        g.functions.append(inner.function(f"F{at}", distinct(inner, inner("Tanh", "x"), at)))
        return g(f"F{at}", tensor, domain="local")

    return repeated(size // 3, step)


@awkward
def nested_functions(g, size):
    """Each calls the one below twice, so the file is tiny."""

    def call(into, times, tensor):
        """Applies Tanh so many times, through a function for each power of two."""
        for bit in range(times.bit_length()):
            tensor = into(f"F{bit}", tensor, domain="local") if times >> bit & 1 else tensor
        return tensor

    for bit in range((size // 3).bit_length()):
        inner, half = Builder(), 2**bit // 2
        result = call(inner, half, call(inner, half, "x")) if bit else inner("Tanh", "x")
        g.functions.append(inner.function(f"F{bit}", result))
    return call(g, size // 3, "x")


def choice(g: Builder, condition: str, tensor: str, depth: int, width: int) -> str:
    """An If with `width` nodes and `depth` more Ifs in one branch."""
    then, otherwise = (Builder(f"{g.prefix}{len(g.nodes)}{side}") for side in "ab")
    result = repeated(width, lambda t, _: then("Tanh", t), tensor)
    result = choice(then, condition, result, depth - 1, width) if depth else result
    other = otherwise.body(declared(otherwise("Neg", tensor)))
    return g("If", condition, then_branch=then.body(declared(result)), else_branch=other)


def is_positive(g: Builder) -> str:
    return g("Greater", g("ReduceMax", "x", keepdims=0), g.weight(0))


@awkward
def ifs(g, size):
    condition = is_positive(g)
    return repeated(size // 3, lambda t, _: choice(g, condition, t, 0, 1))


@awkward
def nested_ifs(g, size):
    return choice(g, is_positive(g), "x", 24, max(1, size // 25))


@awkward
def loops(g, size):
    trips = g.weight(2, np.int64)

    def step(tensor, at):
        body = Builder(f"loop{at}_")
        going = declared(f"going{at}", (), TensorProto.BOOL)
        again = declared(body("Identity", going.name), (), TensorProto.BOOL)
        result = declared(body("Tanh", body("Add", f"state{at}", "x")))
        takes = [declared(f"trip{at}", (), TensorProto.INT64), going, declared(f"state{at}")]
        return g("Loop", trips, "", tensor, body=body.body(again, result, inputs=takes))

    return repeated(size // 4, step)


@awkward
def captures(g, size):
    """One branch reads every tensor of the outer graph."""
    outer = [distinct(g, "x", at) for at in range(size)]
    then, otherwise = Builder("a"), Builder("b")
    return g(
        "If",
        is_positive(g),
        then_branch=then.body(declared(then.total(outer))),
        else_branch=otherwise.body(declared(otherwise("Neg", "x"))),
    )


@awkward
def wide_if(g, size):
    """Each of its many results comes from another outer tensor."""
    outer = [distinct(g, "x", at) for at in range(size // 3)]
    bodies = {}
    for side, op_type in (("then", "Tanh"), ("else", "Neg")):
        body = Builder(side)
        bodies[f"{side}_branch"] = body.body(*(declared(body(op_type, t)) for t in outer))
    results = [f"result{at}" for at in range(len(outer))]
    g.nodes.append(helper.make_node("If", [is_positive(g)], results, "choice", **bodies))
    return g.total(results)


@awkward
def wide_loop(g, size):
    """It carries many tensors."""
    starts = [distinct(g, "x", at) for at in range(size // 2)]
    body, going = Builder("loop"), declared("going", (), TensorProto.BOOL)
    carried = [declared(f"state{at}") for at in range(len(starts))]
    again = declared(body("Identity", "going"), (), TensorProto.BOOL)
    gives = [again, *(declared(body("Tanh", state.name)) for state in carried)]
    graph = body.body(*gives, inputs=[declared("trip", (), TensorProto.INT64), going, *carried])
    results, trips = [f"result{at}" for at in range(len(starts))], g.weight(2, np.int64)
    g.nodes.append(helper.make_node("Loop", [trips, "", *starts], results, "loop", body=graph))
    return g.total(results)


@awkward
def sequence(g, size):
    def step(items, at):
        return g("SequenceInsert", items, distinct(g, "x", at))

    return g("ConcatFromSequence", repeated(size // 2, step, g("SequenceEmpty")), axis=1)


@awkward
def caches(g, size):
    """A decoder with very many layers."""

    def step(tensor, _):
        new = g("Unsqueeze", g("Tanh", tensor), axis)
        cache = g("Concat", g.input(("batch", "past", 4)), new, axis=1)
        g.outputs.append(declared(cache, ("batch", None, 4)))
        return g("ReduceMax", cache, axes=[1], keepdims=0)

    axis = g.ints(1)
    return repeated(size // 4, step)


# Module names


def in_modules(g: Builder, size: int, scope_of: Callable[[int], str]) -> str:
    def step(tensor, at):
        g.scope = scope_of(at)
        return g("Add", g("Mul", g("Tanh", tensor), g("Sigmoid", tensor)), tensor)

    return repeated(size // 4, step)


@awkward
def layers(g, size):
    return in_modules(g, size, lambda at: f"/net/layer.{at}/")


@awkward
def wide_modules(g, size):
    return in_modules(g, size, lambda at: f"/m{at}x{at * at}y/")


@awkward
def deep_modules(g, size):
    """Forty levels, with nodes at each."""
    return in_modules(g, size, lambda at: f"/part.{at // 40}/" + "inner/" * (at % 40))


# Chains on which a pass fires at every node


@awkward
def identities(g, size):
    return repeated(size, lambda t, _: g("Identity", t))


@awkward
def dead_code(g, size):
    chain(g, size)
    return "x"


@awkward
def constants(g, size):
    one = g.weight([1, 2, 3, 4])
    return g("Add", "x", repeated(size, lambda t, _: g("Add", t, one), one))


@awkward
def transposes(g, size):
    return repeated(size // 4 * 2, lambda t, _: g("Tanh", g("Transpose", t, perm=[1, 0])))


@awkward
def reshapes(g, size):
    targets = g.ints(-1, 2, 2), g.ints(-1, 4)
    return repeated(size // 2 * 2, lambda t, at: g("Reshape", t, targets[at % 2]))


@awkward
def scales(g, size):
    return repeated(size, lambda t, at: g("Mul", t, g.weight(2.0 if at % 2 else 0.5)))


@awkward
def concats(g, size):
    return repeated(size // 2, lambda t, at: g("Concat", t, distinct(g, "x", at), axis=1))


@awkward
def twins(g, size):
    """Two equal chains."""
    return g("Add", chain(g, size // 2), chain(g, size // 2))


@awkward
def conv_bn(g, size):
    def step(tensor, at):
        kernel = g.weight(np.eye(4)[::-1].reshape(4, 4, 1) * (1 + at / 2**20))
        figures = (g.weight(np.full(4, figure)) for figure in (1, 0.1, 0.1, 1))
        return g("Relu", g("BatchNormalization", g("Conv", tensor, kernel), *figures))

    return g("Flatten", repeated(size // 3, step, g("Unsqueeze", "x", g.ints(2))))
