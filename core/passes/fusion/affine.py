"""Reading a Mul, Div, Add or Sub by a float constant as y = x·scale + shift."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import constant_tensor
from ...rewrite.matching import producer, require_constant
from ..common.fusing import EPSILON, Array

SCALINGS = ("Mul", "Div")
SHIFTS = ("Add", "Sub")


@dataclass(frozen=True)
class Affine:
    """`scale` and `shift` are float64, and both have the constant's shape."""

    node: ir.Node
    source: ir.Value
    constant: ir.Value
    dtype: ir.DataType

    @property
    def shape(self) -> tuple[int, ...]:
        tensor = constant_tensor(self.constant)
        assert tensor is not None
        return tuple(tensor.shape.numpy())

    @property
    def is_uniform(self) -> bool:
        return all(size == 1 for size in self.shape)

    @property
    def scale(self) -> Array:
        if self.node.op_type == "Mul":
            return self._values()
        if self.node.op_type == "Div":
            with np.errstate(all="ignore"):
                return np.asarray(1 / self._values())
        negates = self.node.op_type == "Sub" and self.node.inputs[0] is self.constant
        return np.full(self.shape, -1.0 if negates else 1.0)

    @property
    def shift(self) -> Array:
        if self.node.op_type in SCALINGS:
            return np.zeros(self.shape)
        subtracted = self.node.op_type == "Sub" and self.node.inputs[1] is self.constant
        return np.asarray(-self._values()) if subtracted else self._values()

    def _values(self) -> Array:
        role = f"the constant of {self.node.name}"
        return require_constant(self.constant, role).astype(np.float64)


def as_affine(node: ir.Node | None, op_types: tuple[str, ...] = SCALINGS + SHIFTS) -> Affine | None:
    if node is None or node.op_type not in op_types or len(inputs := node.inputs) != 2:
        return None
    for side in (1,) if node.op_type == "Div" else (1, 0):
        constant, source = inputs[side], inputs[1 - side]
        tensor = constant_tensor(constant)
        if tensor is not None and tensor.dtype in EPSILON and source and constant:
            # Before opset 7, the attribute `broadcast` lined the operands up in another way.
            is_plain = not (node.domain or node.attributes)
            return Affine(node, source, constant, tensor.dtype) if is_plain else None
    return None


def affine_before(value: ir.Value | None, op_types: tuple[str, ...]) -> Affine | None:
    step = None if value is None else as_affine(value.producer(), op_types)
    return step if step is not None and step.node.outputs[0] is value else None


def uniform_before(value: ir.Value | None, op_types: tuple[str, ...]) -> Affine | None:
    """The step that makes `value`, if its constant is a single number."""
    step = affine_before(value, op_types)
    return step if step is not None and step.is_uniform else None


@dataclass(frozen=True)
class Product:
    """x·gate·factor, and the one or two nodes before the last that compute it."""

    x: ir.Value
    gate: ir.Value
    factor: float
    inner: tuple[ir.Node, ...] = ()


def products(node: ir.Node) -> list[Product]:
    """Each way to read a Mul or Div as two tensors times a number, however it is bracketed."""
    if (step := as_affine(node, SCALINGS)) is not None:
        inner = producer(step.source, "Mul")
        if inner is None or not step.is_uniform:
            return []
        return _both_ways(*inner.inputs, factor=step.scale.item(), inner=(inner,))
    if node.op_type != "Mul" or node.attributes:
        return []
    found = _both_ways(*node.inputs, factor=1.0, inner=())
    for plain, scaled in (node.inputs, node.inputs[::-1]):
        if (step := uniform_before(scaled, SCALINGS)) is not None:
            found += _both_ways(plain, step.source, factor=step.scale.item(), inner=(step.node,))
    return found


def _both_ways(*pair: ir.Value | None, factor: float, inner: tuple[ir.Node, ...]) -> list[Product]:
    first, second = pair
    assert first is not None and second is not None
    return [Product(first, second, factor, inner), Product(second, first, factor, inner)]
