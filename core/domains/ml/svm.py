"""Support vector machines. One without support vectors is a linear model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import onnx_ir as ir

from ...ops import Trait, declare
from ...ops.costs import SizedNode
from ...ops.operators import Attributes
from ...runtime import kernel
from ...runtime.state import allocate, check_time, prepared, reserve
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op
from . import common
from .common import ML
from .linear import squared_distances
from .scores import TRANSFORMS, both_classes, logistic, transformed

_MOST_ROUNDS = 100
_LEAST_PROBABILITY = 1e-7


def _flops(node: SizedNode) -> int:
    return common.flops_for_each_row(node, "support_vectors", "coefficients")


def _summary(attributes: Attributes) -> dict[str, int]:
    return {"features": _feature_count(attributes), "support vectors": _vector_count(attributes)}


declare(
    "SVMClassifier SVMRegressor",
    "layer",
    *(Trait.SUMS, Trait.JUMPS),  # a regressor jumps when it is for one class
    domain=ML,
    flops=_flops,
    summary=_summary,
)


def _vector_count(attributes: Attributes) -> int:
    return int(sum(attributes.get("vectors_per_class", ())) + attributes.get("n_supports", 0))


def _vectors(attributes: Attributes) -> tuple[Any, int, str]:
    """What each sample is compared with: the numbers, how many rows they make, and their name."""
    if count := _vector_count(attributes):
        return common.required(attributes, "support_vectors"), count, "support_vectors"
    is_classifier = any(name.startswith("classlabels") for name in attributes)
    rows = len(common.class_labels(attributes)) if is_classifier else 1
    return common.required(attributes, "coefficients"), rows, "coefficients"


def _feature_count(attributes: Attributes) -> int:
    return common.row_length(*_vectors(attributes))


@shape_rule("SVMClassifier", domain=ML)
def _classifier_shapes(op: Op) -> list[TensorInfo]:
    attributes = common.attributes_of(op)
    classes = len(common.class_labels(attributes))
    scores_pairs = _vector_count(attributes) and not op.attr("prob_a")
    columns = max(classes * (classes - 1) // 2, 2) if scores_pairs else classes
    return common.labels_and_scores(op, common.count_rows(op, _feature_count(attributes)), columns)


@shape_rule("SVMRegressor", domain=ML)
def _regressor_shape(op: Op) -> TensorInfo:
    rows = common.count_rows(op, _feature_count(common.attributes_of(op)))
    return op.tensor([rows, 1], ir.DataType.FLOAT)


@dataclass(frozen=True)
class _Machine:
    vectors: Array
    is_linear: bool  # then `vectors` are the coefficients, and the similarities are the scores
    similarity: Callable[[Array, Array], Array]
    coefficients: Array
    rho: Array

    def similarities(self, x: Array) -> Array:
        rows = common.as_rows(x, self.vectors.shape[1])
        reserve((len(rows), len(self.vectors)), np.float32, copies=3)
        return self.similarity(rows, self.vectors)


def _machine(op_type: str, **attributes: Any) -> _Machine:
    common.refuse_unknown(op_type, attributes)
    gamma, offset, degree = attributes.get("kernel_params") or (0.0, 0.0, 0.0)
    kernels: dict[str, Callable[[Array, Array], Array]] = {
        "LINEAR": lambda x, vectors: x @ vectors.T,
        "POLY": lambda x, vectors: (gamma * (x @ vectors.T) + offset) ** degree,
        "RBF": lambda x, vectors: np.exp(-gamma * squared_distances(x, vectors)),
        "SIGMOID": lambda x, vectors: np.tanh(gamma * (x @ vectors.T) + offset),
    }
    similarity = common.chosen("kernel_type", attributes.get("kernel_type", "LINEAR"), kernels)
    is_linear = not _vector_count(attributes)
    return _Machine(
        common.matrix(*_vectors(attributes)),
        is_linear,
        kernels["LINEAR"] if is_linear else similarity,
        np.array(common.required(attributes, "coefficients"), np.float32),
        np.array(common.required(attributes, "rho"), np.float32),
    )


@kernel("SVMRegressor", domain=ML)
def svm_regressor(x: Array, *, one_class: int = 0, **attributes: Any) -> Array:
    """onnxruntime applies no `post_transform` here."""
    common.chosen("post_transform", attributes.get("post_transform", "NONE"), TRANSFORMS)
    machine = prepared(_machine, "SVMRegressor", **attributes)
    scores = machine.similarities(x)
    if not machine.is_linear:
        if len(machine.coefficients) != len(machine.vectors):
            raise ValueError("it needs one coefficient for each support vector")
        scores = scores @ machine.coefficients[:, None]
    scores += machine.rho[0]
    return np.where(scores > 0, np.float32(1), np.float32(-1)) if one_class else scores


@kernel("SVMClassifier", domain=ML)
def svm_classifier(
    x: Array, *, post_transform: str = "NONE", **attributes: Any
) -> tuple[Array, Array]:
    machine = prepared(_machine, "SVMClassifier", **attributes)
    labels, similarities = common.class_labels(attributes), machine.similarities(x)
    if machine.is_linear:
        scores = similarities + machine.rho[0]
        return labels[_linear_winners(machine, scores)], transformed(scores, post_transform)
    if len(counts := attributes["vectors_per_class"]) != len(labels) or len(labels) < 2:
        raise ValueError("it needs two classes or more, and vectors_per_class for each")
    decisions, votes = _decisions(machine, similarities, counts)
    winners = labels[votes.argmax(1)]
    if attributes.get("prob_a"):
        slopes, offsets = (
            np.array(attributes.get(n, ()), np.float32) for n in ("prob_a", "prob_b")
        )
        if not len(slopes) == len(offsets) == decisions.shape[1]:
            raise ValueError("it needs a prob_a and a prob_b for each pair of classes")
        wins = logistic(-(decisions * slopes + offsets))
        return winners, transformed(_coupled(wins, len(labels)), post_transform)
    if len(labels) == 2:
        return winners, both_classes(decisions, post_transform, post_transform != "NONE")
    return winners, transformed(decisions, post_transform)


def _linear_winners(machine: _Machine, scores: Array) -> Array:
    """Of two classes, onnxruntime takes the second whenever either score is high enough."""
    winners: Array = scores.argmax(1)
    if scores.shape[1] == 2:
        best = scores.max(1)
        winners[best >= 0.5 if (machine.coefficients >= 0).all() else best > 0] = 1
    return winners


def _decisions(machine: _Machine, similarities: Array, counts: list[int]) -> tuple[Array, Array]:
    """A column for each pair of classes, positive where the first wins, and each class's wins."""
    classes, ends = len(counts), np.cumsum(counts)
    pairs = classes * (classes - 1) // 2
    if machine.coefficients.size != (classes - 1) * ends[-1] or len(machine.rho) < pairs:
        raise ValueError("its coefficients or rho do not fit its classes and support vectors")
    # A vector has a coefficient against each class but its own.
    coefficients = machine.coefficients.reshape(classes - 1, -1)
    own = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
    decisions = allocate((len(similarities), pairs), np.float32)
    votes = allocate((len(similarities), classes), np.int64, 0)
    for pair, (first, second) in enumerate(combinations(range(classes), 2)):
        check_time()
        decisions[:, pair] = (
            similarities[:, own[first]] @ coefficients[second - 1, own[first]]
            + similarities[:, own[second]] @ coefficients[first, own[second]]
            + machine.rho[pair]
        )
        votes[np.arange(len(votes)), np.where(decisions[:, pair] > 0, first, second)] += 1
    return decisions, votes


def _coupled(wins: Array, classes: int) -> Array:
    """Each class's probability, from the chance that the first of each pair beats the second.

    This is libsvm's search for the p that minimises pᵀQp and sums to 1. It stops well short of the
    minimum, so the result depends on taking the same steps, and on stopping each row by itself.
    """
    reserve((len(wins), classes, classes), np.float32, copies=3)
    (first, second), diagonal = np.triu_indices(classes, 1), np.arange(classes)
    beats = np.zeros((len(wins), classes, classes), np.float32)
    beats[:, first, second] = np.clip(wins, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    beats[:, second, first] = 1 - beats[:, first, second]
    q = -beats * beats.swapaxes(1, 2)
    q[:, diagonal, diagonal] = (beats**2).sum(1)
    p = np.full((len(wins), classes), 1 / classes, np.float32)

    def slopes() -> Array:
        qp = np.einsum("nij,nj->ni", q, p)
        return np.asarray(qp - (p * qp).sum(1, keepdims=True))

    for _ in range(_MOST_ROUNDS):
        unsettled = np.abs(slopes()).max(1) >= 0.005 / classes
        if not unsettled.any():
            break
        for each in range(classes):
            check_time()
            step = np.where(unsettled, -slopes()[:, each] / q[:, each, each], 0)
            p[:, each] += step
            p /= 1 + step[:, None]
    return p
