"""One layer overflows fp16

A small net in which one hidden channel is about 400, as happens in large language models. That fits
in float16, but its square in the RMS normalization does not. Find it in the Precision view.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from . import Weights, assemble

GRAPH = """
overflow (float[batch, 16] features) => (float[batch, 4] scores) {
    [dense1] h1 = Gemm(features, dense1_weight, dense1_bias)
    [relu] r1 = Relu(h1)
    [dense2] hidden = Gemm(r1, dense2_weight, dense2_bias)
    [square] squares = Mul(hidden, hidden)
    [mean] mean_square = ReduceMean<axes=[1]>(squares)
    [root] size = Sqrt(mean_square)
    [normalize] normalized = Div(hidden, size)
    [head] scores = Gemm(normalized, head_weight, head_bias)
}
"""


def build() -> onnx.ModelProto:
    weights = Weights(seed=8)
    outlier = np.float32(400) * (np.arange(32) == 5)
    initializers: dict[str, ArrayLike] = {
        "dense1_weight": weights.normal(16, 32, scale=0.35),
        "dense1_bias": weights.normal(32),
        "dense2_weight": weights.normal(32, 32, scale=3),
        "dense2_bias": weights.normal(32) + outlier,
        "head_weight": weights.normal(32, 4, scale=0.3),
        "head_bias": weights.normal(4),
    }
    return assemble(GRAPH, initializers)
