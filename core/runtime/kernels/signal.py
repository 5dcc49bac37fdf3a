"""Fourier transforms. A complex tensor has a last axis of 2: the real and the imaginary part."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import check_choice, scalar


def _as_numbers(x: Array) -> Array:
    check_choice("the last axis", x.shape[-1], 1, 2)
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _as_pairs(z: Array, dtype: np.dtype[Any]) -> Array:
    return np.stack([z.real, z.imag], axis=-1).astype(dtype, copy=False)


@kernel("DFT", widen=True)
def dft(
    x: Array,
    length: Array | None = None,
    axis: Array | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Array:
    along = normalize_axis_index(scalar(axis, -2 if opset >= 20 else 1), x.ndim)
    count = scalar(length, 2 * (x.shape[along] - 1) if inverse and onesided else x.shape[along])
    reserve([count, *x.shape[:along], *x.shape[along + 1 : -1], 2], x.dtype, copies=3)
    z = _as_numbers(x)
    if inverse and onesided:
        return np.fft.irfft(z, count, along)[..., None].astype(x.dtype, copy=False)
    transform = np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft
    return _as_pairs(transform(z, count, along), x.dtype)


@kernel("STFT", widen=True)
def stft(
    signal: Array,
    frame_step: Array,
    window: Array | None = None,
    frame_length: Array | None = None,
    *,
    onesided: int = 1,
) -> Array:
    z = signal if signal.ndim == 2 else _as_numbers(signal)  # PyTorch exports rank 2
    length = scalar(frame_length, z.shape[1] if window is None else len(window))
    if frame_step.item() < 1:
        raise ValueError("frame_step must be above 0")
    frames = sliding_window_view(z, length, axis=1)[:, :: frame_step.item()]
    reserve([*frames.shape, 2], signal.dtype, copies=3)
    if window is not None:
        frames = frames * window
    if onesided and z.dtype.kind != "c":
        return _as_pairs(np.fft.rfft(frames), signal.dtype)
    return _as_pairs(np.fft.fft(frames)[..., : length // 2 + 1 if onesided else None], signal.dtype)
