"""The weights of Conv, ConvTranspose, Gemm and MatMul, and what a scale or a shift does to them."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import constant_tensor, dtype_name
from ...model.links import uses_of
from ...model.tensors import borrowed
from ...rewrite import Decline, Edit, Rewriter
from ...rewrite.matching import attribute, operand, require_constant, require_tensor
from ...support.text import format_bytes, format_shape
from ..common.fusing import EPSILON, TINY, Array, narrowed

# A shared weight is copied for each node that changes it. This caps the copies of one weight.
MOST_COPIED_BYTES = 256 * 1024


@dataclass(frozen=True)
class Layer:
    """A node whose input 1 is a float weight of known shape, and whose input 2 is a bias."""

    node: ir.Node
    shape: tuple[int, ...]
    dtype: ir.DataType

    @property
    def channels(self) -> int:
        return self._along(self._output_axis)

    @property
    def input_channels(self) -> int:
        return self._along(1 - self._output_axis)

    def per_channel(self, values: Array, channels: int) -> Array:
        """A constant that meets the layer's input or output, as one number for each channel."""
        rank = len(self.shape)
        shape = (1,) * (rank - values.ndim) + values.shape
        if len(shape) > rank or shape[1] != values.size or values.size not in (1, channels):
            raise Decline(
                f"a constant of shape {format_shape(values.shape)} is not one number "
                f"for each channel of {self.node.name}"
            )
        return np.broadcast_to(values.reshape(-1), channels)

    def weight_for_outputs(self, scale: Array) -> Array:
        return self._scaled_weight(scale, self._output_axis)

    def weight_for_inputs(self, scale: Array) -> Array:
        return self._scaled_weight(scale, 1 - self._output_axis)

    def bias(self) -> Array:
        """What the layer adds, in float64: for Gemm that is beta·C."""
        if (value := operand(self.node, 2)) is None:
            return np.zeros(self.channels)
        bias = require_constant(value, f"the bias of {self.node.name}").astype(np.float64)
        if bias.size != 1 and bias.shape[-1] != self.channels:
            raise Decline(f"the bias of {self.node.name} is not one number for each channel")
        require_cheap_copy(value, f"the bias of {self.node.name}")
        return np.asarray(bias * attribute(self.node, "beta", 1.0))

    def update(self, edit: Edit, weight: Array | None, bias: Array | None) -> None:
        if weight is not None:
            edit.set_constant(self.node, 1, weight, "weight")
        if bias is not None:
            edit.set_constant(self.node, 2, bias, "bias")
            if "beta" in self.node.attributes:
                edit.set_attribute(self.node, "beta", None)

    @property
    def _output_axis(self) -> int:
        return 0 if self.node.op_type == "Conv" or attribute(self.node, "transB", 0) else 1

    @property
    def _groups(self) -> int:
        return int(attribute(self.node, "group", 1))

    def _along(self, axis: int) -> int:
        """Axis 0 of a weight runs over all groups, and axis 1 over the channels of one group."""
        return self.shape[1] * self._groups if axis else self.shape[0]

    def _scaled_weight(self, scale: Array, axis: int) -> Array:
        role = f"the weight of {self.node.name}"
        weight = borrowed(require_tensor(self.node.inputs[1], role))
        require_cheap_copy(self.node.inputs[1], role)
        working = ir.DataType.DOUBLE if self.dtype is ir.DataType.DOUBLE else ir.DataType.FLOAT
        factors = narrowed(scale, working, "the scale")
        factors = factors.reshape((self._groups, 1, -1, 1) if axis else (self._groups, -1, 1, 1))
        grouped = weight.reshape(self._groups, self.shape[0] // self._groups, self.shape[1], -1)
        try:
            with np.errstate(all="ignore", over="raise"):
                scaled = grouped.astype(factors.dtype, copy=False) * factors
                result = scaled.astype(weight.dtype, copy=False).reshape(self.shape)
        except FloatingPointError:
            raise Decline(f"{role} would overflow {dtype_name(self.dtype)}") from None
        if self.dtype is ir.DataType.FLOAT16:
            peaks = np.abs(scaled).max(axis=(1, 3) if axis else (2, 3))
            if np.any((peaks > 0) & (peaks < TINY[self.dtype])):
                raise Decline(f"a channel of {role} would be too small for float16")
        return np.asarray(result)


def as_layer(node: ir.Node, rewriter: Rewriter) -> Layer:
    weight = rewriter.shapes[operand(node, 1)]
    shape, groups = weight.static_shape, attribute(node, "group", 1)
    if shape is None or weight.dtype is None:
        raise Decline(f"the weight of {node.name} is not a constant")
    if weight.dtype not in EPSILON:
        raise Decline(f"{node.name} works on integers, which would be rounded differently")
    if len(shape) < 2 or 0 in shape or groups < 1 or shape[0] % groups:
        raise Decline(f"the weight of {node.name} has the odd shape {format_shape(shape)}")
    if node.op_type == "Gemm" and rewriter.opset(node) < 7:
        raise Decline("before opset 7, Gemm does not broadcast its bias")
    if (
        node.op_type == "Gemm"
        and rewriter.opset(node) >= 29
        and rewriter.shapes[node.inputs[0]].rank != 2
    ):
        raise Decline(f"the input of {node.name} may not be a matrix")
    return Layer(node, shape, weight.dtype)


def require_cheap_copy(value: ir.Value | None, role: str) -> None:
    tensor = constant_tensor(value)
    assert value is not None and tensor is not None
    others = len(uses_of(value)) + value.is_graph_output() - 1
    if others * tensor.nbytes > MOST_COPIED_BYTES:
        growth = format_bytes(others * tensor.nbytes)
        raise Decline(f"{role} is shared, and private copies would add {growth} to the file")
