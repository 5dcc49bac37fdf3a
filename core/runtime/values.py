"""The values that flow between nodes: tensors, sequences, maps and optionals."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ..support.text import format_shape

Array = NDArray[Any]


class Packed:
    """A weight of 4-bit numbers, left two to a byte for a kernel that reads only some of them."""

    def __init__(self, tensor: ir.PackedTensor[Any]) -> None:
        self._tensor = tensor
        self.shape, self.dtype = tensor.shape.numpy(), tensor.dtype.numpy()

    def take(self, indices: Array, axis: int) -> Array:
        """As NumPy's, for a vector of indices that are in range and not negative."""
        ranges = [indices if a == axis else np.arange(n) for a, n in enumerate(self.shape)]
        places = np.ravel_multi_index(np.ix_(*ranges), self.shape)
        numbers = (self._tensor.numpy_packed()[places // 2] >> (places % 2 * 4)) & 15
        return numbers.astype(np.uint8).view(self.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._tensor.numpy(), dtype)


class TypedMap(dict[Any, Any]):
    """A map of Python numbers or strings, which do not tell the type that they stand for."""

    dtype: np.dtype[Any]


def map_values(entries: dict[Any, Any]) -> Array:
    """In the map's order. The floats of a plain dict are float32, as ZipMap's are."""
    values = list(entries.values())
    if isinstance(entries, TypedMap):
        return np.array(values, entries.dtype)
    first = values[0] if values else 0.0
    kinds = {str: object, float: np.float32}
    return np.array(values, kinds.get(type(first)))


def as_value(value: Any) -> Any:
    """A value from outside as kernels expect it: read-only, with strings as `str` objects."""
    if value is None or isinstance(value, dict):
        return value
    if isinstance(value, list):
        return [as_value(item) for item in value]
    array = np.asarray(value).view()
    if array.dtype.kind in "OSU":
        texts = [_as_text(item) for item in array.ravel().tolist()]
        array = np.array(texts, dtype=object).reshape(array.shape)
    array.flags.writeable = False
    return array


def _as_text(item: object) -> object:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else item


def is_float(value: Any) -> bool:
    """Whether it is a tensor of floats. NumPy's own test misses bfloat16 and the 8-bit ones."""
    if not isinstance(value, np.ndarray):
        return False
    kind = value.dtype.kind
    return kind == "f" or (kind == "V" and ir.DataType.from_numpy(value.dtype).is_floating_point())


def describe(value: Any) -> str:
    """A value's type and shape, for a message."""
    if isinstance(value, np.ndarray | Packed):
        dtype = "string" if value.dtype == object else value.dtype
        return f"{dtype} {format_shape(value.shape)}"
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    if isinstance(value, dict):
        return f"a map of {len(value)}"
    return "nothing" if value is None else type(value).__name__


def buffers_of(values: Iterable[Any]) -> Iterator[Array]:
    """The arrays that own the memory behind the values. A view keeps its whole base alive."""
    for value in values:
        if isinstance(value, list):
            yield from buffers_of(value)
        elif isinstance(value, np.ndarray):
            while isinstance(value.base, np.ndarray):
                value = value.base
            yield value
