"""Constants and weights."""

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ..support.errors import ModelError
from ..support.text import format_number, format_shape
from .graphs import all_graphs, all_nodes
from .stored import StoredArray

_STRING, _TENSOR = ir.DataType.STRING, ir.AttributeType.TENSOR
_LONGEST_SETTING = 12  # items of an attribute such as `pads`
_ITEM_BYTES = {ir.AttributeType.FLOATS: 4, ir.AttributeType.INTS: 8}


class _NoProtocol(type(ir.Tensor)):  # type: ignore[misc]
    """onnx-ir's tensors descend from a Protocol, which makes `isinstance` thirty times slower."""

    __instancecheck__ = type.__instancecheck__


class Tensor(ir.Tensor[Any]):
    """onnx-ir takes microseconds to work out a size, and passes ask for many."""

    __slots__ = ()

    @property
    def size(self) -> int:
        size: int = math.prod(self.raw.shape)
        return size


class MissingTensor(ir.ExternalTensor, metaclass=_NoProtocol):
    """A weight whose external file was not found. It has a type and a shape, and no values."""

    def numpy(self, *_: object, **__: object) -> NoReturn:
        raise ModelError(f"The weight '{self.name}' is in '{self.location}', which is missing.")

    # The base class would look for the file in the working directory.
    __array__ = tobytes = tofile = numpy


def make_tensor(array: NDArray[Any], name: str | None = None) -> ir.TensorProtocol:
    """A tensor over a read-only view of the array, so that stages can share it."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    if view.dtype.kind in "OSU":
        encoded = [item.encode() if isinstance(item, str) else item for item in view.flat]
        strings = np.array(encoded, dtype=object).reshape(view.shape)
        return ir.StringTensor(strings, name=name)
    return Tensor(view, name=name)


def has_numbers(tensor: ir.TensorProtocol) -> bool:
    return tensor.dtype is not _STRING and not isinstance(tensor, MissingTensor)


def stored_array(tensor: ir.TensorProtocol) -> StoredArray | None:
    """Its place in a file, for a reader that can do without having all of it in memory."""
    return raw if isinstance(raw := getattr(tensor, "raw", None), StoredArray) else None


def borrowed(tensor: ir.TensorProtocol) -> NDArray[Any]:
    """The values, for a reader that needs them once. Reading them keeps nothing in memory."""
    stored = stored_array(tensor)
    return tensor.numpy() if stored is None or tensor.dtype.bitwidth < 8 else stored.borrow()


_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_string": object,
    "value_strings": object,
}


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor of a Constant node or of an initializer that no input overrides."""
    if value is None:
        return None
    producer = value.producer()
    if producer is None:
        return None if value.is_graph_input() else value.const_value
    if producer.op_type != "Constant" or producer.domain:
        return None
    for name, attribute in producer.attributes.data.items():
        if attribute.ref_attr_name is not None:
            return None
        if attribute.type is _TENSOR:
            tensor: ir.TensorProtocol = attribute.value  # `as_tensor` checks a Protocol, slowly
            return tensor
        if name in _CONSTANT_DTYPES:
            return make_tensor(np.array(attribute.value, dtype=_CONSTANT_DTYPES[name]))
    return None


def constant_array(value: ir.Value | None) -> NDArray[Any] | None:
    """The values of a constant, or None when it is no constant or its file is missing."""
    tensor = constant_tensor(value)
    return None if tensor is None or isinstance(tensor, MissingTensor) else tensor.numpy()


def stored_tensors(model: ir.Model) -> Iterator[ir.TensorProtocol]:
    """Every initializer and every Constant node's tensor."""
    for graph in all_graphs(model):
        yield from graph.initializers.tensors()
        for node in graph:
            if node.op_type == "Constant" and node.outputs:
                tensor = constant_tensor(node.outputs[0])
                if tensor is not None:
                    yield tensor


def tensor_bytes(tensor: ir.TensorProtocol) -> int:
    if tensor.dtype is _STRING and isinstance(tensor, ir.StringTensor):
        return sum(map(len, tensor.string_data()))
    return tensor.nbytes


def weight_bytes(model: ir.Model) -> int:
    """With the long lists of numbers in which other domains' nodes keep weights, as a forest's."""
    lists = (a for node in all_nodes(model) if node.domain for a in node.attributes.values())
    in_lists = sum(
        _ITEM_BYTES[a.type] * len(a.value)
        for a in lists
        if a.type in _ITEM_BYTES and not a.is_ref() and len(a.value) > _LONGEST_SETTING
    )
    return in_lists + sum(map(tensor_bytes, stored_tensors(model)))


def missing_weights(model: ir.Model) -> list[MissingTensor]:
    return [tensor for tensor in stored_tensors(model) if isinstance(tensor, MissingTensor)]


def missing_files(model: ir.Model) -> list[str]:
    return sorted({str(tensor.location) for tensor in missing_weights(model)})


def dtype_name(dtype: ir.DataType) -> str:
    """The NumPy spelling, which says the width: `float32`, not `FLOAT`."""
    spelling = {ir.DataType.FLOAT: "float32", ir.DataType.DOUBLE: "float64"}
    return spelling.get(dtype, dtype.name.lower())


def describe_tensor(tensor: ir.TensorProtocol, most_characters: int = 20) -> str:
    """The values of a tiny tensor, and the shape of any other."""
    dims = tensor.shape.numpy()
    is_text = tensor.dtype is ir.DataType.STRING
    most_values = 8 if len(dims) <= 1 else 1
    if tensor.size <= most_values and not (is_text or isinstance(tensor, MissingTensor)):
        values = ", ".join(map(format_number, tensor.numpy().reshape(-1)))
        if len(dims) > 1:
            return f"{format_shape(dims)} = {values}" if values else format_shape(dims)
        if len(values) <= most_characters:
            return f"= [{values}]" if dims else f"= {values}"
    return format_shape(dims)
