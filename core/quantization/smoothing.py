"""Moving an activation's outliers into the weights: x·W = (x / s)·(s·W) for any s per channel.

A few channels of a transformer are far larger than the rest, and one uint8 scale for all leaves
the rest almost no steps. The weights have a scale for each output, so they suffer less.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .channels import Channels
from .parameters import WEIGHT_STEPS, Array

_STRENGTHS = (0.25, 0.4, 0.5, 0.6, 0.75, 0.9)
_LEAST_GAIN = 1.5  # in squared error, for which the extra Mul is worth its time
_SMALLEST_SHARE = 1e-3  # a channel that calibration found silent need not always be


class Smoothing(NamedTuple):
    divisors: Array  # for each channel
    gain: float  # how many times smaller the expected squared error is


def best_smoothing(channels: Channels, matrices: Sequence[Array]) -> Smoothing | None:
    """For the matrices that multiply one activation. None where it would gain little."""
    magnitudes = np.abs(np.hstack(matrices))
    if not np.isfinite(magnitudes).all() or not magnitudes.any():
        return None
    row_squares = np.einsum("ij,ij->i", magnitudes, magnitudes)

    def error(divisors: Array) -> float:
        """Rounding adds noise of step² / 12 to each factor, which the other factor multiplies."""
        step = ((channels.high / divisors).max() - (channels.low / divisors).min()) / 255
        weight_steps = (magnitudes * divisors[:, None]).max(0) / WEIGHT_STEPS
        from_x = step**2 * (row_squares * divisors**2).sum()
        return float(from_x + (weight_steps**2).sum() * (channels.mean_squares / divisors**2).sum())

    if not (plain := error(np.ones(len(magnitudes), np.float32))):
        return None
    tried = [(error(each), each) for each in _candidates(channels, magnitudes.max(1))]
    least, divisors = min(tried, key=lambda entry: entry[0])
    return Smoothing(divisors, plain / least) if 0 < least * _LEAST_GAIN < plain else None


def _candidates(channels: Channels, weight_peaks: Array) -> Iterator[Array]:
    peaks = np.maximum(channels.high, -channels.low)
    peaks, weight_peaks = (np.maximum(p / p.max(), _SMALLEST_SHARE) for p in (peaks, weight_peaks))
    for strength in _STRENGTHS:
        divisors = peaks**strength / weight_peaks ** (1 - strength)
        yield (divisors / np.median(divisors)).astype(np.float32)
