"""What these operators share: reading their attributes, and their rows of features."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import DTypeLike

from ...ops.costs import SizedNode
from ...ops.operators import Attributes
from ...runtime.values import Array, as_value
from ...shapes import Expr, TensorInfo, const
from ...shapes.inference.op import Op, ShapeError
from ...support.text import listing

T = TypeVar("T")

ML = "ai.onnx.ml"
MICROSOFT = "com.microsoft"


class NodeFaultError(ShapeError, ValueError):
    """What is wrong with a node, from code that serves both its shape rule and its kernel."""


def attributes_of(op: Op) -> Attributes:
    return {name: value for name in op.node.attributes if (value := op.attr(name)) is not None}


def refuse_unknown(op_type: str, attributes: Collection[str]) -> None:
    """For a kernel with too many attributes to list as parameters."""
    known = onnx.defs.get_schema(op_type, ML).attributes
    if unknown := [f"'{name}'" for name in attributes if name not in known]:
        raise NotImplementedError(f"the attribute {listing(unknown)} is not implemented")


def chosen(attribute: str, value: Any, choices: Mapping[Any, T]) -> T:
    if value not in choices:
        raise NotImplementedError(f"{attribute} = {value!r:.40} is not implemented")
    return choices[value]


def required(attributes: Attributes, name: str) -> Any:
    if (value := attributes.get(name)) is None:
        raise NodeFaultError(f"its attribute '{name}' is missing")
    return value


def one_of(attributes: Attributes, *names: str) -> str:
    """The name of the one that is given, of attributes that differ only in their type."""
    given = [name for name in names if attributes.get(name) is not None]
    if len(given) > 1:
        given = [name for name in given if np.asarray(attributes[name]).size] or given[:1]
    if len(given) != 1:
        raise NodeFaultError(f"it needs exactly one of the attributes {listing(names)}")
    return given[0]


def typed_list(attributes: Attributes, *names: str) -> Array:
    """The one of these that is given, in the type that its name says."""
    name = one_of(attributes, *names)
    if name.endswith("tensor"):
        tensor: Array = as_value(np.asarray(attributes[name]))
        return tensor.ravel()
    if not isinstance(attributes[name], tuple):
        raise NodeFaultError(f"its attribute '{name}' must be a list")
    dtype: DTypeLike = object if "string" in name else np.int64 if "int" in name else np.float32
    return np.array(attributes[name], dtype)


def class_labels(attributes: Attributes) -> Array:
    integers = "classlabels_ints" if "classlabels_ints" in attributes else "classlabels_int64s"
    if not (labels := typed_list(attributes, "classlabels_strings", integers)).size:
        raise NodeFaultError("it has no class labels")
    return labels


def type_of(array: Array) -> ir.DataType:
    return ir.DataType.STRING if array.dtype == object else ir.DataType.from_numpy(array.dtype)


def matrix(values: Sequence[float], rows: int, name: str) -> Array:
    width = row_length(values, rows, name)
    return np.array(values, np.float32).reshape(rows, width)


def row_length(values: Sequence[float], rows: int, name: str) -> int:
    if rows < 1 or len(values) % rows:
        raise NodeFaultError(f"its {len(values):,} {name} do not make {rows:,} equal rows")
    return len(values) // rows


def as_rows(x: Array, features: int | None = None, dtype: DTypeLike = np.float32) -> Array:
    """A matrix with a row for each sample. A vector is one sample."""
    if x.ndim not in (1, 2) or x.dtype == object:
        raise ValueError("it takes a vector or a matrix of numbers")
    if features not in (None, x.shape[-1]):
        raise ValueError(f"it takes {features} features, not {x.shape[-1]}")
    return np.atleast_2d(x).astype(dtype, copy=False)


def count_rows(op: Op, features: int | None = None) -> Expr:
    """The samples in the first input, as `as_rows` counts them."""
    sizes = op[0].sizes
    if sizes is None:
        return op.fresh("rows")
    if len(sizes) not in (1, 2):
        raise ShapeError("it takes a vector or a matrix")
    if features is not None:
        op.equal(sizes[-1], features, "numbers of features")
    return sizes[0] if len(sizes) == 2 else const(1)


def labels_and_scores(op: Op, rows: Expr, columns: int) -> list[TensorInfo]:
    labels = op.tensor([rows], type_of(class_labels(attributes_of(op))))
    return [labels, op.tensor([rows, columns], ir.DataType.FLOAT)]


def flops_for_each_row(node: SizedNode, *weights: str) -> int:
    """A multiply-add for each number in these attributes."""
    return 2 * node.output[0] * sum(len(node.attr(name, ())) for name in weights)
