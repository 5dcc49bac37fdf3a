"""MatMulNBits and GatherBlockQuantized, against onnxruntime."""

import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from passlens.core.runtime import Plan
from support.contrib import (
    Draw,
    assert_agrees,
    assert_not_implemented,
    assert_refused,
    each_draw,
    load,
    one_node,
    ours,
    theirs,
)


def random_bytes(draw, *shape):
    return draw.ints(0, 255, *shape, dtype=np.uint8)


def product_inputs(draw, rows, K, N, block_size=32, bits=4):
    blocks = math.ceil(K / block_size)
    weight = random_bytes(draw, N, blocks, block_size * bits // 8)
    inputs = [draw.floats(*rows, K), weight, draw.floats(N, blocks) / 2 ** (bits + 2)]
    return inputs, {"K": K, "N": N, "block_size": block_size, "bits": bits}


def product(inputs, attributes):
    return one_node("MatMulNBits", inputs, constants=range(1, 6), **attributes)


@each_draw
def test_matmul_n_bits(draw):
    rows, bits = draw.pick((), (1,), (1, 3), (2, 5), (0,)), draw.pick(2, 4, 4, 8)
    K, N, block_size = draw.pick(32, 96, 50), draw.pick(1, 7), draw.pick(16, 32, 64)
    inputs, attributes = product_inputs(draw, rows, K, N, block_size, bits)
    blocks = inputs[2].shape[1]
    zeros = [None, random_bytes(draw, N, math.ceil(blocks * bits / 8))]
    zeros += [draw.floats(N, blocks) + 8] if bits == 4 else []
    inputs += [draw.pick(*zeros), None, draw.maybe(draw.floats(N))]
    if draw.maybe(True, 0.3):
        inputs[2:4] = [x if x is None else x.ravel() for x in inputs[2:4]]
    assert_agrees(*product(inputs, attributes | draw.some(accuracy_level=1)))


@pytest.mark.parametrize("rows", [1, 9])
def test_a_large_weight_is_unpacked_a_slab_at_a_time(rows):
    proto, feeds = product(*product_inputs(Draw(0), [rows], K=1024, N=10_000))
    plan = Plan(load(proto))
    (result,), kept, peak = traced(lambda: plan.run(feeds).values())
    np.testing.assert_allclose(result, theirs(proto, feeds)[0], atol=1e-3)
    as_floats = 4 * 1024 * 10_000
    assert kept < as_floats / 50 and peak < as_floats / 2


def traced(run):
    tracemalloc.start()
    try:
        return run(), *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_accuracy_level_4_lets_onnxruntime_round_the_rows_to_int8():
    inputs, attributes = product_inputs(Draw(0), [3], K=256, N=16)
    exact, rough = (product(inputs, attributes | {"accuracy_level": level}) for level in (1, 4))
    np.testing.assert_array_equal(ours(*rough), ours(*exact))
    assert_agrees(*rough, tolerance=0.03)


def test_an_empty_weight_stands_for_zeros():
    (a, weight, scales), attributes = product_inputs(Draw(0), [3], K=32, N=4)
    assert_agrees(*product([a, weight[:0], scales, None, None, Draw(0).floats(4)], attributes))


@pytest.mark.parametrize(
    ("index", "name"), [(1, "packed weight"), (2, "scales"), (3, "zero_points")]
)
def test_an_operand_of_the_wrong_size(index, name):
    inputs, attributes = product_inputs(Draw(0), [3], K=64, N=4)
    inputs.append(random_bytes(Draw(0), 4, 1))
    inputs[index] = inputs[index][1:]
    assert_refused(*product(inputs, attributes), f"its {name} must have")


def test_other_faults_of_a_product():
    inputs, attributes = product_inputs(Draw(0), [3], K=64, N=4)
    assert_refused(*product(inputs, attributes | {"K": 60}), "inner sizes")
    assert_refused(*product(inputs, attributes | {"bits": 3}), "3 bits|bits is 3")
    assert_refused(*product(inputs, attributes | {"block_size": 0}), "block")
    prepacked = attributes | {"weight_prepacked": 1}
    assert_not_implemented(*product(inputs, prepacked), "weight_prepacked")
    assert_not_implemented(*product([*inputs, None, np.zeros(64, np.int32)], attributes), "g_idx")


def lookup(inputs, **attributes):
    return one_node("GatherBlockQuantized", inputs, constants=[0, 2, 3], **attributes)


def indices_into(draw, count):
    """Some are negative, and some out of range."""
    shape, dtype = draw.pick((), (4,), (2, 3)), draw.pick(np.int32, np.int64)
    return draw.ints(-count - 1, count + 1, *shape, dtype=dtype)


@each_draw
def test_gathering_from_bytes(draw):
    bits, leading, width = draw.pick(2, 4, 8), draw.pick((5,), (5, 2)), draw.pick(32, 48, 40)
    blocks = math.ceil(width / 16)
    inputs = [random_bytes(draw, *leading, width * bits // 8), indices_into(draw, 5)]
    inputs += [draw.floats(*leading, blocks)]
    inputs += [draw.maybe(random_bytes(draw, *leading, math.ceil(blocks * bits / 8)))]
    axis = draw.pick(-1, len(leading))
    assert_agrees(*lookup(inputs, bits=bits, block_size=16, quantize_axis=axis))


@each_draw
def test_gathering_from_narrow_types(draw):
    shape = draw.pick((5, 33), (35, 9, 31))  # the second is large enough to stay packed
    axis, blocked = (int(draw.ints(-1, len(shape) - 1)) for _ in range(2))
    grid = list(shape)
    grid[blocked] = math.ceil(shape[blocked] / 16)
    dtype = draw.pick(
        ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e5m2
    )
    zeros, block_size = draw.maybe(draw.ints(0, 15, *grid, dtype=dtype)), 16
    if "float" in dtype.__name__:
        zeros, (block_size, grid) = None, draw.pick((16, grid), (0, [1] * len(shape)))
    data = draw.ints(-8, 7, *shape, dtype=np.float32).astype(np.int8).astype(dtype)
    inputs = [data, indices_into(draw, shape[axis]), draw.floats(*grid), zeros]
    assert_agrees(*lookup(inputs, block_size=block_size, gather_axis=axis, quantize_axis=blocked))


def test_a_table_of_4_bit_numbers_stays_packed():
    draw = Draw(0)
    table = draw.ints(-8, 7, 4000, 256, dtype=ml_dtypes.int4)
    proto, feeds = lookup([table, np.int64([7, 3]), draw.floats(4000, 2)])
    plan, seen = Plan(load(proto)), []
    assert traced(lambda: plan.run(feeds))[2] < table.size / 10
    plan.run(feeds, hook=seen.append)
    np.testing.assert_array_equal(seen[0].inputs[0], table)


def test_a_table_with_too_few_scales():
    inputs = [random_bytes(Draw(0), 5, 32), np.int64([1]), Draw(0).floats(5, 2)]
    assert_refused(*lookup(inputs, block_size=16), "scales")
