"""Repeated fake quantization

A net as quantization-aware training leaves it: each layer rounds both its input and its result, so
most edges are rounded twice. Switch on remove-trivial-fake-quant, and see why one repeat must stay.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from . import Weights, assemble


def _pair(name: str, source: str, grid: str) -> str:
    parameters = f"{grid}_scale, {grid}_zero_point"
    return f"""
    [{name}_quantize] {name}_steps = QuantizeLinear({source}, {parameters})
    [{name}_dequantize] {name} = DequantizeLinear({name}_steps, {parameters})"""


GRAPH = f"""
fake_quant (float[batch, 3, 16, 16] image) => (float[batch, 4, 12, 12] features) {{
    {_pair("stub", "image", "image")}
    {_pair("conv1_in", "stub", "image_again")}
    [conv1] c1 = Conv(conv1_in, conv1_weight, conv1_bias)
    [relu1] r1 = Relu(c1)
    {_pair("conv1_out", "r1", "hidden")}
    {_pair("conv2_in", "conv1_out", "hidden_again")}
    [conv2] c2 = Conv(conv2_in, conv2_weight, conv2_bias)
    {_pair("conv2_out", "c2", "fine")}
    {_pair("features", "conv2_out", "coarse")}
}}
"""


def build() -> onnx.ModelProto:
    weights = Weights(seed=7)
    initializers: dict[str, ArrayLike] = {
        "conv1_weight": weights.normal(8, 3, 3, 3, scale=0.2),
        "conv1_bias": weights.normal(8),
        "conv2_weight": weights.normal(4, 8, 3, 3),
        "conv2_bias": weights.normal(4),
    }
    grids = {"image": (0.03, 128), "hidden": (0.02, 0), "fine": (0.02, 128), "coarse": (0.05, 128)}
    grids |= {f"{name}_again": grids[name] for name in ("image", "hidden")}
    for name, (scale, zero_point) in grids.items():
        initializers[f"{name}_scale"] = np.float32(scale)
        initializers[f"{name}_zero_point"] = np.uint8(zero_point)
    return assemble(GRAPH, initializers)
