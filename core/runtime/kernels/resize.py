"""Resize and Upsample. Interpolation is separable, so each axis is resampled on its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..registry import kernel
from ..state import check_time, converted, reserve
from ..values import Array
from .common import along, check_choice, extremes, ints, on_axis


@dataclass(frozen=True)
class _Axis:
    index: int
    size: int
    resized: int
    scale: np.float32  # coordinates are float32, so that they round as in onnxruntime
    start: float = 0.0  # the region of interest
    end: float = 1.0

    def sources(self, mode: str) -> Array:
        """Where each output element lies in the input."""
        reserve([self.resized], np.int64, copies=4)
        x, last = np.arange(self.resized, dtype=np.float32), self.size - 1
        match mode:
            case "pytorch_half_pixel" | "align_corners" if self.resized == 1:
                return x
            case "half_pixel" | "pytorch_half_pixel":
                return (x + 0.5) / self.scale - 0.5
            case "half_pixel_symmetric":
                offset = self.size / 2 * (1 - self.resized / (self.scale * self.size))
                return offset + (x + 0.5) / self.scale - 0.5
            case "align_corners":
                return x * last / (self.resized - 1)
            case "asymmetric":
                return x / self.scale
            case "tf_half_pixel_for_nn":
                return (x + 0.5) / self.scale
            case "tf_crop_and_resize" if self.resized == 1:
                return x + 0.5 * (self.start + self.end) * last
            case "tf_crop_and_resize":
                return self.start * last + x * (self.end - self.start) * last / (self.resized - 1)
        raise ValueError(f"'{mode}' is not a coordinate_transformation_mode")


def _nearest(x: Array, axis: _Axis, sources: Array, mode: str) -> Array:
    check_choice("nearest_mode", mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    below = np.floor(sources)
    part = sources - below
    goes_up = {"round_prefer_floor": part > 0.5, "round_prefer_ceil": part >= 0.5, "ceil": part > 0}
    return x.take((below + goes_up.get(mode, 0)).astype(np.intp), axis.index, mode="clip")


def cubic_weight(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _interpolate(
    x: Array, axis: _Axis, sources: Array, cubic: float | None, antialias: int, exclude: int
) -> Array:
    """A weighted sum of the neighbours: linear, or else cubic with that coefficient."""
    squeeze = min(float(axis.scale), 1) if antialias else 1
    reach = math.ceil((1 if cubic is None else 2) / squeeze)
    reserve([2 * reach, len(sources)], np.float64, copies=6)
    taps = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(taps - sources) * squeeze
    weights = np.maximum(1 - distance, 0) if cubic is None else cubic_weight(distance, cubic)
    if exclude:
        weights *= (taps >= 0) & (taps < axis.size)
    totals = weights.sum(axis=0)
    weights /= np.where(totals == 0, 1, totals)
    result: Array | None = None
    for tap, weight in zip(taps.astype(np.intp), weights.astype(x.dtype), strict=True):
        check_time()
        term = x.take(tap, axis.index, mode="clip")
        term *= along(axis.index, x.ndim, weight)
        result = term if result is None else np.add(result, term, out=result)
    assert result is not None
    return result


def _target_sizes(
    have: list[int], scales: Array | None, sizes: Array | None, policy: str
) -> tuple[list[int], Array]:
    """The new size and the scale of each axis that is resized."""
    check_choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    given = [value for value in (scales, sizes) if value is not None and value.size]
    if len(given) != 1 or given[0].size != len(have):
        raise ValueError(f"it needs either {len(have)} scales or {len(have)} sizes")
    lengths = np.array(have, np.float32)
    if given[0] is scales:
        if not (scales > 0).all():
            raise ValueError("its scales must be above 0")
        return [int(length) for length in lengths * scales], scales
    ratios = np.where(lengths > 0, given[0].astype(np.float32) / lengths, 1)
    if policy == "stretch":
        return ints(given[0]), ratios
    ratios[:] = ratios.min() if policy == "not_larger" else ratios.max()
    return [int(length + 0.5) for length in lengths * ratios], ratios


@kernel("Resize", since=11, copies=0, widen=True)
def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    check_choice("mode", mode, "nearest", "linear", "cubic")
    chosen = normalize_axis_tuple(axes or range(x.ndim), x.ndim)
    have = [x.shape[axis] for axis in chosen]
    wanted, ratios = _target_sizes(have, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = roi.reshape(2, -1).T.tolist() if crops and roi is not None else None
    plan = [
        _Axis(axis, have[i], wanted[i], ratios[i], *(regions[i] if regions else ()))
        for i, axis in enumerate(chosen)
    ]
    shape = [dict(zip(chosen, wanted, strict=True)).get(i, size) for i, size in enumerate(x.shape)]
    reserve(shape, x.dtype)
    if 0 in shape:
        return np.empty(shape, x.dtype)
    result = x if mode == "nearest" or x.dtype.kind == "f" else converted(x, np.float64)
    outside = []
    # The axes that shrink go first, and then the inner ones, which are the slowest to gather.
    for axis in sorted(plan, key=lambda axis: (axis.resized > axis.size, -axis.index)):
        if (axis.resized, float(axis.scale), axis.start, axis.end) == (axis.size, 1, 0, 1):
            continue
        sources = axis.sources(coordinate_transformation_mode)
        reserve(
            [result.size // axis.size, axis.resized], result.dtype, 2 if mode == "nearest" else 3
        )
        if mode == "nearest":
            result = _nearest(result, axis, sources, nearest_mode)
        else:
            cubic = cubic_coeff_a if mode == "cubic" else None
            result = _interpolate(result, axis, sources, cubic, antialias, exclude_outside)
        if crops:
            outside.append(on_axis(axis.index, (sources < 0) | (sources > axis.size - 1)))
    for index in outside:
        result[index] = extrapolation_value
    if result.dtype != x.dtype:
        result = np.clip(np.rint(result), *extremes(x.dtype)).astype(x.dtype)
    return result


@kernel("Upsample Resize", copies=0, widen=True)
def early_resize(x: Array, scales: Array | Sequence[float], *, mode: str = "nearest") -> Array:
    """Before opset 11 the coordinates went unspecified. These are onnxruntime's."""
    factors = np.asarray(scales, np.float32)
    # `nearest` rounds up on the axes that shrink, and down on those that grow.
    for part, rounding in (np.minimum(factors, 1), "ceil"), (np.maximum(factors, 1), "floor"):
        x = resize(
            x,
            scales=part,
            mode="linear" if mode == "bilinear" else mode,
            coordinate_transformation_mode="asymmetric",
            nearest_mode=rounding,
        )
    return x
