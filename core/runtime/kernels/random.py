"""Operators that draw random numbers. Each node has its own stream: see `state.generator`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ..registry import kernel, widened
from ..state import allocate, generator, reserve
from ..values import Array
from .activations import softmax
from .common import numpy_dtype, scalar


def _type_of(x: Array) -> int:
    return ir.DataType.from_numpy(x.dtype)


def _uniform(shape: Sequence[int], node_id: str, seed: float | None) -> Array:
    reserve(shape, np.float64, copies=2)
    return generator(node_id, seed).random_sample(tuple(shape))


@kernel("RandomUniform", copies=0)
def random_uniform(
    *,
    shape: Sequence[int],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
    node_id: str,
) -> Array:
    return np.asarray(_uniform(shape, node_id, seed) * (high - low) + low, numpy_dtype(dtype))


@kernel("RandomNormal", copies=0)
def random_normal(
    *,
    shape: Sequence[int],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    node_id: str,
) -> Array:
    reserve(shape, np.float64, copies=2)
    return generator(node_id, seed).normal(mean, scale, tuple(shape)).astype(numpy_dtype(dtype))


@kernel("RandomUniformLike", copies=0)
def random_uniform_like(x: Array, *, dtype: int = 0, node_id: str, **options: Any) -> Array:
    return random_uniform(shape=x.shape, dtype=dtype or _type_of(x), node_id=node_id, **options)


@kernel("RandomNormalLike", copies=0)
def random_normal_like(x: Array, *, dtype: int = 0, node_id: str, **options: Any) -> Array:
    return random_normal(shape=x.shape, dtype=dtype or _type_of(x), node_id=node_id, **options)


@kernel("Bernoulli", copies=0)
def bernoulli(p: Array, *, dtype: int = 0, seed: float | None = None, node_id: str) -> Array:
    drawn = _uniform(p.shape, node_id, seed) < widened(p)
    return np.asarray(drawn.astype(numpy_dtype(dtype) if dtype else p.dtype))


@kernel("Multinomial", copies=2, widen=True)
def multinomial(
    logits: Array, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, node_id: str
) -> Array:
    edges = softmax(logits).cumsum(axis=1)
    draws = _uniform([len(logits), sample_size], node_id, seed)
    result = np.empty(draws.shape, numpy_dtype(dtype))
    for row, edge, draw in zip(result, edges, draws, strict=True):
        row[:] = np.searchsorted(edge, draw * edge[-1], side="right")
    return result


@kernel("Dropout", copies=0)
def dropout(
    x: Array,
    ratio: Array | float | None = None,
    training_mode: Array | None = None,
    *,
    seed: int | None = None,
    node_id: str,
    opset: int,
    outputs: int,
) -> Array | tuple[Array, Array]:
    share = float(scalar(ratio, 0.5)) if scalar(training_mode, False) else 0
    if not 0 <= share < 1:
        raise ValueError(f"its ratio is {share:g}, outside [0, 1)")
    if share:
        kept = _uniform(x.shape, node_id, seed) >= share
        return (widened(x) * kept / (1 - share)).astype(x.dtype), kept
    # Before opset 10 the mask has the data's type.
    return x if outputs == 1 else (x, allocate(x.shape, bool if opset >= 10 else x.dtype, 1))
