import numpy as np
import pytest

from passlens.core.inputs import input_sets
from passlens.core.model import to_proto
from passlens.core.workspace.examples import examples
from support import signed
from support.fusing import assert_declined
from support.rewriting import rewrite

SIZES = {"second": [1], "third": [2], "thrice": [3, 1, 1], "six": [0, 6, -1, 8]}
SIZES |= {"in_turn": [3, 1, 1, 1], "tiles": [1, 3, 1, 1]}
WEIGHTS = {name: np.array(value) for name, value in SIZES.items()}
EACH = "{0}1 = Unsqueeze({0}, third) {0}2 = Expand({0}1, thrice) {0}3 = Reshape({0}2, six) "
ALL = "{0}1 = Unsqueeze({0}, second) {0}2 = Expand({0}1, in_turn) {0}3 = Reshape({0}2, six) "
TILED = "{0}3 = Tile({0}, tiles) "


def shared(key, value, heads=2):
    text = f"""g (float[b,6,s,8] q, float[b,{heads},t,8] k, float[b,{heads},t,8] v)
        => (float[?,?,?,?] y) {{ {key.format("k")} {value.format("v")}
        y = Attention(q, k3, v3) }}"""
    return rewrite("fuse-attention", text, 23, **WEIGHTS)


def test_heads_that_are_repeated_one_by_one_are_shared():
    result = shared(EACH, EACH)
    assert result.ops == ["Attention"]
    operands = {"k": signed(2, 2, 5, 8), "v": signed(2, 2, 5, 8, seed=1)}
    result.assert_same_outputs(q=signed(2, 6, 4, 8), **operands)


@pytest.mark.parametrize(("key", "value"), [(ALL, ALL), (TILED, TILED), (EACH, ALL)])
def test_heads_that_are_repeated_all_together_are_not(key, value):
    assert shared(key, value).run.log == []


def test_one_key_head_that_broadcasts():
    text = """g (float[b,3,s,8] q, float[b,1,8,t] k, float[b,1,t,8] v) => (float[?,?,?,?] y)
        { p = MatMul(q, k) w = Softmax(p) y = MatMul(w, v) }"""
    result = rewrite("fuse-attention", text, 23)
    assert result.ops == ["Transpose", "Attention"]
    result.assert_same_outputs(q=signed(2, 3, 4, 8), k=signed(2, 1, 8, 5), v=signed(2, 1, 5, 8))


def cached(attributes="", more=""):
    new, old, any_ = "float[b,2,s,8]", "float[b,2,p,8]", "float[?,?,?,?]"
    text = f"""g ({new} q, {new} x, {new} z, {old} old_k, {old} old_v)
        => ({any_} y, {any_} keys, {any_} values {more and ", int64[4] n"}) {{
        k = Neg(x) v = Neg(z)
        keys = Concat<axis=2>(old_k, k) values = Concat<axis=-2>(old_v, v) {more}
        y = Attention{attributes}(q, keys, values) }}"""
    return rewrite("fuse-attention", text, 23)


@pytest.mark.parametrize("past", [0, 3])
def test_the_cache_is_extended_by_the_attention(past):
    result = cached()
    assert result.ops == ["Neg", "Neg", "Attention"]
    new = {name: signed(2, 2, 4, 8, seed=seed) for seed, name in enumerate("qxz")}
    result.assert_same_outputs(**new, old_k=signed(2, 2, past, 8), old_v=signed(2, 2, past, 8) + 1)


def test_a_causal_attention_counts_from_the_cache_so_it_must_not_get_one():
    assert_declined(cached("<is_causal=1>"), "is_causal")


def test_a_cache_that_an_earlier_node_reads_stays():
    assert_declined(cached(more="n = Shape(keys)"), "also reads the extended cache")


def test_a_decoder_layer_is_two_rotations_and_one_attention():
    decoder = examples()["decoder"].stage.model
    result = rewrite("upgrade-opset{to=23},default", to_proto(decoder))
    counts = [result.ops.count(op) for op in ("Attention", "RotaryEmbedding", "RMSNormalization")]
    assert counts == [3, 6, 7]
    assert not {"Transpose", "Reshape", "Expand", "Softmax"} & set(result.ops)
    for case in input_sets(decoder):
        result.assert_same_outputs(**case.inputs)
