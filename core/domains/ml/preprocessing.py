"""Scaling, filling and choosing the columns of features."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
import onnx_ir as ir

from ...ops import Trait, declare
from ...ops.costs import SizedNode, free
from ...runtime import kernel
from ...runtime.state import allocate, reserve
from ...runtime.values import Array, is_float
from ...shapes import TensorInfo, const, shape_rule
from ...shapes.inference.op import Op, ShapeError
from ...symbolic.expr import product
from .common import ML, chosen, count_rows


def _two_for_each(node: SizedNode) -> int:
    return 2 * prod(node.output)


# Scaler and Imputer have a number for each column, so neither is elementwise.
declare("Scaler", "normalization", Trait.ROUNDS, domain=ML, flops=_two_for_each)
declare("Normalizer", "normalization", Trait.ROUNDS, domain=ML, flops=_two_for_each)
declare("Binarizer", "activation", Trait.ELEMENTWISE, Trait.JUMPS, domain=ML)
declare("Imputer FeatureVectorizer", "data", domain=ML, flops=free)
declare("ArrayFeatureExtractor", "data", Trait.PICKS, domain=ML)


@shape_rule("Scaler Normalizer", domain=ML)
def _as_floats(op: Op) -> TensorInfo:
    return op[0].without_values(ir.DataType.FLOAT)


@shape_rule("Binarizer Imputer", domain=ML)
def _as_input(op: Op) -> TensorInfo:
    return op[0].without_values()


@shape_rule("ArrayFeatureExtractor", domain=ML)
def _extracted_shape(op: Op) -> TensorInfo:
    if not (sizes := op.sizes(0)):
        raise ShapeError("a scalar has no features")
    return op.tensor([*(sizes[:-1] or [const(1)]), product(op.sizes(1))])


@shape_rule("FeatureVectorizer", domain=ML)
def _joined_shape(op: Op) -> TensorInfo:
    sizes = op[0].sizes or ()
    rows = sizes[0] if len(sizes) > 2 else count_rows(op)
    return op.tensor([rows, sum(op.required("inputdimensions"))], ir.DataType.FLOAT)


def _by_column(x: Array, values: Sequence[float], name: str, dtype: type) -> Array:
    """One value for all the features, or one for each."""
    if not x.ndim:
        raise ValueError("a scalar has no features")
    if x.ndim > 2 and len(values) > 1:  # onnxruntime and the specification mean different axes
        raise NotImplementedError(f"a {name} for each feature at rank {x.ndim} is not implemented")
    if len(values) not in (1, x.shape[-1]):
        raise ValueError(f"it has {len(values)} values as its {name} for {x.shape[-1]} features")
    return np.array(values, dtype)


@kernel("Scaler", domain=ML, copies=2)
def scaler(x: Array, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Array:
    numbers = x if is_float(x) else x.astype(np.float32)
    centred = numbers - _by_column(x, offset, "offset", np.float32)
    return np.asarray(centred * _by_column(x, scale, "scale", np.float32), np.float32)


_NORMS: dict[str, Callable[[Array], Array]] = {
    "MAX": lambda x: np.fmax.reduce(x, -1, keepdims=True, initial=-np.inf),
    "L1": lambda x: np.abs(x).sum(-1, keepdims=True),
    "L2": lambda x: np.sqrt(np.square(x).sum(-1, keepdims=True)),
}


@kernel("Normalizer", domain=ML, copies=2)
def normalizer(x: Array, *, norm: str = "MAX") -> Array:
    if x.ndim not in (1, 2):
        raise ValueError("it takes a vector or a matrix")
    numbers = x.astype(np.float32, copy=False)
    sizes = chosen("norm", norm, _NORMS)(numbers)
    return np.asarray(numbers / np.where(sizes == 0, 1, sizes))


@kernel("Binarizer", domain=ML)
def binarizer(x: Array, *, threshold: float = 0.0) -> Array:
    return np.asarray(x > threshold).astype(x.dtype)


@kernel("Imputer", domain=ML, copies=2)
def imputer(
    x: Array,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    if is_float(x):
        fills = _by_column(x, imputed_value_floats, "imputed_value_floats", x.dtype.type)
        is_gap = np.isnan(x) if np.isnan(replaced_value_float) else x == replaced_value_float
    else:
        fills = _by_column(x, imputed_value_int64s, "imputed_value_int64s", x.dtype.type)
        is_gap = x == replaced_value_int64
    return np.where(is_gap, fills, x)


@kernel("ArrayFeatureExtractor", domain=ML, copies=0)
def extract_features(x: Array, indices: Array) -> Array:
    if not x.ndim:
        raise ValueError("a scalar has no features")
    if (strays := indices[(indices < 0) | (indices >= x.shape[-1])]).size:
        raise ValueError(f"there is no feature {strays[0]} among {x.shape[-1]}")
    reserve((*x.shape[:-1], indices.size), x.dtype)
    return np.atleast_2d(x).take(indices.ravel(), axis=-1)


@kernel("FeatureVectorizer", domain=ML, copies=0)
def join_features(*inputs: Array, inputdimensions: Sequence[int]) -> Array:
    """Each input is cut, or padded with zeros, to its number of columns."""
    if len(inputs) != len(inputdimensions) or min(inputdimensions) < 0:
        raise ValueError("it needs a size in inputdimensions for each input")
    parts = [np.atleast_2d(x) for x in inputs]
    if len({len(part) for part in parts}) > 1:
        raise ValueError("its inputs differ in their numbers of rows")
    joined, start = allocate((len(parts[0]), sum(inputdimensions)), np.float32, 0), 0
    for part, width in zip(parts, inputdimensions, strict=True):
        kept = part.reshape(len(part), prod(part.shape[1:]))[:, :width]
        joined[:, start : start + kept.shape[1]] = kept
        start += width
    return joined
