import itertools

import numpy as np
import onnx
import pytest

from support.exact import exact

PASS = "merge-casts"
TYPES = ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "float", "double"]
EDGES = [-(2**53) - 1, -(2**31), -129, -1, 0, 1, 127, 255, 2**24 + 1, 2**31 - 1, 2**32, 2**53 + 1]


def casts(start, *types, passes=PASS):
    codes = [onnx.TensorProto.DataType.Value(name.upper()) for name in types]
    names = ["x", *(f"t{i}" for i in range(len(types) - 1)), "y"]
    body = " ".join(f"{names[i + 1]} = Cast<to={to}>({names[i]})" for i, to in enumerate(codes))
    return exact(passes, f"{start}[12] x", body)


@pytest.mark.parametrize(
    "types",
    [("int32", "int64", "float"), ("bool", "float", "int32"), ("float16", "float", "double")],
)
def test_a_lossless_middle_cast_goes(types):
    assert casts(*types).ops == ["Cast"]


def test_a_lossless_round_trip_goes():
    assert casts("float", "double", "float").formula == "Identity(x)"


def test_truncation_before_bool_stays():
    result = casts("float", "int32", "bool", passes="default")
    assert result.unchanged
    result.assert_same_outputs(x=np.full(12, -0.2, np.float32))


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_rounding_to_half_precision_stays(half):
    assert casts("float", half, "float", passes="default").unchanged
    assert casts("float", half, "float", half, "float", passes="default").count == 2


@pytest.mark.parametrize("start", ["int8", "uint8", "int32", "uint32", "int64"])
def test_the_extremes_of_integers_survive_every_pair(start):
    for middle, end in itertools.product(TYPES, ["int8", "int64", "double"]):
        result = casts(start, middle, end)
        result.assert_same_outputs(tolerance=0, x=np.array(EDGES).astype(start))


def test_cast_like_needs_only_the_type():
    result = exact(PASS, "int32[3] x, float[2] z", "e = Exp(z)  y = CastLike(x, e)")
    assert (result.formula, result.count) == ("Cast<to=1>(x)", 1)
