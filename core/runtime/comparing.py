"""Measuring how far two runs' outputs are apart."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from .values import Array, describe, is_float

# As a share of the output's largest magnitude.
FULL_TOLERANCE = 1e-3
HALF_TOLERANCE = 1e-2  # for floats of 16 bits or fewer


@dataclass(frozen=True)
class Difference:
    """How one output differs. `relative` is a share of its largest finite magnitude."""

    name: str
    absolute: float = 0.0
    relative: float = 0.0
    tolerance: float = 0.0
    mismatch: str = ""  # what no tolerance excuses, such as another shape or an unequal integer

    @property
    def matches(self) -> bool:
        return not self.mismatch and self.relative <= self.tolerance

    def __str__(self) -> str:
        if self.mismatch:
            return f"'{self.name}' {self.mismatch}"
        return (
            f"'{self.name}' is off by {self.absolute:.2g}, which is {self.relative:.2g} of its "
            f"largest value (the tolerance is {self.tolerance:g})"
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "absolute": json_number(self.absolute),
            "relative": json_number(self.relative),
            "tolerance": self.tolerance,
            "matches": self.matches,
            "mismatch": self.mismatch or None,
        }


def json_number(number: float | None) -> float | None:
    """JSON has no infinity."""
    return number if number is not None and math.isfinite(number) else None


def compare_outputs(
    expected: Mapping[str, Any], actual: Mapping[str, Any], tolerance: float | None = None
) -> list[Difference]:
    """One entry for each expected output. Integers must be equal, whatever the tolerance."""
    return [
        _compare(name, value, actual[name], tolerance)
        if name in actual
        else _unlike(name, "is missing")
        for name, value in expected.items()
    ]


def worst_of_each(differences: Iterable[Difference]) -> tuple[Difference, ...]:
    """For each output, the largest errors over several runs."""
    worst: dict[str, Difference] = {}
    for new in differences:
        old = worst.get(new.name, new)
        chosen = max(old, new, key=lambda entry: (not entry.matches, entry.relative))
        worst[new.name] = replace(chosen, absolute=max(old.absolute, new.absolute))
    return tuple(worst.values())


def default_tolerance(array: Array) -> float:
    return HALF_TOLERANCE if array.dtype.itemsize <= 2 else FULL_TOLERANCE


def _unlike(name: str, mismatch: str) -> Difference:
    return Difference(name, math.inf, math.inf, mismatch=mismatch)


def _compare(name: str, expected: Any, actual: Any, tolerance: float | None) -> Difference:
    if isinstance(expected, dict) and isinstance(actual, dict):
        if expected.keys() != actual.keys():
            return _unlike(name, "has other keys")
        actual = np.array([actual[key] for key in expected])
        expected = np.array(list(expected.values()))
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        pairs = zip(expected, actual, strict=True)
        items = [_compare(name, old, new, tolerance) for old, new in pairs]
        return worst_of_each(items or [Difference(name)])[0]
    if expected is None and actual is None:
        return Difference(name)
    are_arrays = isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray)
    if not are_arrays or (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        return _unlike(name, f"was {describe(expected)} and is now {describe(actual)}")
    with np.errstate(all="ignore"):
        if is_float(expected) or expected.dtype.kind == "c":
            allowed = default_tolerance(expected) if tolerance is None else tolerance
            return _compare_floats(name, expected, actual, allowed)
        return _compare_exactly(name, expected, actual)


def _compare_floats(name: str, expected: Array, actual: Array, tolerance: float) -> Difference:
    if np.array_equal(expected, actual):
        return Difference(name, tolerance=tolerance)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    old, new = expected.astype(wide), actual.astype(wide)
    finite = np.isfinite(old) & np.isfinite(new)
    if not finite.all():
        alike = finite | (old == new) | (np.isnan(old) & np.isnan(new))
        if not alike.all():
            first = int(np.argmin(alike))
            mismatch = (
                f"differs in NaN or infinity at {np.count_nonzero(~alike):,} of {old.size:,} "
                f"values ({old.flat[first]:.3g} became {new.flat[first]:.3g})"
            )
            return replace(_unlike(name, mismatch), tolerance=tolerance)
        old, new = old[finite], new[finite]
    return Difference(name, *_errors(old, new), tolerance)


def _compare_exactly(name: str, expected: Array, actual: Array) -> Difference:
    unequal = np.count_nonzero(expected != actual)
    if not unequal:
        return Difference(name)
    mismatch = f"differs in {unequal:,} of {expected.size:,} values, which must be equal"
    if expected.dtype.kind in "OSU":
        return _unlike(name, mismatch)
    errors = _errors(expected.astype(np.float64), actual.astype(np.float64))
    return Difference(name, *errors, mismatch=mismatch)


def _errors(old: Array, new: Array) -> tuple[float, float]:
    absolute = float(np.abs(old - new).max(initial=0))
    largest = float(np.abs(old).max(initial=0))
    if not largest:  # beside all zeros, any value is wholly wrong
        return absolute, float(absolute > 0)
    return absolute, absolute / largest


def rounding_step(array: Array) -> float:
    """The gap between 1 and the next number of the array's type."""
    return float(ir.DataType.from_numpy(array.dtype).eps)
