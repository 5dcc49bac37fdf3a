"""Weights in blocks of a few bits, as onnxruntime's MatMulNBits stores them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .parameters import HALF_MAX, Array

# Shares of a block's range to try. Clipping its extremes gives the rest finer steps.
_SHRINKS = {4: (1.0, 0.95, 0.9, 0.84), 8: (1.0,)}
_SLAB = 1 << 17  # weights at a time, which then stay in the processor's cache
_LEAST_HALF_SCALE = 2.0**-17  # below this, float16 has too few digits
_DOUBT = 0.3
_LAZY_ROWS = 32
_EVEN_SHARE = 0.05  # of the mean importance, which every input keeps


class Blocks(NamedTuple):
    """For a matrix with a row for each output. A weight is (step − zero point) × scale."""

    steps: Array  # uint8 [rows, blocks, bytes]
    scales: Array  # [rows, blocks], in float16 where that can hold them
    zero_points: Array  # uint8 [rows, bytes]


def in_blocks(
    rows: Array, bits: int, block: int, inputs: Array | None, progress: Callable[[float], object]
) -> Blocks:
    """`inputs` are samples of the vectors that the rows multiply, whose products should stay."""
    count, width = rows.shape
    if inputs is not None and not inputs.any():
        inputs = None
    importance = np.ones(width) if inputs is None else np.mean(inputs**2, 0)
    importance = (importance / importance.mean() + _EVEN_SHARE).astype(np.float32)
    scales, zeros = _grids(rows, bits, block, importance, progress)
    # From here on a row for each input, so that each step of the rounding reads whole rows.
    divisors = np.ascontiguousarray(np.where(scales > 0, scales, 1).T, np.float32)
    grid = _Grid(divisors, np.ascontiguousarray(zeros.T, np.float32), block, 2**bits - 1)
    if inputs is None:
        steps = np.stack([grid.nearest(column, at) for at, column in enumerate(rows.T.copy())])
    else:
        steps = _rounded_with_feedback(rows.T, grid, inputs, progress)
    padded = np.pad(steps.T, ((0, 0), (0, -width % block))).reshape(count, -1, block)
    return Blocks(_packed(padded, bits), scales, _packed(zeros, bits))


class _Grid(NamedTuple):
    scales: Array  # [blocks, outputs]
    zero_points: Array
    block: int
    top: int

    def nearest(self, weights: Array, position: int) -> Array:
        """The steps for the weights of one input."""
        at = position // self.block
        steps = np.clip(np.rint(weights / self.scales[at]) + self.zero_points[at], 0, self.top)
        return np.asarray(steps, np.uint8)

    def value(self, steps: Array, position: int) -> Array:
        at = position // self.block
        return np.asarray((steps - self.zero_points[at]) * self.scales[at])


def _rounded_with_feedback(
    matrix: Array, grid: _Grid, inputs: Array, progress: Callable[[float], object]
) -> Array:
    """Round one input's weights at a time, and let the later ones make up for the error.

    They can, as far as the inputs move together. This is the method of GPTQ (Frantar et al., 2022).
    """
    moments = (inputs.T @ inputs).astype(np.float64)
    powers = moments.diagonal().copy()
    # A few samples overstate how inputs move together, so that is believed only in part.
    moments *= 1 - _DOUBT
    np.fill_diagonal(moments, powers + _EVEN_SHARE * np.median(powers) + 1e-6 * powers.mean())
    order = np.argsort(-powers)  # the largest first, while most is left to make up for them
    factor = np.linalg.cholesky(np.linalg.inv(moments[np.ix_(order, order)]))
    feedback = (factor / factor.diagonal()).astype(np.float32)
    pending, steps = matrix[order], np.empty(matrix.shape, np.uint8)
    for start in range(0, len(order), _LAZY_ROWS):
        progress((1 + start / len(order)) / 2)
        # A row holds its weights until it is rounded, and then its error.
        batch = slice(start, start + _LAZY_ROWS)
        pending[batch] -= feedback[batch, :start] @ pending[:start]
        for turn, position in enumerate(order[batch].tolist(), start):
            pending[turn] -= feedback[turn, start:turn] @ pending[start:turn]
            steps[position] = grid.nearest(pending[turn], position)
            pending[turn] -= grid.value(steps[position], position)
    return steps


def _grids(
    rows: Array, bits: int, block: int, importance: Array, progress: Callable[[float], object]
) -> tuple[Array, Array]:
    """For each block, the scale and zero point with the least squared error by `importance`."""

    def by_place(array: Array) -> Array:
        """With the place in the block first, NumPy reduces whole rows at a time."""
        padded = np.pad(array, ((0, 0), (0, -array.shape[1] % block)))
        return np.ascontiguousarray(padded.reshape(len(array), -1, block).transpose(2, 0, 1))

    weights, stride, parts = by_place(importance[None]), max(_SLAB // rows.shape[1], 1), []
    for start in range(0, len(rows), stride):
        progress(start / len(rows) / 2)
        parts.append(_fitted(by_place(rows[start : start + stride]), weights, bits))
    scales, zeros = map(np.concatenate, zip(*parts, strict=True))
    fits_half = np.median(scales) > _LEAST_HALF_SCALE and scales.max() < HALF_MAX
    return scales.astype(np.float16 if fits_half else np.float32), zeros.astype(np.uint8)


def _fitted(x: Array, weights: Array, bits: int) -> tuple[Array, Array]:
    top, tiny = 2**bits - 1, np.finfo(np.float32).tiny
    low, high = np.minimum(x.min(0), 0), np.maximum(x.max(0), 0)
    weighted, tried = x * weights, []
    for shrink in _SHRINKS[bits]:
        scale = np.maximum((high - low) * (shrink / top), tiny)
        zero = np.clip(np.rint(top / 2 - (high + low) / 2 / scale), 0, top)
        steps = np.clip(np.rint(x / scale), -zero, top - zero)
        # For given steps the best scale is a least-squares one. The error is then Σx² − fit.
        along = (weighted * steps).sum(0)
        scale = along / np.maximum((steps * steps * weights).sum(0), tiny)
        tried.append((scale * along, scale, zero))
    fits, scales, zeros = map(np.stack, zip(*tried, strict=True))
    best = fits.argmax(0)
    return np.choose(best, scales), np.choose(best, zeros)


def _packed(numbers: Array, bits: int) -> Array:
    """Along the last axis, with the first of two in a byte's low half."""
    if bits == 8:
        return np.ascontiguousarray(numbers)
    even = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, numbers.shape[-1] % 2)])
    packed: Array = even[..., 0::2] | (even[..., 1::2] << 4)
    return np.ascontiguousarray(packed)
