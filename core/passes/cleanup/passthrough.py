"""Removing operators that give back their input."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ...model import constant_array, constant_tensor
from ...ops import Trait, is_kind, is_random, operator_of
from ...rewrite import Decline, Rewriter, register
from ...rewrite.edit import is_used, needs_identity
from ...rewrite.matching import attribute, operand
from ..common.sizes import SizeAwarePass, assumed, integers, same_shape

# Larger constants are not searched for being all 0 or all 1: that would read the weights.
_MOST_ELEMENTS = 1 << 14


@register
@dataclass(frozen=True)
class RemovePassthrough(SizeAwarePass):
    """Removes operators whose output equals their input.

    These are Identity, Dropout at inference, x+0, x*1, a Cast to the type that a tensor has, and a
    Reshape, Transpose, Pad, Slice or Expand that changes nothing. Their readers take the input.

    Constants must match exactly, so x+1e-9 stays, and so does x+0 when the zeros broadcast x to a
    larger shape. A graph output keeps its name: the producer takes it, or where that cannot be,
    one Identity stays.
    """

    name = "remove-passthrough"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(remove_passthrough, *_TESTS)


class Same(NamedTuple):
    """The input that a node passes on."""

    source: ir.Value | None
    reason: str
    by_shape: bool = False  # proven from symbolic sizes


Test = Callable[[ir.Node, Rewriter], Same | None]
_TESTS: dict[str, Test] = {}


def _test_for(*kinds: str) -> Callable[[Test], Test]:
    def add(test: Test) -> Test:
        _TESTS.update(dict.fromkeys(kinds, test))
        return test

    return add


@functools.cache
def _test_by_trait(traits: frozenset[Trait]) -> Test:
    return next(test for kind, test in _TESTS.items() if kind in traits)


def remove_passthrough(node: ir.Node, rewriter: Rewriter) -> None:
    if not node.inputs or not node.outputs or not is_used(result := node.outputs[0]):
        return
    by_name = None if node.domain else _TESTS.get(node.op_type)
    test = by_name or _test_by_trait(operator_of(node).traits)
    same = test(node, rewriter)
    if same is None or same.source is None:
        return
    if any(map(is_used, node.outputs[1:])):
        raise Decline("its second output is in use")
    sentence = f"Removed {node.name}: {same.reason}."
    if needs_identity(result, same.source):
        if node.op_type == "Identity":
            raise Decline(f"'{same.source.name}' cannot take the graph output's name")
        sentence += " An Identity keeps the graph output's name."
    nonempty = assumed(rewriter, result) if same.by_shape else ()
    with rewriter.rewrite(node, sentence, nonempty=nonempty) as edit:
        edit.replace(result, same.source)


@_test_for("Identity")
def _identity(node: ir.Node, rewriter: Rewriter) -> Same:
    return Same(node.inputs[0], "it only copies its input")


@_test_for("Dropout")
def _dropout(node: ir.Node, rewriter: Rewriter) -> Same:
    if is_random(node) or (rewriter.opset(node) < 7 and not attribute(node, "is_test")):
        raise Decline("it may run in training mode")
    return Same(node.inputs[0], "Dropout does nothing at inference")


@_test_for(Trait.CONVERTS)
def _cast(node: ir.Node, rewriter: Rewriter) -> Same | None:
    dtype = rewriter.shapes[node.inputs[0]].dtype
    if dtype is None or dtype != rewriter.shapes[node.outputs[0]].dtype:
        return None
    return Same(node.inputs[0], "its input already has that type")


@_test_for(Trait.RESHAPES, "Expand", "Tile")
def _same_shape(node: ir.Node, rewriter: Rewriter) -> Same | None:
    if not same_shape(node.inputs[0], node.outputs[0], rewriter):
        return None
    return Same(node.inputs[0], "its input already has that shape", by_shape=True)


@_test_for(Trait.KEEPS_SOLE)
def _nothing_to_combine(node: ir.Node, rewriter: Rewriter) -> Same | None:
    if not is_kind(node, Trait.REDUCES):
        return Same(node.inputs[0], "it has only one input") if len(node.inputs) == 1 else None
    if not same_shape(node.inputs[0], node.outputs[0], rewriter):
        return None
    return Same(node.inputs[0], "each axis that it reduces has one element", by_shape=True)


@_test_for("Transpose")
def _transpose(node: ir.Node, rewriter: Rewriter) -> Same | None:
    perm = attribute(node, "perm")
    in_order = rewriter.shapes[node.inputs[0]].rank in (0, 1) or (
        perm and list(perm) == sorted(perm)
    )
    return Same(node.inputs[0], "it keeps the axes in their order") if in_order else None


@_test_for("Pad")
def _pad(node: ir.Node, rewriter: Rewriter) -> Same | None:
    pads = integers(node, 1, "pads", rewriter)
    return None if pads is None or any(pads) else Same(node.inputs[0], "it pads by 0")


@_test_for("Slice")
def _slice(node: ir.Node, rewriter: Rewriter) -> Same | None:
    if not same_shape(node.inputs[0], node.outputs[0], rewriter):
        return None
    steps = integers(node, 4, "steps", rewriter, default=())
    if steps is None or any(step < 0 for step in steps):
        return None
    return Same(node.inputs[0], "it takes every element", by_shape=True)


@_test_for("Gather")
def _gather(node: ir.Node, rewriter: Rewriter) -> Same | None:
    if not same_shape(node.inputs[0], node.outputs[0], rewriter):
        return None
    indices = _small_constant(node.inputs[1])
    if indices is None or not np.array_equal(indices, np.arange(indices.size)):
        return None
    return Same(node.inputs[0], "it takes every element in order", by_shape=True)


@_test_for("Split")
def _one_output(node: ir.Node, rewriter: Rewriter) -> Same | None:
    return Same(node.inputs[0], "it makes only one part") if len(node.outputs) == 1 else None


@_test_for(Trait.HAS_NEUTRAL)
def _neutral_operand(node: ir.Node, rewriter: Rewriter) -> Same | None:
    neutral = operator_of(node).neutral
    for position in (1, 0) if is_kind(node, Trait.COMMUTATIVE) else (1,):
        values, source = _small_constant(operand(node, position)), operand(node, 1 - position)
        if values is None or not (values == neutral).all():
            continue
        _require_same_zeros(node, values)
        reason = f"{node.op_type} with {str(neutral).lower()} changes nothing"
        if values.ndim == 0:
            return Same(source, reason)
        if same_shape(source, node.outputs[0], rewriter):
            return Same(source, reason, by_shape=True)
        raise Decline(f"its constant may broadcast '{source and source.name}' to a larger shape")
    return None


def _require_same_zeros(node: ir.Node, values: NDArray[Any]) -> None:
    """-0 + 0 is +0. That is still equal, but a division by it gives the other infinity."""
    if node.op_type not in ("Add", "Sub") or values.dtype.kind != "f":
        return
    if np.all(np.signbit(values) == (node.op_type == "Add")):
        return
    uses = node.outputs[0].uses()
    if names := [str(use.node.name) for use in uses if _divides_by(*use)]:
        raise Decline(f"it turns -0 into 0, and {min(names)} may divide by that")


def _divides_by(node: ir.Node, index: int) -> bool:
    return is_kind(node, Trait.DIVIDES) and operator_of(node).pole == index


@_test_for("Where")
def _where(node: ir.Node, rewriter: Rewriter) -> Same | None:
    condition, if_true, if_false = node.inputs
    values = _small_constant(condition)
    if if_true is if_false or (values is not None and values.all()):
        source = if_true
    elif values is not None and not values.any():
        source = if_false
    else:
        return None
    if not same_shape(source, node.outputs[0], rewriter):
        return None
    return Same(source, "it always chooses the same tensor", by_shape=True)


@_test_for("MaxPool", "AveragePool")
def _pool(node: ir.Node, rewriter: Rewriter) -> Same | None:
    window = [*attribute(node, "kernel_shape", [0]), *attribute(node, "strides", [])]
    if set(window) != {1} or any(attribute(node, "pads", [])):
        return None
    return Same(node.inputs[0], "its window is one element")


def _small_constant(value: ir.Value | None) -> NDArray[Any] | None:
    tensor = constant_tensor(value)
    return None if tensor is None or tensor.size > _MOST_ELEMENTS else constant_array(value)
