"""FLOPs and parameters of each node, at the largest sizes.

A multiply-add is two FLOPs. Any other floating-point operator costs one for each element of its
largest tensor, and moving data or computing sizes costs none.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import onnx_ir as ir

from ...model import all_nodes
from ...symbolic.expr import Expr
from ..inference.fallback import blame_node
from ..inference.info import INTEGER_TYPES, Sizes
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import RULES
from ..inference.scope import NODE_FAULTS, Scope
from ..rules.linear import einsum_axes
from .maxima import Maxima
from .memory import is_weight

_FREE = frozenset(
    """Cast CastLike CenterCropPad Compress Concat ConcatFromSequence Constant ConstantOfShape
    DepthToSpace Dropout Expand EyeLike Flatten Gather GatherElements GatherND Identity OneHot
    Optional OptionalGetElement OptionalHasElement Pad Range Reshape ReverseSequence Scatter
    ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength Shape Size Slice SpaceToDepth Split SplitToSequence Squeeze
    TensorScatter Tile Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
)


class _Counter:
    """Counts the FLOPs of one node. Raises `NotKnownError` where a size is unbounded."""

    def __init__(self, op: Op, maxima: Maxima) -> None:
        self.op, self._maxima = op, maxima

    def count(self, sizes: Iterable[Expr]) -> int:
        maxima = [self._maxima.of(size) for size in sizes]
        if None in maxima:
            raise NotKnownError
        return math.prod(size or 0 for size in maxima)

    def input(self, index: int) -> Sizes:
        return self.op.sizes(index)

    @property
    def output(self) -> Sizes:
        if (sizes := self.op.outputs[0].sizes) is None:
            raise NotKnownError
        return sizes


def _matmul(c: _Counter) -> int:
    second = c.input(3 if c.op.type == "QLinearMatMul" else 1)
    inner = second[-1] if c.op.attr("transB", 0) or len(second) == 1 else second[-2]
    return 2 * c.count([*c.output, inner])


def _conv(c: _Counter) -> int:
    return 2 * c.count([*c.output, *c.input(3 if c.op.type == "QLinearConv" else 1)[1:]])


def _conv_transpose(c: _Counter) -> int:
    return 2 * c.count([*c.input(0), *c.input(1)[1:]])


def _pool(c: _Counter) -> int:
    return c.count(c.output) * int(math.prod(c.op.required("kernel_shape")))


def _einsum(c: _Counter) -> int:
    steps = c.count(size for sizes in einsum_axes(c.op)[0].values() for size in sizes)
    return steps * len(c.op.inputs)


def _recurrent(c: _Counter) -> int:
    return 2 * c.count(c.input(0)[:2]) * (c.count(c.input(1)) + c.count(c.input(2)))


def _attention(c: _Counter) -> int:
    keys = c.count([c.input(1)[-2]]) + (c.count([c.input(4)[2]]) if c.op.has(4) else 0)
    return 2 * keys * (c.count(c.input(0)) + c.count(c.output))


def _bag(c: _Counter) -> int:
    return c.count([*c.input(1), *c.input(0)[1:]])


def _weighted_bag(c: _Counter) -> int:
    return 2 * _bag(c)


def _per_element(c: _Counter) -> int:
    if c.op[0].dtype in INTEGER_TYPES and c.op.outputs[0].dtype in INTEGER_TYPES:
        return 0
    return max(c.count(c.output), c.count(c.input(0)) if c.op.has(0) else 0)


_FLOPS: dict[str, Callable[[_Counter], int]] = {
    **dict.fromkeys(["MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "GroupedMatMul"], _matmul),
    **dict.fromkeys(["Conv", "ConvInteger", "QLinearConv", "DeformConv"], _conv),
    **dict.fromkeys(["AveragePool", "LpPool", "MaxPool"], _pool),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], _recurrent),
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "Attention": _attention,
    **dict.fromkeys(["SparseLengthsSum", "SparseLengthsSumSparse"], _bag),
    **dict.fromkeys(["SparseLengthsWeightedSum", "SparseLengthsWeightedSumSparse"], _weighted_bag),
}


def count_flops(scope: Scope, maxima: Maxima, by_node: dict[str, int | None]) -> int | None:
    """The FLOPs of one run of a graph. Those of each node, at any depth, go into `by_node`.

    A node in a loop is counted for one iteration, and one in a function for all its calls.
    """
    counts = []
    for op in scope.ops:
        counts.append(_flops_of(op, maxima, by_node))
        name = op.node.name or ""
        by_node[name] = _total([by_node.get(name, 0), counts[-1]])
    return _total(counts)


def _flops_of(op: Op, maxima: Maxima, by_node: dict[str, int | None]) -> int | None:
    if op.bodies and not (op.type in _FLOPS and (op.node.domain, op.type) in RULES):
        runs = [count_flops(body, maxima, by_node) for body in op.bodies if not body.never_runs]
        times = 1 if op.repeats is None else maxima.of(op.repeats)
        return None if times is None or None in runs else times * max(n or 0 for n in runs)
    if op.type in _FREE and not op.node.domain:
        return 0
    if op.node.domain and (op.node.domain, op.type) not in RULES:
        return None
    try:
        return _FLOPS.get(op.type, _per_element)(_Counter(op, maxima))
    except (NotKnownError, ShapeError):
        return None  # unbounded, or a node whose error inference has reported
    except NODE_FAULTS as error:
        blame_node(op, error)
        return None


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(count or 0 for count in counts)


def count_parameters(
    model: ir.Model, sizes: Callable[[ir.Value], int]
) -> tuple[dict[str, int], int]:
    """The elements of the weights that each node reads, and of all that any does."""
    weights: dict[ir.Value, int] = {}
    by_node = {}
    for node in all_nodes(model):
        own = {value: sizes(value) for value in node.inputs if value and is_weight(value)}
        by_node[node.name or ""] = sum(own.values())
        weights |= own
    return by_node, sum(weights.values())
