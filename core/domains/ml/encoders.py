"""Turning categories into numbers, and back."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ...ops import Trait, declare
from ...ops.costs import free
from ...ops.operators import Attributes
from ...runtime import kernel
from ...runtime.state import allocate, prepared
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import NotKnownError, Op
from . import common
from .common import ML

_KINDS = ("strings", "int64s", "floats", "tensor")


def _categories(attributes: Attributes) -> list[Any]:
    return list(common.typed_list(attributes, "cats_strings", "cats_int64s").tolist())


def _pairs(attributes: Attributes) -> tuple[Array, Array]:
    """The strings and the integers that stand for each other, in an encoder that goes both ways."""
    if (strings := attributes.get("classes_strings")) is not None:
        return np.array(strings, object), np.arange(len(strings))
    strings, numbers = (common.required(attributes, f"cats_{kind}") for kind in _KINDS[:2])
    return np.array(strings, object), np.array(numbers, np.int64)


def _keys_and_values(attributes: Attributes) -> tuple[Array, Array]:
    keys = common.typed_list(attributes, *(f"keys_{kind}" for kind in _KINDS))
    return keys, common.typed_list(attributes, *(f"values_{kind}" for kind in _KINDS))


def _goes_both_ways(attributes: Attributes) -> bool:
    return not any(name.startswith("keys_") for name in attributes)


def _known_keys(attributes: Attributes) -> list[Any]:
    sides = _pairs(attributes) if _goes_both_ways(attributes) else _keys_and_values(attributes)[:1]
    return [key for side in sides for key in side.tolist()]


def _lookup_summary(attributes: Attributes) -> dict[str, int]:
    read = _pairs if _goes_both_ways(attributes) else _keys_and_values
    return {"categories": len(read(attributes)[0])}


declare(
    "CategoryMapper LabelEncoder",
    "data",
    *(Trait.ELEMENTWISE, Trait.JUMPS),
    domain=ML,
    flops=free,
    summary=_lookup_summary,
    vocabulary=_known_keys,
)
declare(
    "OneHotEncoder",
    "data",
    Trait.JUMPS,
    domain=ML,
    flops=free,
    summary=lambda attributes: {"categories": len(_categories(attributes))},
    vocabulary=_categories,
)


@shape_rule("CategoryMapper LabelEncoder", domain=ML)
def _encoded_shape(op: Op) -> TensorInfo:
    attributes = common.attributes_of(op)
    if not _goes_both_ways(attributes):
        return op[0].without_values(common.type_of(_keys_and_values(attributes)[1]))
    if op[0].dtype is None:
        raise NotKnownError
    is_text = op[0].dtype is ir.DataType.STRING
    return op[0].without_values(ir.DataType.INT64 if is_text else ir.DataType.STRING)


@shape_rule("OneHotEncoder", domain=ML)
def _one_hot_shape(op: Op) -> TensorInfo:
    count = len(_categories(common.attributes_of(op)))
    return op.tensor([*op.sizes(0), count], ir.DataType.FLOAT)


class Positions:
    """Finds values in a list. Of equal keys the last counts, and every NaN is the same key."""

    def __init__(self, keys: Sequence[Hashable]) -> None:
        self._positions = {_or_nan(key): position for position, key in enumerate(keys)}

    def of(self, x: Array) -> Array:
        """-1 for a value that is not in the list."""
        found = (self._positions.get(_or_nan(item), -1) for item in x.ravel().tolist())
        return np.fromiter(found, np.int64, x.size).reshape(x.shape)


def _or_nan(key: Hashable) -> Hashable:
    return key if key == key else None


def _lookup_table(takes_text: bool, **attributes: Any) -> tuple[Positions, Array]:
    """The keys, and their values with the default after them."""
    if _goes_both_ways(attributes):
        keys, values = _pairs(attributes)[:: 1 if takes_text else -1]
    else:
        keys, values = _keys_and_values(attributes)
    if len(keys) != len(values):
        raise ValueError(f"it has {len(keys):,} keys and {len(values):,} values")
    if takes_text != (keys.dtype == object):
        raise ValueError("its keys are not of its input's type")
    name, default = {"O": ("string", "_Unused"), "i": ("int64", -1), "f": ("float", -0.0)}[
        values.dtype.kind
    ]
    default = attributes.get("default_tensor", attributes.get(f"default_{name}", default))
    return Positions(keys.tolist()), np.append(values, np.array(default, values.dtype).ravel()[:1])


def _look_up(x: Array, attributes: Attributes) -> Array:
    positions, values = prepared(_lookup_table, bool(x.dtype == object), **attributes)
    return values[positions.of(x).ravel()].reshape(x.shape)


@kernel("CategoryMapper", domain=ML, copies=4)
def category_mapper(x: Array, **attributes: Any) -> Array:
    common.refuse_unknown("CategoryMapper", attributes)
    return _look_up(x, attributes)


@kernel("LabelEncoder", domain=ML, copies=4)
def label_encoder(x: Array, **attributes: Any) -> Array:
    # The first version's list is gone from the newest schema.
    common.refuse_unknown("LabelEncoder", attributes.keys() - {"classes_strings"})
    return _look_up(x, attributes)


@kernel("OneHotEncoder", domain=ML, copies=4)
def one_hot_encoder(
    x: Array, *, cats_strings: Sequence[str] = (), cats_int64s: Sequence[int] = (), zeros: int = 1
) -> Array:
    categories = cats_strings if x.dtype == object else cats_int64s
    if not categories or (cats_strings and cats_int64s):
        raise ValueError("its categories are not of its input's type")
    keys = x.ravel() if x.dtype == object else x.ravel().astype(np.int64)
    positions = prepared(Positions, categories).of(keys)
    if not zeros and (unknown := keys[positions < 0]).size:
        raise ValueError(f"it has no category {unknown.item(0)!r:.60}, and its 'zeros' is 0")
    encoded, known = (
        allocate((x.size, len(categories)), np.float32, 0),
        np.flatnonzero(positions >= 0),
    )
    encoded[known, positions[known]] = 1
    return encoded.reshape(*x.shape, len(categories))
