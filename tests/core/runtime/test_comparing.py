import ml_dtypes
import numpy as np
import pytest

from passlens.core.runtime.comparing import compare_outputs, worst_of_each


def compare(expected, actual, tolerance=None):
    return compare_outputs({"y": expected}, {"y": actual}, tolerance)[0]


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


def test_the_error_is_a_share_of_the_largest_magnitude():
    difference = compare(floats(-8, 0), floats(-8, 2**-8))
    assert (difference.absolute, difference.relative) == (2**-8, 2**-11)
    assert difference.matches
    assert not compare(floats(-8, 0), floats(-8, 2**-6)).matches


@pytest.mark.parametrize(
    ("dtype", "matches"),
    [(np.float64, False), (np.float32, False), (np.float16, True), (ml_dtypes.bfloat16, True)],
)
def test_half_types_have_a_wider_tolerance(dtype, matches):
    assert compare(floats(1, 0, dtype=dtype), floats(1, 0.005, dtype=dtype)).matches is matches
    assert not compare(floats(1, 0, dtype=dtype), floats(1, 0.02, dtype=dtype)).matches


@pytest.mark.parametrize("value", [7, 2**62])
def test_integers_must_be_equal_whatever_the_tolerance(value):
    assert compare(np.array([value]), np.array([value])).matches
    assert "1 of 1 values" in compare(np.array([value]), np.array([value + 1]), 0.5).mismatch


def test_nan_equals_nan_and_infinity_does_not_widen_the_tolerance():
    special = (np.nan, np.inf, -np.inf)
    assert compare(floats(*special, 1), floats(*special, 1)).matches
    assert compare(floats(*special, 1), floats(*special, 2)).relative == 1


@pytest.mark.parametrize(
    ("old", "new"), [(1, np.nan), (np.nan, 1), (np.inf, -np.inf), (np.inf, 3e38), (np.nan, np.inf)]
)
def test_a_change_in_what_is_finite_differs(old, new):
    difference = compare(floats(5, old), floats(5, new))
    assert not difference.matches
    assert difference.to_json()["relative"] is None


def test_any_value_differs_from_all_zeros():
    assert not compare(floats(0, 0), floats(0, 1e-30)).matches


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (np.ones(3), np.ones((1, 3))),
        (np.ones((0, 3)), np.ones((0, 2))),
        (np.ones(3), np.ones(3, np.float32)),
        ([np.ones(1)], [np.ones(1)] * 2),
        ([np.ones(1)], np.ones((1, 1))),
        (None, np.ones(1)),
        (np.ones(1), None),
    ],
)
def test_another_shape_or_type_differs(expected, actual):
    assert "and is now" in compare(expected, actual).mismatch


@pytest.mark.parametrize(
    "wrap",
    [
        lambda n: np.array(["a", str(n)], object),
        lambda n: [np.zeros(2), np.full(3, float(n))],
        lambda n: [{"cat": float(n), "dog": 0.5}],
        lambda n: np.array([n * 1j]),
        lambda n: np.array(n == 1),
    ],
)
def test_strings_sequences_maps_and_other_types(wrap):
    assert compare(wrap(1), wrap(1)).matches
    assert not compare(wrap(1), wrap(2)).matches


def test_the_worst_of_several_runs_keeps_a_failure():
    large = compare(floats(1000), floats(1000.5))
    wrong = compare(floats(1), floats(1.25))
    (worst,) = worst_of_each([large, wrong, large])
    assert (worst.absolute, worst.relative, worst.matches) == (0.5, 0.25, False)
