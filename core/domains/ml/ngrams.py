"""TfIdfVectorizer, which counts the n-grams of a vocabulary in rows of tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import onnx_ir as ir

from ...ops import declare
from ...ops.costs import SizedNode
from ...ops.operators import Attributes
from ...runtime import kernel
from ...runtime.state import allocate, check_time, prepared
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op, ShapeError
from .common import chosen, one_of

Gram = tuple[Any, ...]


def _flops(node: SizedNode) -> int:
    """Looking tokens up and counting them is no FLOP. Weighing the counts is."""
    return prod(node.output) if node.attr("mode") != "TF" and node.attr("weights") else 0


def _pool(attributes: Attributes) -> Sequence[Any]:
    return tuple(attributes[one_of(attributes, "pool_strings", "pool_int64s")])


declare(
    "TfIdfVectorizer",
    "data",
    flops=_flops,
    summary=lambda attributes: {"n-grams": len(attributes["ngram_indexes"])},
    vocabulary=_pool,
)


@shape_rule("TfIdfVectorizer")
def _counts_shape(op: Op) -> TensorInfo:
    if len(sizes := op.sizes(0)) > 2:
        raise ShapeError("it takes a vector or a matrix")
    return op.tensor([*sizes[:-1], max(op.required("ngram_indexes")) + 1], ir.DataType.FLOAT)


def _numbers(pool: Sequence[Any], starts: Sequence[int], indexes: Sequence[int]) -> dict[Gram, int]:
    """The pool holds the 1-grams, then the 2-grams and so on, and `starts` says from where."""
    grams = []
    for length, (start, end) in enumerate(pairwise([*starts, len(pool)]), 1):
        if not 0 <= start <= end <= len(pool) or (end - start) % length:
            raise ValueError(f"its ngram_counts do not cut its pool into whole {length}-grams")
        grams += [tuple(pool[at : at + length]) for at in range(start, end, length)]
    if len(grams) > len(indexes) or min(indexes) < 0:
        raise ValueError("its ngram_indexes do not give a column to each n-gram")
    return {gram: number for number, gram in enumerate(grams)}


def _grams(tokens: list[Any], lengths: range, most_skipped: int) -> Iterator[Gram]:
    for length in lengths:
        strides = min(most_skipped + 1, len(tokens)) if length > 1 else 1
        for stride in range(1, strides + 1):
            check_time()
            yield from zip(*(tokens[i * stride :] for i in range(length)), strict=False)


@kernel("TfIdfVectorizer", since=9, copies=0)
def count_ngrams(
    x: Array,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_strings: Sequence[str] = (),
    pool_int64s: Sequence[int] = (),
    weights: Sequence[float] = (),
) -> Array:
    is_presence = chosen("mode", mode, {"TF": False, "IDF": True, "TFIDF": False})
    if x.ndim > 2 or (x.dtype == object) != bool(pool_strings):
        raise ValueError("it takes a vector or a matrix of its pool's type")
    if not 1 <= min_gram_length <= max_gram_length <= len(ngram_counts) or max_skip_count < 0:
        raise ValueError("its gram lengths or its max_skip_count do not fit its ngram_counts")
    if weights and len(weights) != len(ngram_indexes):
        raise ValueError(f"it has {len(weights):,} weights for {len(ngram_indexes):,} n-grams")
    numbers = prepared(_numbers, pool_strings or pool_int64s, ngram_counts, ngram_indexes)
    rows, lengths = np.atleast_2d(x), range(min_gram_length, max_gram_length + 1)
    counts = allocate((len(rows), prepared(max, ngram_indexes) + 1), np.float32, 0)
    for row, tokens in zip(counts, rows.tolist(), strict=True):
        grams = _grams(tokens, lengths, max_skip_count)
        for gram, times in Counter(gram for gram in grams if gram in numbers).items():
            weight = weights[numbers[gram]] if weights and mode != "TF" else 1
            column = ngram_indexes[numbers[gram]]
            row[column] = weight if is_presence else row[column] + times * weight
    return counts if x.ndim == 2 else counts[0]
