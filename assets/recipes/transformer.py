"""One-block transformer

Attention and a feed-forward layer as an exporter spells them: every Reshape computes its target
from Shape, and LayerNormalization and Gelu are written out in small operators.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from . import Weights, assemble

WORDS, POSITIONS, WIDTH, HEADS = 100, 512, 32, 4


def _linear(name: str, source: str) -> str:
    return f"""
    [{name}_matmul] {name}_product = MatMul({source}, {name}_weight)
    [{name}_add] {name} = Add({name}_product, {name}_bias)"""


def _reshape(name: str, source: str, tail: str) -> str:
    """`source.view(batch, seq, *tail)`, with both sizes read from the tensor."""
    return f"""
    [{name}_shape] {name}_sizes = Shape({source})
    [{name}_batch] {name}_b = Gather({name}_sizes, zero)
    [{name}_seq] {name}_s = Gather({name}_sizes, one)
    [{name}_batch_1d] {name}_b1 = Unsqueeze({name}_b, first_axis)
    [{name}_seq_1d] {name}_s1 = Unsqueeze({name}_s, first_axis)
    [{name}_concat] {name}_target = Concat<axis=0>({name}_b1, {name}_s1, {tail})
    [{name}_reshape] {name} = Reshape({source}, {name}_target)"""


def _heads(name: str, order: str) -> str:
    return f"""{_linear(name, "embedded")} {_reshape(f"{name}_split", name, "head_sizes")}
    [{name}_transpose] {name}_heads = Transpose<perm=[{order}]>({name}_split)"""


GRAPH = f"""
transformer (int64[batch, seq] tokens) => (float[batch, seq, {WIDTH}] hidden) {{
    [words] word_vectors = Gather(word_table, tokens)
    [length] token_count = Shape<start=1>(tokens)
    [positions] position_vectors = Slice(position_table, first_axis, token_count)
    [embed] embedded = Add(word_vectors, position_vectors)
    {_heads("query", "0,2,1,3")} {_heads("key", "0,2,3,1")} {_heads("value", "0,2,1,3")}
    [scores] raw_scores = MatMul(query_heads, key_heads)
    [root] divisor = Sqrt(head_width)
    [scale] scaled_scores = Div(raw_scores, divisor)
    [softmax] attention = Softmax<axis=-1>(scaled_scores)
    [mix] mixed = MatMul(attention, value_heads)
    [mix_transpose] by_token = Transpose<perm=[0,2,1,3]>(mixed)
    {_reshape("joined", "by_token", "width")}
    [dropout] kept = Dropout(joined)
    [residual] attended = Add(kept, embedded)

    [norm_mean] mean = ReduceMean<axes=[-1]>(attended)
    [norm_centre] centred = Sub(attended, mean)
    [norm_square] squared = Pow(centred, two)
    [norm_variance] variance = ReduceMean<axes=[-1]>(squared)
    [norm_epsilon] guarded = Add(variance, epsilon)
    [norm_root] deviation = Sqrt(guarded)
    [norm_divide] standard = Div(centred, deviation)
    [norm_scale] stretched = Mul(standard, gamma)
    [norm_shift] normed = Add(stretched, beta)

    {_linear("up", "normed")}
    [gelu_divide] erf_input = Div(up, root_two)
    [gelu_erf] erf = Erf(erf_input)
    [gelu_add] twice_gate = Add(erf, unit)
    [gelu_gate] twice_active = Mul(up, twice_gate)
    [gelu_halve] active = Mul(twice_active, half)
    {_linear("down", "active")}
    [output_residual] hidden = Add(down, normed)
}}
"""


def build() -> onnx.ModelProto:
    weights = Weights(seed=2)
    sizes = {"first_axis": [0], "head_sizes": [HEADS, WIDTH // HEADS], "width": [WIDTH]}
    numbers = {"head_width": WIDTH / HEADS, "two": 2, "epsilon": 1e-5, "root_two": 2**0.5}
    initializers: dict[str, ArrayLike] = {
        "word_table": weights.normal(WORDS, WIDTH, scale=1),
        "position_table": weights.normal(POSITIONS, WIDTH),
        "gamma": weights.positive(WIDTH),
        "beta": weights.normal(WIDTH),
        **{name: np.array(v, np.int64) for name, v in {"zero": 0, "one": 1, **sizes}.items()},
        **{name: np.float32(v) for name, v in {"unit": 1, "half": 0.5, **numbers}.items()},
    }
    layers = dict.fromkeys(("query", "key", "value"), (WIDTH, WIDTH))
    layers |= {"up": (WIDTH, 2 * WIDTH), "down": (2 * WIDTH, WIDTH)}
    for name, (before, after) in layers.items():
        initializers[f"{name}_weight"] = weights.normal(before, after, scale=before**-0.5)
        initializers[f"{name}_bias"] = weights.normal(after)
    return assemble(GRAPH, initializers)
