"""The pieces from which random graphs are made. Each adds a few nodes and returns a tensor.

Most write the idioms that passes look for, with the details drawn at random, so that many are near
misses. A tensor's sizes are tracked at two probe sizes, which tells fixed from dynamic axes.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

STEPS = []
END = 2**63 - 1


class Unfit(Exception):
    """The step does not apply to this tensor."""


def step(function):
    STEPS.append(function)
    return function


def need(condition):
    if not condition:
        raise Unfit


@step
def unary(g, x):
    ops = ["Relu", "Tanh", "Neg", "Abs", "Identity", "Sigmoid", "Dropout"]
    op = g.pick(ops)
    y = g.op(op, x)
    return g.op(g.pick([op, *ops]), y) if g.chance() else y


@step
def with_constant(g, x):
    sizes = [size if isinstance(size, int) and g.chance() else 1 for size in g.sizes(x)]
    shape = g.pick([[], [], [1], sizes, sizes[-1:], [1, *sizes]])
    op = g.pick(["Add", "Sub", "Mul", "Div"])
    constant = g.floats(np.full(shape, g.pick([1, 2, 0.5] + [0, 0] * (op != "Div"))))
    if g.chance(0.3):
        constant = g.op(g.pick(["Identity", "Neg", "Abs"]), constant)
    return g.op(op, constant, x) if op != "Div" and g.chance() else g.op(op, x, constant)


@step
def binary(g, x):
    other = g.tensor_like(x)
    other = g.op("Neg", other) if g.chance(0.3) else other
    op = g.pick(["Add", "Sub", "Mul", "Max"])
    y = g.op(op, x, other)
    return g.op("Add", y, g.op(op, other, x)) if g.chance(0.3) else y


@step
def transpose(g, x):
    need(g.rank(x) > 1)
    perm = g.shuffled(range(g.rank(x)))
    y = g.op("Transpose", x, perm=perm) if g.chance(0.8) else g.op("Transpose", x)
    if g.chance():
        return y
    y = g.pick([unary, with_constant, binary, lambda _, same: same])(g, y)
    need(g.rank(y) == len(perm))
    return g.op("Transpose", y, perm=g.pick([np.argsort(perm).tolist(), g.shuffled(perm)]))


@step
def reshape(g, x):
    """Regroups the axes, with each size of the target written as some exporter would."""
    groups = []
    for axis in range(g.rank(x)):
        if groups and g.chance(0.3):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    groups = g.shuffled(groups) if g.chance(0.2) else groups
    parts, inferred = [], g.integer(2 * len(groups) + 1)
    for index, group in enumerate(groups):
        size = g.size_of(x, group[0])
        for axis in group[1:]:
            size = g.op("Mul", size, g.size_of(x, axis))
        if g.chance(0.15):
            parts.append(g.ints([1]))
        if g.sizes(x)[group[0]] in (4, 6) and g.chance():
            parts.append(g.ints([2]))
            size = g.op("Div", size, g.ints([2]))
        copies = group == [len(parts)] and g.chance(0.2)
        parts.append(g.ints([-1]) if index == inferred else g.ints([0]) if copies else size)
    need(parts)
    allowzero = {"allowzero": 1} if g.opset >= 14 and g.chance(0.2) else {}
    y = g.op("Reshape", x, g.op("Concat", *parts, axis=0), **allowzero)
    if g.chance(0.3):
        return g.op("Reshape", y, g.op("Shape", x))
    return g.pick([reshape, unsqueeze, flatten])(g, y) if g.chance(0.3) else y


@step
def unsqueeze(g, x):
    y = g.with_axes("Unsqueeze", x, [g.axis_of(g.rank(x) + 1)])
    return g.pick([unsqueeze, squeeze, transpose])(g, y) if g.chance() else y


@step
def squeeze(g, x):
    units = [axis for axis, size in enumerate(g.sizes(x)) if size == 1]
    need(units)
    return g.with_axes("Squeeze", x, [g.pick(units) - g.pick([0, g.rank(x) * (g.opset >= 11)])])


@step
def flatten(g, x):
    return g.op("Flatten", x, axis=g.integer(g.rank(x) + 1))


def _limit(g, x, axis, choices):
    if g.chance(0.7):
        return g.ints([g.pick(choices)])
    other = g.pick([x, x, g.tensor()])
    size = g.size_of(other, axis if other == x else g.axis(other))
    return g.op("Add", size, g.ints([g.pick([-2, -1, 0, 1])]))


@step
def cut(g, x):
    axis, stride = g.axis(x), g.pick([1, 1, 1, 1, 2, -1])
    starts, ends = ([0, 0, 1, -2], [END, END, 2, 3, -1]) if stride > 0 else ([-1, 1], [-END, 0])
    limits = _limit(g, x, axis, starts), _limit(g, x, axis, ends)
    y = g.op(
        "Slice", x, *limits, g.ints([axis]), *[g.ints([stride])] * (g.opset >= 10 or stride != 1)
    )
    return cut(g, y) if g.chance(0.4) else y


@step
def halves(g, x):
    axis, at = g.axis(x), g.pick([1, 2, -1])
    first = g.op("Slice", x, g.ints([0]), g.ints([at]), g.ints([axis]))
    rest = g.op("Slice", x, g.ints([g.pick([at, at, 1])]), g.ints([END]), g.ints([axis]))
    first = g.op("Neg", first) if g.chance() else first
    return g.op("Concat", *g.shuffled([first, rest]), axis=axis)


@step
def concat(g, x):
    axis = g.axis(x)
    y = g.op("Concat", *[g.tensor_like(x) for _ in range(1 + g.integer(2))], axis=axis)
    empty = g.op("Slice", x, g.ints([0]), g.ints([0]), g.ints([axis]))
    return g.op("Concat", *g.shuffled([y, g.pick([x, y, empty])]), axis=axis)


@step
def expand(g, x):
    other = g.tensor_like(x)
    shape = g.op("Shape", other)
    if g.chance(0.3):
        fill = numpy_helper.from_array(np.array([g.pick([0, 1, 3])], g.dtype))
        spread = g.op("ConstantOfShape", shape, value=fill)
    else:
        spread = g.op("Expand", g.pick([x, g.reduced(x, [g.axis(x)], 1)]), shape)
    partner = g.pick([other, g.reduced(other, [g.axis(x)], 1)])
    return g.op(g.pick(["Add", "Mul"]), spread, partner) if g.chance(0.7) else spread


@step
def reduce(g, x):
    axis, keep = g.axis(x), g.integer(2)
    y = g.reduced(x, [axis], keep)
    if keep:
        return squeeze(g, y)
    return g.with_axes("Unsqueeze", y, [g.pick([axis, axis, 0])])


@step
def gather(g, x):
    axis = g.axis(x)
    if g.chance():
        y = g.op("Gather", x, g.ints(g.pick([0, -1])), axis=axis)
        return g.with_axes("Unsqueeze", y, [g.pick([axis, axis, 0])])
    count = g.with_axes("Squeeze", g.size_of(x, axis), [0])
    return g.op("Gather", x, g.op("Range", g.ints(0), count, g.ints(1)), axis=axis)


@step
def pad(g, x):
    need(g.rank(x))
    amounts = [g.ints([g.pick([0, 0, 0, 1])]) for _ in range(2 * g.rank(x))]
    if g.chance():
        # Up to a multiple of 4.
        size = g.size_of(x, -1)
        blocks = g.op("Div", g.op("Add", size, g.ints([3])), g.ints([4]))
        amounts[-1] = g.op("Sub", g.op("Mul", blocks, g.ints([4])), size)
    return g.op("Pad", x, g.op("Concat", *amounts, axis=0))


@step
def sizes_as_data(g, x):
    """Arithmetic on sizes whose value reaches an output, signs and all."""
    other = g.tensor()
    number = g.pick([g.size_of(x, g.axis(x)), g.op("Size", x)])
    for _ in range(1 + g.integer(3)):
        op = g.pick(["Add", "Sub", "Mul", "Div", "Mod"])
        fixed = g.ints([g.pick([2, 3, -2])])
        measured = g.size_of(other, g.axis(other))
        number = g.op(op, number, fixed if op in ("Div", "Mod") or g.chance() else measured)
    return g.op("Add", x, g.op("Tanh", g.op("Mul", g.to_float(number), g.floats(0.03))))


@step
def casts(g, x):
    """Rounding steps only on a raw input, where no earlier rewrite can have moved a value."""
    need(x in g.raw)
    types = [TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL]
    for _ in range(1 + g.integer(3)):
        x = g.op("Cast", x, to=g.pick([*types, TensorProto.FLOAT, TensorProto.FLOAT16]))
    # onnxruntime drops a needless Cast even where a subgraph reads its output, and then fails.
    return g.op("Identity", g.to_float(x))


@step
def choose(g, x):
    need(x in g.raw)
    mask = g.op("Greater", x, g.floats(0))
    for _ in range(g.integer(3)):
        neutral = g.constant(np.array(g.chance()))
        mask = g.op("Not", mask) if g.chance() else g.op(g.pick(["And", "Or"]), mask, neutral)
    if g.chance():
        return g.op("Where", mask, g.tensor_like(x), g.pick([x, g.floats(2)]))
    mask = g.to_float(mask)
    return g.op("Mul", g.op("Mul", x, mask), mask)


@step
def sequence(g, x):
    axis = g.axis(x)
    if g.chance():
        items = g.op("SequenceConstruct", x, g.op("Neg", x))
        items = g.op("SequenceInsert", items, g.tensor_like(x), *[g.ints(-1)] * g.integer(2))
    else:
        length = g.pick([[], [g.ints(2)]])
        items = g.op(
            "SplitToSequence", x, *length, axis=axis, keepdims=1 if length else g.integer(2)
        )
        axis = 0
    if g.chance(0.3):
        return g.op("ConcatFromSequence", items, axis=axis, new_axis=g.integer(2))
    return g.op("SequenceAt", items, g.ints(g.pick([0, -1])))


@step
def sequence_through_a_branch(g, x):
    """One branch repeats a sequence of the outer graph, which a pass may want to hand on."""
    need(g.opset >= 11 and g.depth < 2)
    g.values(x)

    def pair(builder):
        return builder.op("SequenceConstruct", x, x)

    def other(builder):
        return builder.op("SequenceConstruct", builder.op("Neg", x))

    outer = pair(g)
    items = g.sequence_branch(_condition(g, x), *g.shuffled([pair, other]))
    if g.opset >= 14 and g.chance():
        items = g.op("Identity", items)
    if g.opset >= 15 and g.chance(0.3):
        items = g.op("OptionalGetElement", g.op("Optional", items))
    if g.depth == 0:
        g.sequence_outputs += [name for name in (outer, items, pair(g)) if g.chance(0.3)]
    return g.op("Add", *(g.op("SequenceAt", each, g.ints(-1)) for each in (outer, items)))


@step
def clips(g, x):
    for _ in range(1 + g.integer(3)):
        low, high = g.floats(g.pick([-1, 0, 0.5])), g.floats(g.pick([1, 6]))
        x = g.pick([g.op("Relu", x), g.op("Clip", x, low, high)])
    return x


@step
def integers(g, x):
    """Operators gained their integer types in different opsets."""
    need(x in g.raw)
    dtype = np.dtype(g.pick([np.int32, np.int64]))
    width = g.sizes(x)[-1]
    y = g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))
    for _ in range(1 + g.integer(3)):
        op = g.pick(["Add", "Mul", "Sub", "Max", "Min", "MatMul", "Neg", "Abs", "Relu"])
        if op == "MatMul":
            need(isinstance(width, int))
            y = g.op(op, y, g.constant(np.tri(width, dtype=dtype)))
        elif op in ("Neg", "Abs", "Relu"):
            y = g.op(op, y)
        else:
            y = g.op(op, y, g.constant(np.array(g.pick([0, 1, -1, 2]), dtype)))
    return g.to_float(y)


@step
def dense(g, x):
    need(g.rank(x) and isinstance(g.sizes(x)[-1], int) and g.sizes(x)[-1])
    width = g.pick([4, 6])
    weight = g.op("Transpose", g.weight(width, g.sizes(x)[-1]))
    y = g.op("Add", g.op("MatMul", x, weight), g.weight(width))
    return with_constant(g, y) if g.chance() else y


@step
def convolution(g, x):
    need(g.rank(x) == 3 and isinstance(g.sizes(x)[1], int) and g.sizes(x)[1])
    x = g.op("Pad", x, g.ints([0, 0, g.integer(2), 0, 0, 2]))
    y = g.op("Conv", x, g.weight(4, g.sizes(x)[1], 2))
    variance = g.floats([1, 2, 0.5, 3])
    return g.op("BatchNormalization", y, g.weight(4), g.weight(4), g.weight(4), variance)


@step
def branch(g, x):
    need(g.depth < 2)
    return g.branch(_condition(g, x), x)


def _condition(g, x):
    length, limit = g.size_of(x, g.axis(x)), g.ints([2])
    if g.opset < 9:  # Greater takes only floats
        length, limit = g.to_float(length), g.floats([2])
    return g.pick([g.op("Greater", length, limit), g.constant(np.array(g.chance()))])


@step
def loop(g, x):
    need(g.depth < 2)
    axis = g.axis(x)
    need(max(array.shape[axis] for array in g.values(x)) < 10)
    return g.loop(g.pick([g.ints(2), g.with_axes("Squeeze", g.size_of(x, axis), [0])]), x)


@step
def call(g, x):
    need(g.depth < 2)
    return g.call(x)
