"""If and Loop

An encoder whose state is refined three times in a Loop, and then goes through one of two heads,
as an If decides. Their bodies read tensors from outside: enter one to see those edges, or cut the
graph for a backend and see each capture become an input of its group.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from . import Weights, assemble

GRAPH = """
control_flow (float[batch, 12] signal, bool as_classes) => (float[batch, 4] result) {
    [encode] encoded = Gemm(signal, encode_weight, encode_bias)
    [squash] start = Tanh(encoded)
    [alias] context = Identity(start)

    [refine] refined = Loop(steps, yes, start) <
        body = one_step (int64 step, bool go, float[batch, 16] state)
                     => (bool go_on, float[batch, 16] new_state) {
            [turn] step_columns = Transpose(step_weight)
            [mix] mixed = MatMul(state, step_columns)
            [remind] reminded = Add(mixed, context)
            [settle] new_state = Tanh(reminded)
            [keep_going] go_on = Identity(go)
        }
    >

    [skip] summed = Add(refined, start)
    [normalize] features = LayerNormalization(summed, norm_scale, norm_bias)

    [choose] result = If(as_classes) <
        then_branch = classify () => (float[batch, 4] probabilities) {
            [class_head] logits = Gemm(features, class_weight)
            [softmax] probabilities = Softmax(logits)
        },
        else_branch = regress () => (float[batch, 4] estimates) {
            [dropout] kept = Dropout(features)
            [value_head] values = Gemm(kept, value_weight)
            [positive] estimates = Softplus(values)
        }
    >
}
"""


def build() -> onnx.ModelProto:
    weights = Weights(seed=6)
    initializers: dict[str, ArrayLike] = {
        "encode_weight": weights.normal(12, 16, scale=0.3),
        "encode_bias": weights.normal(16),
        "steps": np.int64(3),
        "yes": np.True_,
        "step_weight": weights.normal(16, 16, scale=0.25),
        "norm_scale": weights.positive(16),
        "norm_bias": weights.normal(16),
        "class_weight": weights.normal(16, 4, scale=0.3),
        "value_weight": weights.normal(16, 4, scale=0.3),
    }
    return assemble(GRAPH, initializers)
