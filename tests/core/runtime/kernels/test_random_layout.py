"""Operators that move, pick or make elements, against onnxruntime."""

import math

import numpy as np
import pytest
from onnx import numpy_helper

from support.random_nodes import ANY, NUMBERS, Makers, check_against_onnxruntime

MAKERS = Makers()
HUGE = 2**63 - 1


@MAKERS.of("Identity Size Shape Dropout")
def whole(d):
    return d.node(d.tensor(ANY), start=d.maybe(d.int(-5, 5)), end=d.maybe(d.int(-5, 5)))


@MAKERS.of("Reshape")
def reshape(d):
    x = d.tensor(ANY)
    shape = [*d.rng.permutation(x.shape).astype(int).tolist(), 1]
    shape[d.int(0, x.ndim)] = -1
    if x.ndim and shape[0] == x.shape[0]:
        shape[0] = d.pick(0, shape[0])
    return d.node(x, shape if x.size else list(x.shape[::-1]), allowzero=int(not x.size))


@MAKERS.of("Flatten")
def flatten(d):
    x = d.tensor(ANY, 1)
    return d.node(x, axis=d.pick(None, x.ndim, d.axis(x.ndim)))


@MAKERS.of("Squeeze Unsqueeze")
def squeeze(d):
    x = d.tensor(ANY, high=2)
    axes = d.axes(x.ndim + 2, 2)[:2]
    if d.op_type == "Squeeze":
        x, axes = np.expand_dims(x, axes), d.pick(None, axes, axes[:1])
    return d.node(x, axes, axes=axes)


@MAKERS.of("Transpose")
def transpose(d):
    x = d.tensor(ANY)
    return d.node(x, perm=d.maybe(d.rng.permutation(x.ndim).tolist()))


@MAKERS.of("Concat")
def concat(d):
    x = d.tensor(ANY, 1)
    axis = d.axis(x.ndim)
    return d.node(*[np.repeat(x, d.int(0, 2), axis) for _ in range(d.int(1, 3))], axis=axis)


@MAKERS.of("Split SplitToSequence")
def split(d):
    shape, sizes = d.shape(1), d.ints(d.int(1, 3), 0, 3)
    axis = d.axis(len(shape))
    shape[axis] = sum(sizes)
    x = d.array(shape, d.dtype(ANY))
    if d.op_type == "SplitToSequence":
        split = d.pick(None, sizes, 2)
        return d.node(x, split, axis=axis, keepdims=d.pick(0, 1) if split is None else 1)
    given = d.maybe(sizes)
    count = None if given else len(sizes)
    return d.node(x, given, split=given, axis=axis, num_outputs=count, outputs=len(sizes))


@MAKERS.of("Slice")
def slices(d):
    x = d.tensor(ANY, 1)
    axes = d.axes(x.ndim)
    starts = [d.pick(d.int(-7, 7), d.int(-7, 7), HUGE, -HUGE) for _ in axes]
    steps = [d.pick(1, 1, 2, -1, -3) for _ in axes]
    # Going backwards, onnxruntime reads an end of HUGE as "to the start", against the standard.
    ends = [d.pick(d.int(-7, 7), d.int(-7, 7), HUGE if step > 0 else -HUGE) for step in steps]
    axes = d.maybe(axes)
    return d.node(x, starts, ends, axes, d.maybe(steps), starts=starts, ends=ends, axes=axes)


@MAKERS.of("Expand")
def expand(d):
    shape = d.shape()
    return d.node(d.array(d.broadcastable(shape), d.dtype(ANY)), d.broadcastable(shape))


@MAKERS.of("Tile")
def tile(d):
    x = d.tensor(NUMBERS, 1)
    return d.node(x, d.ints(x.ndim, 0, 3))


@MAKERS.of("Pad")
def pad(d):
    mode = d.pick("constant", "constant", "reflect", "edge", *["wrap"] * (d.opset >= 19))
    x = d.array(d.ints(d.int(1, 3), 0 if mode == "constant" else 5, 6), d.dtype(NUMBERS))
    axes = d.maybe(d.axes(x.ndim)) if d.opset >= 18 else None
    pads = d.ints(2 * len(axes or x.shape), -1 if min(x.shape) > 2 else 0, 2)
    value = d.maybe(d.array([], x.dtype))
    return d.node(x, pads, value, axes, pads=pads, value=d.maybe(1.5), mode=mode)


@MAKERS.of("DepthToSpace SpaceToDepth")
def blocks(d):
    size, shape = d.int(1, 3), np.array(d.ints(4, 1, 3))
    shape *= [1, size * size, 1, 1] if d.op_type == "DepthToSpace" else [1, 1, size, size]
    return d.node(d.array(shape), blocksize=size, mode=d.pick("DCR", "CRD"))


@MAKERS.of("Trilu")
def trilu(d):
    return d.node(d.tensor(ANY, 2), d.maybe(d.int(-6, 6)), upper=d.pick(0, 1))


@MAKERS.of("ReverseSequence")
def reverse_sequence(d):
    x, time = d.tensor(NUMBERS, 2), d.pick(0, 1)
    lengths = d.ints(x.shape[1 - time], min(1, x.shape[time]), x.shape[time])
    return d.node(x, lengths, time_axis=time, batch_axis=1 - time)


def indices_into(d, size, shape):
    return np.asarray(d.rng.integers(-size if d.opset >= 11 else 0, size, shape))


@MAKERS.of("Gather")
def gather(d):
    x = d.tensor(NUMBERS, 1, empty=False)  # onnxruntime gathers only the first string of a slice
    axis = d.axis(x.ndim)
    indices = indices_into(d, x.shape[axis], d.ints(d.int(0, 2), 0, 4))
    return d.node(x, indices.astype(d.pick(np.int32, np.int64)), axis=axis)


@MAKERS.of("GatherElements ScatterElements Scatter")
def by_element(d):
    x = d.tensor(NUMBERS, 1, empty=False)
    axis = d.axis(x.ndim)
    indices = indices_into(d, x.shape[axis], [d.int(1, min(size, 4)) for size in x.shape])
    updates = d.array(indices.shape, x.dtype)
    return d.node(x, indices, updates, axis=axis, reduction=reduction(d))


def reduction(d):
    return d.pick("none", "add", "mul", *["max", "min"] * (d.opset >= 18))


@MAKERS.of("GatherND ScatterND")
def by_tuple(d):
    x = d.tensor(NUMBERS, 1, empty=False)
    batch = d.int(0, x.ndim - 1) if "batch_dims" in d.schema.attributes else 0
    depth, lookups = d.int(1, x.ndim - batch), [*x.shape[:batch], *d.ints(d.int(0, 2), 0, 3)]
    indices = np.stack([indices_into(d, n, lookups) for n in x.shape[batch:][:depth]], axis=-1)
    updates = d.array([*lookups, *x.shape[depth:]], x.dtype)
    return d.node(x, indices, updates, batch_dims=batch, reduction=reduction(d))


@MAKERS.of("TensorScatter")
def tensor_scatter(d):
    batch, heads, length, size = d.ints(4, 1, 3)
    mode = d.pick("linear", "circular")
    starts = d.maybe(d.ints(batch, 0, 5 - length if mode == "linear" else 9))
    cache, update = d.array([batch, heads, 5, size]), d.array([batch, heads, length, size])
    return d.node(cache, update, starts, mode=mode)


@MAKERS.of("NonZero")
def non_zero(d):
    return d.node(d.tensor((np.float32, np.int64, np.bool_), 1))


@MAKERS.of("Compress")
def compress(d):
    x = d.tensor(ANY, 1)
    return d.node(x, d.array([d.int(0, 6)], bool), axis=d.maybe(d.axis(x.ndim)))


@MAKERS.of("TopK")
def top_k(d):
    x = d.tensor(NUMBERS, 1, empty=False)
    axis = d.axis(x.ndim)
    k = d.int(0 if d.opset >= 10 else 1, x.shape[axis])
    return d.node(x, [k], k=k, axis=axis, largest=d.pick(0, 1), outputs=2)


@MAKERS.of("Unique")
def unique(d):
    x = d.array(d.ints(d.int(1, 3), 1, 4), np.int64) % 2
    x = x.astype(d.pick(np.int64, np.float32, str))
    x = x.astype(object) if x.dtype.kind == "U" else x
    return d.node(x, axis=d.maybe(d.axis(x.ndim)), sorted=d.pick(0, 1), outputs=4)


@MAKERS.of("NonMaxSuppression")
def non_max_suppression(d):
    batch, classes, count = d.int(1, 2), d.int(1, 3), d.int(0, 30)
    boxes, scores = np.abs(d.array([batch, count, 4])), d.array([batch, classes, count]).round()
    limits = [d.int(0, 9)], d.maybe(np.float32([0.2])), d.maybe(np.float32([0]))
    return d.node(boxes, scores, *limits, center_point_box=d.pick(0, 1))


@MAKERS.of("ConstantOfShape")
def constant_of_shape(d):
    value = numpy_helper.from_array(d.array([1], d.pick(*NUMBERS, np.bool_)))
    return d.node(d.shape(), value=d.maybe(value))


@MAKERS.of("Range")
def ranges(d):
    dtype = d.dtype((np.float32, np.float64, np.int32, np.int64))
    start, limit, delta = (d.array([], dtype) for _ in range(3))
    return d.node(start, limit, np.asarray(math.copysign(max(abs(delta), 1), delta), dtype))


@MAKERS.of("EyeLike")
def eye_like(d):
    return d.node(d.array(d.ints(2, 1, 5)), k=d.int(-5, 5), dtype=d.pick(None, 6, 7, 11))


@MAKERS.of("OneHot")
def one_hot(d):
    indices = d.array(d.shape(1, 3), np.int64)
    indices = indices if d.opset >= 11 else np.abs(indices)
    values = d.array([2], d.pick(np.float32, np.int64))
    return d.node(indices, d.int(1, 7), values, axis=d.maybe(d.axis(indices.ndim + 1)))


@pytest.mark.parametrize("op_type", MAKERS)
def test_matches_onnxruntime(op_type):
    check_against_onnxruntime(op_type, MAKERS[op_type])
