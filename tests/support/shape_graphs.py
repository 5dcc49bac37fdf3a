"""Seeded random graphs full of shape arithmetic, data-dependent sizes and control flow."""

import itertools
import random

import numpy as np
import onnx
from onnx import TensorProto, helper

from passlens.core.model import from_proto
from passlens.core.runtime import Plan
from passlens.core.support.errors import PasslensError

OPSET = 19
INPUTS = {"x": ("n", "m", 4), "y": ("m", 4), "z": ("k",), "w": ("n", 1, "k")}
_BASE_SIZES = {"n": 3, "m": 6, "k": 4}
_END = 2**63 - 1


def random_feeds(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return {
        name: rng.integers(-2, 3, [sizes.get(dim, dim) for dim in dims]).astype(np.float32)
        for name, dims in INPUTS.items()
    }


def _graph(nodes, inputs, outputs):
    return helper.make_graph(
        nodes, "g", inputs, list(map(helper.make_empty_tensor_value_info, outputs))
    )


def _model(nodes, inputs, outputs):
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(_graph(nodes, inputs, outputs), opset_imports=opsets, ir_version=10)


class _Builder:
    """Adds random steps, keeping each only if it runs at the base sizes."""

    def __init__(self, seed):
        self.random, self.names = random.Random(seed), itertools.count()
        self.values, self.nodes = random_feeds(_BASE_SIZES), []
        self.tensors, self.numbers = list(INPUTS), []  # float tensors; int64 lists of one

    def node(self, op_type, *inputs, outputs=1, **attributes):
        names = [self.const(x) if not isinstance(x, str) else x for x in inputs]
        results = [f"v{next(self.names)}" for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def const(self, value):
        return self.node("Constant", value=onnx.numpy_helper.from_array(np.asarray(value)))

    def pick(self, *options):
        return self.random.choice(options)

    def tensor(self, least_rank=1):
        """A tensor, its rank, and one of its axes."""
        name = self.pick(*(t for t in self.tensors if self.values[t].ndim >= least_rank))
        rank = self.values[name].ndim
        return name, rank, self.random.randrange(rank)

    def size(self, tensor, axis):
        return self.node("Shape", tensor, start=axis, end=axis + 1)

    def number(self, *constants):
        if self.numbers and self.random.random() < 0.6:
            return self.pick(*self.numbers)
        return self.const([self.pick(*constants or range(-3, 6))])

    def scalar(self, *constants):
        return self.node("Squeeze", self.number(*constants), [0])

    def count(self):
        return self.node("Abs", self.number(1, 2, 3))

    def grow(self):
        start = len(self.nodes)
        result = self.pick(*STEPS)(self)
        fresh = self.nodes[start:]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for name, v in self.values.items()
        ]
        try:
            value = Plan(from_proto(_model(fresh, inputs, [result]))).run(self.values)[result]
        except PasslensError:
            value = None
        if value is None or value.size > 2000 or (value.dtype == np.int64 and abs(value[0]) > 40):
            del self.nodes[start:]
            return
        self.values[result] = value
        if value.dtype == np.int64:
            self.numbers.append(result)
        elif value.ndim:
            self.tensors.append(result)

    def body(self, inputs, make):
        outer, self.nodes = self.nodes, []
        outputs = [self.node("Identity", name) for name in make()]
        nodes, self.nodes = self.nodes, outer
        declared = [helper.make_tensor_value_info(*each) for each in inputs]
        return _graph(nodes, declared, outputs)


def measure(b):
    name, rank, axis = b.tensor()
    if b.pick(True, True, False):
        return b.node("Gather", b.node("Shape", name), [axis - b.pick(0, rank)])
    return b.node("Unsqueeze", b.node("Size", name), [0])


def arithmetic(b):
    op_type = b.pick("Add", "Sub", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Neg")
    if op_type in ("Div", "Mod"):
        divisor = b.pick([2], [3], [-2], [8], b.node("Add", b.count(), [1]))
        attributes = {"fmod": b.pick(0, 1)} if op_type == "Mod" else {}
        return b.node(op_type, b.number(), divisor, **attributes)
    return b.node(op_type, *(b.number() for _ in range(1 if op_type == "Neg" else 2)))


def condition(b):
    test = b.node(b.pick("Equal", "Less", "GreaterOrEqual"), b.number(), b.number())
    return b.pick(test, b.node("Not", test), b.node("Xor", test, b.node("Cast", b.number(), to=9)))


def choice(b):
    return b.node("Where", condition(b), b.number(), b.number())


def through_floats(b):
    real = b.node("Cast", b.number(), to=TensorProto.FLOAT)
    real = b.node(b.pick("Mul", "Div", "Add"), real, np.float32(b.pick(0.5, 3, 1.5, 0.7, 2)))
    return b.node("Cast", b.node(b.pick("Floor", "Ceil", "Identity"), real), to=TensorProto.INT64)


def counted(b):
    mask = b.node("Cast", b.node("Cast", b.tensor()[0], to=TensorProto.BOOL), to=TensorProto.INT64)
    count = b.node("Unsqueeze", b.node("ReduceSum", mask, keepdims=0), [0])
    return b.pick(count, b.node("Min", count, b.number()), b.node("Clip", count, 1, 3))


def sliced(b, name=None):
    name, _, axis = b.tensor() if name is None else (name, 0, 0)
    ends = [b.number(-_END, _END, *range(-8, 8)), b.number(_END, _END, -_END, *range(-8, 8))]
    return b.node("Slice", name, *ends, [axis], [b.pick(1, 1, 1, 2, 3, -1, -2)])


def reshaped(b):
    name, rank, _ = b.tensor()
    sizes = [b.size(name, axis) for axis in range(rank)]
    if b.pick(True, False):
        b.random.shuffle(sizes)
    if rank > 1 and b.pick(True, False):
        at = b.random.randrange(rank - 1)
        sizes[at : at + 2] = [b.node("Mul", *sizes[at : at + 2])]
    sizes.insert(b.random.randint(0, len(sizes)), b.pick([1], [-1], [2], b.number()))
    sizes[b.random.randrange(len(sizes))] = b.pick([-1], [0], [1], b.number(), sizes[0])
    return b.node("Reshape", name, b.node("Concat", *sizes, axis=0), allowzero=b.pick(0, 0, 1))


def joined(b):
    name, _, axis = b.tensor()
    return b.node("Concat", name, b.pick(name, b.tensor()[0]), axis=axis)


def padded(b):
    name, _, axis = b.tensor()
    return b.node("Pad", name, b.node("Concat", b.number(0, 1), b.number(), axis=0), "", [axis])


def broadcast(b):
    if b.pick(True, False):
        return b.node("Add", b.tensor()[0], b.tensor()[0])
    return b.node("Expand", b.tensor()[0], b.node("Concat", b.count(), b.number(1), axis=0))


def rearranged(b):
    name, rank, axis = b.tensor()
    match b.pick("Transpose", "Flatten", "Tile", "Split", "ReduceSum", "MatMul"):
        case "Flatten":
            return b.node("Flatten", name, axis=axis)
        case "Tile":
            return b.node("Tile", name, b.node("Concat", b.count(), *[[1]] * (rank - 1), axis=0))
        case "Split":
            return b.pick(*b.node("Split", name, outputs=3, axis=axis, num_outputs=3))
        case "ReduceSum":
            return b.node("ReduceSum", name, [axis], keepdims=b.pick(0, 1))
        case "MatMul":
            return b.node("MatMul", name, b.tensor()[0])
    return b.node("Transpose", name)


def generated(b):
    if b.pick(True, False):
        return b.node("ConstantOfShape", b.node("Concat", b.count(), b.number(2), axis=0))
    steps = b.node("Range", b.scalar(), b.scalar(), b.pick(1, 1, 2, -1, -3))
    return b.node("Cast", steps, to=TensorProto.FLOAT)


def data_dependent(b):
    name, _, axis = b.tensor()
    match b.pick("NonZero", "Unique", "Compress", "TopK"):
        case "NonZero":
            return b.node("Cast", b.node("NonZero", name), to=TensorProto.FLOAT)
        case "Compress":
            return b.node("Compress", name, b.node("Cast", "z", to=TensorProto.BOOL), axis=axis)
        case "TopK":
            return b.node("TopK", name, b.count(), outputs=2, axis=axis)[0]
    return b.node("Unique", name)


def windowed(b):
    signal = b.node("Unsqueeze", b.node("Flatten", b.tensor()[0], axis=1), [1])
    kernel = b.pick(1, 2, 3)
    pads = [b.random.randrange(kernel), b.random.randrange(kernel)]
    window = {"strides": [b.pick(1, 2, 3)], "pads": pads, "kernel_shape": [kernel]}
    match b.pick("MaxPool", "Conv", "ConvTranspose", "Resize"):
        case "MaxPool":
            signal = b.node("Pad", signal, [0, 1], "", [2])  # runtimes differ on an empty one
            return b.node("MaxPool", signal, ceil_mode=b.pick(0, 1), **window)
        case "Resize":
            return b.node("Resize", signal, "", np.float32([1, 1, b.pick(2, 0.5, 0.7, 1 / 3, 1.5)]))
        case op_type:
            return b.node(op_type, signal, np.ones((1, 1, kernel), np.float32), **window)


def branched(b):
    step = b.pick(sliced, padded, generated, data_dependent, arithmetic, broadcast)
    branches = {name: b.body([], lambda: [step(b)]) for name in ("then_branch", "else_branch")}
    return b.node("If", condition(b), **branches)


def looped(b):
    index, going, state = (f"v{next(b.names)}" for _ in range(3))

    def step():
        prefix = b.node("Slice", "z", [0], b.node("Unsqueeze", index, [0]))
        carried = b.pick(
            lambda: b.node("Concat", state, b.pick("z", prefix, state), axis=0),
            lambda: sliced(b, state),
            lambda: b.node("Unique", state),
            lambda: prefix,
        )()
        short = b.node("Less", b.node("Size", state), 9)
        return [b.pick(going, going, short), carried, b.tensor()[0]]

    inputs = [(index, TensorProto.INT64, []), (going, TensorProto.BOOL, []), (state, 1, None)]
    trips = b.node("Squeeze", b.node("Min", b.number(), [4]), [0])
    return b.pick(*b.node("Loop", trips, True, "z", outputs=2, body=b.body(inputs, step)))


STEPS = [
    *[measure, arithmetic, sliced, reshaped] * 3,
    *[choice, through_floats, counted, joined, padded, broadcast, rearranged, rearranged],
    *[generated, data_dependent, windowed, branched, looped],
]


def random_shape_graph(seed, steps=14):
    """A model over INPUTS in which every top-level tensor is an output."""
    builder = _Builder(seed)
    for _ in range(steps):
        builder.grow()
    inputs = [helper.make_tensor_value_info(name, 1, dims) for name, dims in INPUTS.items()]
    return _model(builder.nodes, inputs, [name for node in builder.nodes for name in node.output])
