"""Choosing scales and zero points, and turning weights into integers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HALF_MAX = 65504.0
# From here on a float32 rounds to an infinite float16, and up to here to 0.
HALF_OVERFLOW, HALF_UNDERFLOW = 65520.0, 2.0**-25
# Some processors take anything smaller for 0.
SMALLEST_SCALE = float(np.finfo(np.float32).tiny)
# Half of int32's range, which leaves the other half to the products that are added to a bias.
BIAS_STEPS = 2**30
# With the reduced range, two products of a weight and a uint8 add up within 16 bits.
WEIGHT_STEPS, REDUCED_WEIGHT_STEPS = 127, 64


class Grid(NamedTuple):
    """The values (q - zero_point) * scale. With an axis, each index along it has its own pair."""

    scale: Array
    zero_point: Array  # its type is that of the integers
    axis: int | None = None

    def quantize(self, values: Array) -> Array:
        shape = [-1 if axis == self.axis else 1 for axis in range(values.ndim)]
        limits = np.iinfo(self.zero_point.dtype)
        exact = np.float64 if limits.bits > 16 else np.float32
        steps = np.rint(values / self.scale.astype(exact).reshape(shape))
        steps = np.clip(steps + self.zero_point.reshape(shape), limits.min, limits.max)
        return np.asarray(steps).astype(self.zero_point.dtype)

    def span(self) -> tuple[float, float]:
        """The lowest and highest value that any channel can hold."""
        limits, shift = np.iinfo(self.zero_point.dtype), self.zero_point.astype(np.float64)
        low, high = ((end - shift) * self.scale for end in (limits.min, limits.max))
        return float(np.min(low)), float(np.max(high))


def activation_grid(low: float, high: float) -> Grid:
    """uint8 over a range that is widened to hold 0, so that padding and Relu's 0 are exact."""
    low, high = min(low, 0.0), max(high, 0.0)
    scale = max((high - low) / 255, SMALLEST_SCALE) if high > low else 1.0
    zero_point = min(round(-low / scale), 255)
    return Grid(np.array(scale, np.float32), np.array(zero_point, np.uint8))


def weight_grid(
    weight: Array, axis: int | None, steps: int, least_scale: Array | float = 0.0
) -> Grid:
    """Symmetric int8, from -steps to steps, with a scale for each index along `axis`."""
    others = tuple(other for other in range(weight.ndim) if other != axis)
    largest = np.maximum(weight.max(others, initial=0), -weight.min(others, initial=0))
    # A channel of zeros fits any scale. That of the largest channel keeps its bias precise.
    largest = np.where(largest > 0, largest, np.max(largest, initial=0) or 1.0)
    scale = np.maximum(np.maximum(largest / steps, least_scale), SMALLEST_SCALE)
    return Grid(np.asarray(scale, np.float32), np.zeros(np.shape(scale), np.int8), axis)


def matrix_grid(matrix: Array) -> Grid:
    """For the second factor of a product, with a scale for each column."""
    return weight_grid(matrix, 1, WEIGHT_STEPS, pair_safe_scale(matrix))


def pair_safe_scale(matrix: Array) -> Array:
    """The least scale of each column at which no x86 processor overflows.

    Without VNNI, onnxruntime adds the products of two neighbouring rows with uint8 inputs in 16
    bits. That holds while the two weights add up to at most 128, and costs under half a bit.
    """
    even = len(matrix) // 2 * 2
    sums = np.abs(matrix[:even:2] + matrix[1:even:2])
    return np.asarray(sums.max(0, initial=0) / WEIGHT_STEPS)


def to_half(values: Array, clamp: bool) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.clip(values, -HALF_MAX, HALF_MAX) if clamp else values, np.float16)


def largest_finite(values: Array) -> float:
    """The largest magnitude, infinities and NaN apart."""
    largest = max(values.max(initial=0), -values.min(initial=0))
    if not np.isfinite(largest):
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return float(largest)
