"""Matrix products."""

import math
import string

import numpy as np

from ..registry import kernel
from ..state import current_run, reserve
from ..values import Array
from .common import check_same_type


@kernel("MatMul", copies=0, widen=True)
def matmul(a: Array, b: Array) -> Array:
    check_same_type(a, b)
    left, right = a.shape, b.shape
    if not left or not right or left[-1] != right[-2:][0]:
        raise ValueError("the inner sizes differ")
    if b.ndim == 2:
        # One large product is faster than one for each item of the batch.
        rows = math.prod(left[:-1])
        current_run().reserve(rows * right[1] * a.itemsize)
        if len(left) == 2:
            return np.asarray(a @ b)
        product: Array = a.reshape(rows, right[0]) @ b
        return product.reshape((*left[:-1], right[1]))
    batch = left[:-2] if left[:-2] == right[:-2] else np.broadcast_shapes(left[:-2], right[:-2])
    reserve([*batch, *left[-2:-1], right[-1] if b.ndim > 1 else 1], a.dtype)
    return np.asarray(np.matmul(a, b))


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
    opset: int,
) -> Array:
    check_same_type(a, c)
    if b.ndim != 2 or (a.ndim != 2 and opset < 29):
        raise ValueError("it multiplies matrices, which have rank 2")
    result = matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:
        np.add(result, c if beta == 1 else c * beta, out=result, casting="unsafe")
    return result.astype(a.dtype, copy=False)


@kernel("Einsum", copies=0, widen=True)
def einsum(*operands: Array, equation: str) -> Array:
    check_same_type(*operands)
    terms, result = _explicit_labels(equation.replace(" ", ""), operands)
    sizes: dict[str, int] = {}
    for term, operand in zip(terms, operands, strict=True):
        for label, size in zip(term, operand.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
    if not sizes.keys() >= set(result):
        raise ValueError(f"the result of '{equation}' has a label that no input has")
    # NumPy's greedy path keeps every intermediate within the largest operand or the result.
    largest = max(math.prod([sizes[label] for label in result]), *[x.size for x in operands])
    reserve([largest], operands[0].dtype, copies=2)
    product = np.einsum(f"{','.join(terms)}->{result}", *operands, optimize="greedy")
    return np.asarray(product).astype(operands[0].dtype, copy=False)


def _explicit_labels(equation: str, operands: tuple[Array, ...]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, with no ellipsis."""
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"'{equation}' does not have a term for each input")
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    widest = 0
    for i, (term, operand) in enumerate(zip(terms, operands, strict=True)):
        if "..." in term:
            count = max(operand.ndim - len(term.replace("...", "")), 0)
            terms[i], widest = term.replace("...", spare[:count][::-1]), max(widest, count)
        if len(terms[i]) != operand.ndim:
            raise ValueError(f"the term '{term}' does not fit an input of rank {operand.ndim}")
    return terms, result.replace("...", spare[:widest][::-1])


@kernel("Det", widen=True)
def determinant(x: Array) -> Array:
    return np.asarray(np.linalg.det(x))
