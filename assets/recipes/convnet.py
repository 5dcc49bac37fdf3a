"""Small convolutional net

An image classifier as a training framework leaves it: BatchNormalization after each convolution, a
Dropout, some constant arithmetic, a repeated pooling and a forgotten debugging node.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from . import Weights, assemble

GRAPH = """
convnet (float[batch, 3, 32, 32] image) => (float[batch, 10] scores) {
    [conv1] c1 = Conv<pads=[1,1,1,1]>(image, conv1_weight)
    [bn1] n1 = BatchNormalization(c1, bn1_scale, bn1_bias, bn1_mean, bn1_variance)
    [relu1] r1 = Relu(n1)
    [debug_max] largest = ReduceMax(r1)
    [pool] p1 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r1)

    [conv2] c2 = Conv<pads=[1,1,1,1]>(p1, conv2_weight, conv2_bias)
    [bn2] n2 = BatchNormalization(c2, bn2_scale, bn2_bias, bn2_mean, bn2_variance)
    [relu2] r2 = Relu(n2)

    [conv3] c3 = Conv<pads=[1,1,1,1]>(r2, conv3_weight)
    [bn3] n3 = BatchNormalization(c3, bn3_scale, bn3_bias, bn3_mean, bn3_variance)
    [skip] sum = Add(n3, c3)
    [relu3] r3 = Relu(sum)

    [average] mean = GlobalAveragePool(r3)
    [average_again] same_mean = GlobalAveragePool(r3)
    [gate] opening = Sigmoid(same_mean)
    [gated] features = Mul(mean, opening)
    [flatten] flat = Flatten(features)
    [dropout] kept = Dropout(flat)
    [temper] fc_tempered = Div(fc_weight, temperature)
    [fc] logits = Gemm<transB=1>(kept, fc_tempered, fc_bias)
    [softmax] scores = Softmax(logits)
}
"""


def build() -> onnx.ModelProto:
    weights = Weights(seed=1)
    initializers: dict[str, ArrayLike] = {
        "conv2_bias": weights.normal(16),
        "fc_weight": weights.normal(10, 16, scale=1),
        "fc_bias": weights.normal(10),
        "temperature": np.float32(2),
    }
    for layer, (before, after) in enumerate([(3, 8), (8, 16), (16, 16)], start=1):
        initializers |= {
            f"conv{layer}_weight": weights.normal(
                after, before, 3, 3, scale=(4.5 * before) ** -0.5
            ),
            f"bn{layer}_scale": weights.positive(after),
            f"bn{layer}_bias": weights.normal(after),
            f"bn{layer}_mean": weights.normal(after),
            f"bn{layer}_variance": weights.positive(after),
        }
    return assemble(GRAPH, initializers)
