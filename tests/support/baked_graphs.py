"""Seeded random graphs of one fixed shape, with its sizes baked into their constants.

The steps know nothing of rows, so some mix them and some do not.
"""

import itertools
import math
import random

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from support import signed


class _Builder:
    def __init__(self, seed, shape):
        self.random, self.numbers = random.Random(seed), itertools.count()
        self.opset = self.pick(9, 11, 12, 13, 17, 19)
        self.nodes, self.functions, self.shapes, self.depth = [], [], {"x": shape}, 0

    def pick(self, *options):
        return self.random.choice(options)

    def name(self):
        return f"t{next(self.numbers)}"

    def op(self, op_type, shape, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, names, [name := self.name()], **attributes))
        self.shapes[name] = list(shape)
        return name

    def constant(self, values):
        array = values if isinstance(values, np.ndarray) else np.array(values, np.int64)
        return self.op("Constant", array.shape, value=numpy_helper.from_array(array))

    def with_axes(self, op_type, shape, x, axes):
        if self.opset >= 13:
            return self.op(op_type, shape, x, axes)
        return self.op(op_type, shape, x, axes=axes)

    def axis(self, x):
        return self.random.randrange(len(self.shapes[x]))

    def resized(self, x, axis, size):
        return [size if at == axis else old for at, old in enumerate(self.shapes[x])]

    def filler(self, shape):
        """A tensor that is the same along some axes, made in one of the ways that exporters do."""
        core = [self.pick(1, size) for size in shape]
        values = signed(*core, seed=next(self.numbers))
        match self.pick("folded", "folded", "Expand", "Tile", "ConstantOfShape", "computed"):
            case "Expand":
                return self.op("Expand", shape, values, shape)
            case "Tile":
                return self.op(
                    "Tile", shape, values, [a // b for a, b in zip(shape, core, strict=True)]
                )
            case "ConstantOfShape":
                value = numpy_helper.from_array(np.float32([0.5]))
                return self.op("ConstantOfShape", shape, shape, value=value)
            case "computed":
                return self.op("Neg", shape, self.filler(shape))
        return self.constant(np.broadcast_to(values, shape).copy())

    def target(self, x, shape):
        """The shape, with some of its sizes measured on `x` wherever that has an equal one."""
        if self.pick(True, True, False):
            return self.constant(shape)
        own, parts = self.shapes[x], []
        measured = self.op("Shape", [len(own)], x)
        for size in shape:
            axes = [axis for axis, each in enumerate(own) if each == size]
            picks = self.pick(*axes, None)
            parts.append([size] if picks is None else self.op("Gather", [1], measured, [picks]))
        return self.op("Concat", [len(shape)], *parts, axis=0)

    def reshape(self, x):
        shape, axis = list(self.shapes[x]), self.axis(x)
        match self.pick("merge", "merge", "split", "one", "flat", "reversed"):
            case "merge":
                shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
            case "split":
                factor = self.pick(*(f for f in range(1, 7) if shape[axis] % f == 0))
                shape[axis : axis + 1] = [factor, shape[axis] // factor]
            case "one":
                shape.insert(axis, 1)
            case "flat":
                flat = [math.prod(shape[:axis]), math.prod(shape[axis:])]
                return self.op("Flatten", flat, x, axis=axis)
            case _:
                shape.reverse()
        return self.reshaped(x, shape)

    def reshaped(self, x, shape):
        written = list(shape)
        if self.pick(True, False):
            written[self.random.randrange(len(shape))] = -1
        return self.op("Reshape", shape, x, self.target(x, written))

    def there_and_back(self, x):
        return self.reshaped(self.op("Tanh", self.shapes[y := self.reshape(x)], y), self.shapes[x])

    def squeeze(self, x):
        shape, axis = self.shapes[x], self.axis(x)
        if shape[axis] != 1 or max(shape) == 1:
            return self.with_axes("Unsqueeze", [*shape[:axis], 1, *shape[axis:]], x, [axis])
        if self.pick(True, False):
            return self.op("Squeeze", [size for size in shape if size != 1], x)
        return self.with_axes("Squeeze", shape[:axis] + shape[axis + 1 :], x, [axis])

    def transpose(self, x):
        order = self.random.sample(range(len(self.shapes[x])), len(self.shapes[x]))
        return self.op("Transpose", [self.shapes[x][axis] for axis in order], x, perm=order)

    def along_an_axis(self, x):
        shape, axis = self.shapes[x], self.axis(x)
        match self.pick("Softmax", "ReduceSum", "Slice", "Gather", "Tile"):
            case "Softmax":
                return self.op("Softmax", shape, x, axis=axis)
            case "ReduceSum":
                return self.with_axes("ReduceSum", self.resized(x, axis, 1), x, [axis])
            case "Gather":
                rows = self.pick(1, 2)
                indices = np.arange(2 * rows).reshape(rows, 2) % shape[axis]
                result = [*shape[:axis], rows, 2, *shape[axis + 1 :]]
                return self.op("Gather", result, x, indices, axis=axis)
            case "Tile":
                repeats = [1 + (at == axis) for at in range(len(shape))]
                return self.op("Tile", self.resized(x, axis, 2 * shape[axis]), x, repeats)
        ends = self.resized(x, axis, max(shape[axis] - 1, 1))
        if self.opset < 10:
            return self.op("Slice", ends, x, starts=[0] * len(ends), ends=ends)
        return self.op("Slice", ends, x, [0] * len(ends), self.target(x, ends))

    def with_a_constant(self, x):
        shape, axis = self.shapes[x], self.axis(x)
        match self.pick("Add", "Concat", "MatMul"):
            case "Concat":
                extra = self.filler(self.resized(x, axis, 1))
                return self.op(
                    "Concat", self.resized(x, axis, shape[axis] + 1), extra, x, axis=axis
                )
            case "MatMul" if len(shape) > 1:
                weight = self.filler([*shape[self.pick(0, -2) : -2], shape[-1], 2])
                return self.op("MatMul", [*shape[:-1], 2], x, weight)
        return self.op("Add", shape, x, self.filler(shape[self.pick(0, axis) :]))

    def stretch(self, x):
        shape = self.shapes[x]
        if len(shape) == 4 and self.opset >= 11:
            larger, empty = [*shape[:3], 2 * shape[3]], np.float32([])
            return self.op("Resize", larger, x, empty, empty, self.target(x, larger))
        larger = [self.pick(size, 2) if size == 1 else size for size in shape]
        if self.pick(True, False):
            return self.op("Expand", larger, x, self.target(x, larger))
        zeros = self.op("ConstantOfShape", larger, self.target(x, larger))
        return self.op("Add", larger, x, zeros)

    def join(self, x):
        other = self.there_and_back(x)
        return self.op("Mul", self.shapes[x], x, other)

    def _body(self, build):
        outer, self.nodes, self.depth = self.nodes, [], self.depth + 1
        results = build()
        nodes, self.nodes, self.depth = self.nodes, outer, self.depth - 1
        return nodes, results

    def _keeping_shape(self, x):
        y = self.there_and_back(x)
        return self.op("Add", self.shapes[x], y, self.filler(self.shapes[x]))

    def nested(self, x):
        shape = self.shapes[x]
        if self.depth or self.opset < 11:
            return self.join(x)
        if (kind := self.pick("If", "Loop", "call")) == "call":
            self.shapes[formal := self.name()] = shape
            nodes, result = self._body(lambda: self.grow(formal, 2))
            opsets = [helper.make_opsetid("", self.opset)]
            name = self.name()
            self.functions.append(
                helper.make_function("local", name, [formal], [result], nodes, opsets)
            )
            return self.op(name, self.shapes[result], x, domain="local")
        if kind == "If":
            bodies = {}
            for side in ("then_branch", "else_branch"):
                nodes, result = self._body(lambda: self._keeping_shape(x))
                bodies[side] = helper.make_graph(nodes, side, [], [_declared(result, shape)])
            return self.op("If", shape, self.pick("flag", np.array(True)), **bodies)
        turn, going, state = self.name(), self.name(), self.name()
        self.shapes[state] = shape
        nodes, (still, result) = self._body(
            lambda: (
                self.op("Identity", [], going),
                self.op("Add", shape, self._keeping_shape(state), x),
            )
        )
        flags = [_declared(name, [], TensorProto.BOOL) for name in (going, still)]
        inputs = [_declared(turn, [], TensorProto.INT64), flags[0], _declared(state, shape)]
        body = helper.make_graph(nodes, "body", inputs, [flags[1], _declared(result, shape)])
        start = self.pick(x, self.filler(shape))
        return self.op("Loop", shape, np.array(2), np.array(True), start, body=body)

    def grow(self, x, count):
        steps = [self.reshape, self.there_and_back, self.squeeze, self.transpose, self.join]
        steps += [self.along_an_axis, self.with_a_constant, self.stretch, self.nested]
        for _ in range(count):
            x = self.pick(*steps)(x) if len(self.shapes[x]) < 6 else x
        return x


def _declared(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def baked_model(seed, shape):
    """It takes `x` of this shape, and a bool `flag`."""
    builder = _Builder(seed, shape)
    result = builder.grow("x", builder.random.randint(2, 6))
    inputs = [_declared("x", shape), _declared("flag", [], TensorProto.BOOL)]
    made = [node.output[0] for node in builder.nodes if node.op_type in ("Reshape", "Add", "Neg")]
    inner = [_declared(name, builder.shapes[name]) for name in made if name != result]
    outputs = [_declared(result, builder.shapes[result])]
    graph = helper.make_graph(builder.nodes, "baked", inputs, outputs, value_info=inner)
    opsets = [helper.make_opsetid("", builder.opset), helper.make_opsetid("local", 1)]
    return helper.make_model(
        graph, opset_imports=opsets, functions=builder.functions, ir_version=10
    )
