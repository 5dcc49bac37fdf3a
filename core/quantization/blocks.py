"""Weights in blocks of a few bits, as onnxruntime's MatMulNBits stores them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .parameters import HALF_MAX, Array

# Shares of a block's range to try. Clipping its extremes gives the rest finer steps.
_SHRINKS = {4: (1.0, 0.95, 0.9, 0.84), 8: (1.0,)}
_SLAB = 1 << 17  # weights at a time, which then stay in the processor's cache
_LEAST_HALF_SCALE = 2.0**-20  # below this, float16 has too few digits
_EVEN_SHARE = 0.05  # of the mean importance, which every input keeps


class Blocks(NamedTuple):
    """For a matrix with a row for each output. A weight is (step − zero point) × scale."""

    steps: Array  # uint8 [rows, blocks, bytes]
    scales: Array  # [rows, blocks], in float16 where that can hold them
    zero_points: Array  # uint8 [rows, bytes]


def in_blocks(
    rows: Array,
    bits: int,
    block: int,
    importance: Array | None,
    progress: Callable[[float], object],
) -> Blocks:
    """Each block gets the scale with the least squared error, weighed by `importance` by column."""
    count, width = rows.shape
    padding = -width % block
    weights = np.ones(width) if importance is None or not importance.any() else importance
    weights = np.pad(weights / weights.mean() + _EVEN_SHARE, (0, padding)).astype(np.float32)
    peak = max(rows.max(), -rows.min())
    kind = np.float16 if _LEAST_HALF_SCALE * 2 ** (bits + 4) < peak < HALF_MAX else np.float32
    parts, stride = [], max(_SLAB // width, 1)
    for start in range(0, count, stride):
        progress(start / count)
        slab = np.pad(rows[start : start + stride], ((0, 0), (0, padding)))
        # With the place in the block first, NumPy reduces whole rows at a time.
        by_place = np.ascontiguousarray(slab.reshape(len(slab), -1, block).transpose(2, 0, 1))
        steps, scales, zeros = _fitted(
            by_place, weights.reshape(1, -1, block).transpose(2, 0, 1), bits, kind
        )
        parts.append((_packed(steps.transpose(1, 2, 0), bits), scales, _packed(zeros, bits)))
    return Blocks(*map(np.concatenate, zip(*parts, strict=True)))


def _fitted(x: Array, weights: Array, bits: int, kind: type) -> tuple[Array, Array, Array]:
    top = 2**bits - 1
    low, high = np.minimum(x.min(0), 0), np.maximum(x.max(0), 0)
    tiny = np.finfo(np.float32).tiny
    weighted = x * weights
    best_fit = np.full(low.shape, -1, np.float32)
    best_scale, best_zero = np.zeros_like(low), np.zeros_like(low)
    for shrink in _SHRINKS[bits]:
        scale = np.maximum((high - low) * (shrink / top), tiny)
        zero = np.clip(np.rint(top / 2 - (high + low) / 2 / scale), 0, top)
        steps = np.clip(np.rint(x / scale), -zero, top - zero)
        # For given steps the best scale is a least-squares one, which leaves Σx² − fit as error.
        along, norm = (weighted * steps).sum(0), np.maximum((steps * steps * weights).sum(0), tiny)
        refit = along / norm
        is_better = refit * along > best_fit
        best_fit = np.where(is_better, refit * along, best_fit)
        best_scale, best_zero = (
            np.where(is_better, refit, best_scale),
            np.where(is_better, zero, best_zero),
        )
    scales = best_scale.astype(kind)
    steps = np.rint(x / np.where(scales > 0, scales, 1).astype(np.float32)) + best_zero
    return np.clip(steps, 0, top).astype(np.uint8), scales, best_zero.astype(np.uint8)


def _packed(numbers: Array, bits: int) -> Array:
    """Along the last axis, with the first of two in a byte's low half."""
    if bits == 8:
        return np.ascontiguousarray(numbers)
    even = np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, numbers.shape[-1] % 2)])
    packed: Array = even[..., 0::2] | (even[..., 1::2] << 4)
    return np.ascontiguousarray(packed)
