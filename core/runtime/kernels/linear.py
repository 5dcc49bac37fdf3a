"""Matrix products."""

import math

import numpy as np

from ..registry import kernel
from ..state import reserve
from ..values import Array
from .common import check_same_type


@kernel("MatMul", copies=0, widen=True)
def matmul(a: Array, b: Array) -> Array:
    check_same_type(a, b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError("the inner sizes differ")
    if b.ndim == 2:
        # One large product is faster than one for each item of the batch.
        rows = math.prod(a.shape[:-1])
        reserve([rows, b.shape[1]], a.dtype)
        product: Array = a.reshape(rows, len(b)) @ b
        return product.reshape(*a.shape[:-1], b.shape[1])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    reserve([*batch, *a.shape[-2:-1], b.shape[-1] if b.ndim > 1 else 1], a.dtype)
    return np.matmul(a, b)


@kernel("Gemm", copies=0, widen=True)
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    check_same_type(a, c)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("it multiplies matrices, which have rank 2")
    result = matmul(a.T if transA else a, b.T if transB else b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:
        np.add(result, c if beta == 1 else c * beta, out=result, casting="unsafe")
    return result.astype(a.dtype, copy=False)
