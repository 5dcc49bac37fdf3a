"""Matrix products with a stored weight, however the exporter has laid that out."""

from collections.abc import Iterable
from typing import NamedTuple

import onnx_ir as ir

from ..model import constant_array, constant_tensor
from ..ops import is_kind
from .parameters import Array

SMOOTH_RULE = "smooth-outliers"  # in the log: exact, and before any rounding


class Product(NamedTuple):
    """`x @ matrix`, and for a Gemm perhaps a bias."""

    node: ir.Node
    x: ir.Value
    stored: ir.Value
    is_transposed: bool  # it is stored with a row for each output

    @property
    def matrix(self) -> Array:
        array = constant_array(self.stored)
        assert array is not None
        return array.T if self.is_transposed else array

    @property
    def bias(self) -> ir.Value | None:
        return self.node.inputs[2] if len(self.node.inputs) > 2 else None


def as_product(node: ir.Node) -> Product | None:
    """None unless it is a MatMul or a plain Gemm by a float32 matrix."""
    if not is_kind(node, "MatMul", "Gemm") or (x := node.inputs[0]) is None:
        return None
    attributes = node.attributes
    is_scaled = any(attributes.get_float(name, 1.0) != 1 for name in ("alpha", "beta"))
    if is_scaled or attributes.get_int("transA") == 1 or constant_tensor(x) is not None:
        return None
    is_transposed = attributes.get_int("transB") == 1
    stored, detour = behind_detour(node.inputs[1])
    for step in detour:
        is_transposed ^= (
            step.op_type == "Transpose" and step.attributes.get_ints("perm", [1])[0] == 1
        )
    return Product(node, x, stored, is_transposed) if stored and is_matrix(stored) else None


def behind_detour(value: ir.Value | None) -> tuple[ir.Value | None, list[ir.Node]]:
    """Past the nodes that exporters leave between a weight and its reader, and those nodes."""
    detour = []
    while value is not None and is_kind(step := value.producer(), "Identity", "Transpose"):
        detour.append(step)
        value = step.inputs[0]
    return value, detour[::-1]


def is_matrix(value: ir.Value | None) -> bool:
    tensor = constant_tensor(value)
    is_float = tensor is not None and tensor.dtype is ir.DataType.FLOAT
    return tensor is not None and is_float and len(tensor.shape) == 2 and tensor.size > 0


def is_row_lookup(node: ir.Node) -> bool:
    """Whether it takes rows of a float32 table, as an embedding does."""
    return (
        is_kind(node, "Gather")
        and is_matrix(node.inputs[0])
        and node.attributes.get_int("axis", 0) == 0
    )


def products_among(nodes: Iterable[ir.Node]) -> list[Product]:
    return [product for node in nodes if (product := as_product(node)) is not None]


def matrix_readers(nodes: Iterable[ir.Node]) -> list[ir.Node]:
    """The products with a stored matrix, and the lookups in one."""
    return [node for node in nodes if as_product(node) or is_row_lookup(node)]
