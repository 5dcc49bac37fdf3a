"""Decoder with a cache

One step of a small language model. Each of its three layers appends the new tokens' keys and values
to a cache and returns it. Four query heads share two key heads, and positions are rotary.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike

from . import Weights, assemble

WORDS, WIDTH, HEADS, KEY_HEADS, HEAD, LAYERS = 64, 32, 4, 2, 8, 3
_CACHES = [f"{layer}_{part}" for layer in range(LAYERS) for part in ("key", "value")]


def _block(path: str, text: str) -> str:
    """Name each line's node `path/tensor`. An `@` stands for the block's own prefix."""
    lines = [line.strip() for line in text.strip().splitlines()]
    prefix = path.replace(".", "").replace("/", "_") + "_"
    named = (f'["{path}/{line.split()[0].strip("@,")}"] {line}' for line in lines)
    return "\n".join(named).replace("@", prefix) + "\n"


def _normalize(path: str, source: str) -> str:
    text = f"""
        @square = Mul({source}, {source})
        @mean = ReduceMean(@square, last_axis)
        @guarded = Add(@mean, epsilon)
        @root = Sqrt(@guarded)
        @unit = Div({source}, @root)
        @out = Mul(@unit, @weight)"""
    return _block(path, text)


def _heads(name: str, source: str) -> str:
    return f"""
        @{name}_flat = MatMul({source}, @{name}_weight)
        @{name}_split = Reshape(@{name}_flat, head_sizes)
        @{name} = Transpose<perm=[0,2,1,3]>(@{name}_split)"""


def _rotate(name: str) -> str:
    return f"""
        @{name}_a, @{name}_b = Split<axis=-1, num_outputs=2>(@{name})
        @{name}_minus_b = Neg(@{name}_b)
        @{name}_shuffled = Concat<axis=-1>(@{name}_minus_b, @{name}_a)
        @{name}_cos = Mul(@{name}, positions_cos)
        @{name}_sin = Mul(@{name}_shuffled, positions_sin)
        @{name}_turned = Add(@{name}_cos, @{name}_sin)"""


def _extend_and_repeat(cache: str, part: str, new: str) -> str:
    return f"""
        present_{cache} = Concat<axis=2>(past_{cache}, {new})
        @{part}_apart = Unsqueeze(present_{cache}, group_axis)
        @{part}_copies = Expand(@{part}_apart, group_size)
        @{part}_all = Reshape(@{part}_copies, all_heads)"""


def _layer(number: int, source: str) -> str:
    path, own = f"layers.{number}", f"layers{number}"
    projections = "".join(_heads(name, f"{own}_norm1_out") for name in "qkv")
    attention = f"""{projections} {_rotate("q")} {_rotate("k")} \
        {_extend_and_repeat(f"{number}_key", "k", "@k_turned")} \
        {_extend_and_repeat(f"{number}_value", "v", "@v")}
        @k_flipped = Transpose<perm=[0,1,3,2]>(@k_all)
        @scores = MatMul(@q_turned, @k_flipped)
        @scaled = Mul(@scores, scale)
        @masked = Add(@scaled, mask_scores)
        @shares = Softmax<axis=-1>(@masked)
        @mixed = MatMul(@shares, @v_all)
        @by_token = Transpose<perm=[0,2,1,3]>(@mixed)
        @joined = Reshape(@by_token, token_sizes)
        @projected = MatMul(@joined, @out_weight)
        @out = Add({source}, @projected)"""
    feed_forward = f"""
        @gate = MatMul({own}_norm2_out, @gate_weight)
        @share = Sigmoid(@gate)
        @active = Mul(@gate, @share)
        @down = MatMul(@active, @down_weight)
        @out = Add({own}_attention_out, @down)"""
    return (
        _normalize(f"{path}/norm1", source)
        + _block(f"{path}/attention", attention)
        + _normalize(f"{path}/norm2", f"{own}_attention_out")
        + _block(f"{path}/mlp", feed_forward)
    )


_POSITIONS = """
    @column = Unsqueeze(position_ids, around_tokens)
    @float = Cast<to=1>(@column)
    @angles = Mul(@float, frequencies)
    @doubled = Concat<axis=-1>(@angles, @angles)
    @cos = Cos(@doubled)
    @sin = Sin(@doubled)"""

# A token sees the keys up to its own that are no padding.
_MASK = """
    @cache_length = Shape<start=2, end=3>(past_0_key)
    @past = Squeeze(@cache_length)
    @input_length = Shape<start=1>(input_ids)
    @new = Squeeze(@input_length)
    @total = Add(@past, @new)
    @keys = Range(zero, @total, one)
    @own = Range(@past, @total, one)
    @queries = Unsqueeze(@own, last_axis)
    @earlier = LessOrEqual(@keys, @queries)
    @given = Gather<axis=1>(attention_mask, @keys)
    @flags = Cast<to=9>(@given)
    @real = Unsqueeze(@flags, middle_axes)
    @seen = And(@earlier, @real)
    @scores = Where(@seen, nothing, lowest)"""


def _graph() -> str:
    def caches(side: str, length: str) -> str:
        kind = f"float[batch, {KEY_HEADS}, {length}, {HEAD}]"
        return ", ".join(f"{kind} {side}_{cache}" for cache in _CACHES)

    sources = ["embedded", *(f"layers{number}_mlp_out" for number in range(LAYERS))]
    return f"""
    decoder (int64[batch, seq] input_ids, int64[batch, total] attention_mask,
             int64[batch, seq] position_ids, {caches("past", "past")})
        => (float[batch, seq, {WORDS}] logits, {caches("present", "?")}) {{
        ["words/embed"] embedded = Gather(word_table, input_ids)
        {_block("positions", _POSITIONS)} {_block("mask", _MASK)}
        {"".join(_layer(number, sources[number]) for number in range(LAYERS))}
        {_normalize("norm", sources[-1])}
        [head] logits = MatMul(norm_out, head_weight)
    }}"""


def build() -> onnx.ModelProto:
    weights = Weights(seed=7)
    sizes = {
        **{"zero": 0, "one": 1, "last_axis": [-1], "group_axis": [2]},
        **{"middle_axes": [1, 2], "around_tokens": [1, 3]},
        "head_sizes": [0, 0, -1, HEAD],
        "token_sizes": [0, 0, WIDTH],
        "group_size": [HEADS // KEY_HEADS, 1, 1],
        "all_heads": [0, HEADS, -1, HEAD],
    }
    numbers = {"epsilon": 1e-5, "scale": HEAD**-0.5, "nothing": 0, "lowest": np.finfo("f").min}
    initializers: dict[str, ArrayLike] = {
        "word_table": weights.normal(WORDS, WIDTH, scale=1),
        "head_weight": weights.normal(WIDTH, WORDS),
        "norm_weight": weights.positive(WIDTH),
        "frequencies": np.float32(1000) ** -np.linspace(0, 1, HEAD // 2, False, dtype=np.float32),
        **{name: np.array(value, np.int64) for name, value in sizes.items()},
        **{name: np.float32(value) for name, value in numbers.items()},
    }
    narrow = ("attention_k", "attention_v")
    for number in range(LAYERS):
        for name in ("norm1", "norm2"):
            initializers[f"layers{number}_{name}_weight"] = weights.positive(WIDTH)
        for name in ("attention_q", *narrow, "attention_out", "mlp_gate", "mlp_down"):
            width = KEY_HEADS * HEAD if name in narrow else WIDTH
            initializers[f"layers{number}_{name}_weight"] = weights.normal(WIDTH, width, scale=0.2)
    return assemble(_graph(), initializers, opset=18)
