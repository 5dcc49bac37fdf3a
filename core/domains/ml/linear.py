"""Linear models, and the distances that nearest neighbours and kernel methods start from."""

from collections.abc import Sequence
from math import prod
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
from .common import MICROSOFT, ML
from .scores import both_classes, transformed


def _flops(node: SizedNode) -> int:
    return common.flops_for_each_row(node, "coefficients")


def _distance_flops(node: SizedNode) -> int:
    return 3 * prod(node.output) * node.input(0)[-1]


def _classifier_summary(attributes: Attributes) -> dict[str, int]:
    features = len(attributes["coefficients"]) // _score_count(attributes)
    return {"features": features, "classes": len(common.class_labels(attributes))}


def _regressor_summary(attributes: Attributes) -> dict[str, int]:
    targets = attributes.get("targets", 1)
    features = common.row_length(attributes["coefficients"], targets, "coefficients")
    return {"features": features, "targets": targets}


declare(
    "LinearClassifier",
    "layer",
    *(Trait.SUMS, Trait.JUMPS),
    domain=ML,
    flops=_flops,
    summary=_classifier_summary,
)
declare("LinearRegressor", "layer", Trait.SUMS, domain=ML, flops=_flops, summary=_regressor_summary)
declare("CDist", "math", Trait.SUMS, domain=MICROSOFT, flops=_distance_flops)


def _score_count(attributes: Attributes) -> int:
    """The rows of coefficients. A binary classifier may have just one."""
    return len(attributes.get("intercepts", ())) or len(common.class_labels(attributes))


@shape_rule("LinearClassifier", domain=ML)
def _classifier_shapes(op: Op) -> list[TensorInfo]:
    attributes = common.attributes_of(op)
    count = _score_count(attributes)
    features = common.row_length(op.required("coefficients"), count, "coefficients")
    return common.labels_and_scores(op, common.count_rows(op, features), max(count, 2))


@shape_rule("LinearRegressor", domain=ML)
def _regressor_shape(op: Op) -> TensorInfo:
    targets = op.attr("targets", 1)
    features = common.row_length(op.required("coefficients"), targets, "coefficients")
    return op.tensor([common.count_rows(op, features), targets], ir.DataType.FLOAT)


@shape_rule("CDist", domain=MICROSOFT)
def _distances_shape(op: Op) -> TensorInfo:
    (rows, features), (columns, others) = op.sizes(0, 2), op.sizes(1, 2)
    op.equal(features, others, "numbers of features")
    return op.tensor([rows, columns])


def _scores(x: Array, weights: Array, intercepts: Sequence[float]) -> Array:
    if len(intercepts) not in (0, len(weights)):
        raise ValueError(f"it has {len(intercepts)} intercepts for {len(weights)} targets")
    rows = common.as_rows(x, weights.shape[1])
    reserve((len(rows), len(weights)), np.float32, copies=4)
    scores: Array = rows @ weights.T
    return scores + np.array(intercepts, np.float32) if intercepts else scores


def _classifier_tables(**attributes: Any) -> tuple[Array, Array]:
    common.refuse_unknown("LinearClassifier", attributes)
    coefficients, labels = (
        common.required(attributes, "coefficients"),
        common.class_labels(attributes),
    )
    count = _score_count(attributes)
    if len(labels) != max(count, 2):
        raise ValueError(f"it has {count} intercepts for {len(labels)} classes")
    return common.matrix(coefficients, count, "coefficients"), labels


@kernel("LinearClassifier", domain=ML)
def linear_classifier(
    x: Array, *, post_transform: str = "NONE", **attributes: Any
) -> tuple[Array, Array]:
    """`multi_class` says how it was trained, and changes nothing here."""
    weights, labels = prepared(_classifier_tables, **attributes)
    scores = _scores(x, weights, attributes.get("intercepts", ()))
    if len(weights) > 1:
        return labels[scores.argmax(1)], transformed(scores, post_transform)
    sides = (scores[:, 0] > 0).astype(np.int64)
    return labels[sides], both_classes(scores, post_transform, is_probability=True)


@kernel("LinearRegressor", domain=ML)
def linear_regressor(
    x: Array,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> Array:
    weights = prepared(common.matrix, coefficients, targets, "coefficients")
    return transformed(_scores(x, weights, intercepts), post_transform)


def squared_distances(a: Array, b: Array) -> Array:
    """From each row of `a` to each of `b`. Expanding the square would lose the short ones."""
    distances = allocate((len(a), len(b)), a.dtype)
    step = max(2**18 // max(b.size, 1), 1)
    for start in range(0, len(a), step):
        check_time()
        gaps = a[start : start + step, None] - b
        distances[start : start + step] = np.einsum("ijk,ijk->ij", gaps, gaps)
    return distances


@kernel("CDist", domain=MICROSOFT)
def distances_between(a: Array, b: Array, *, metric: str = "sqeuclidean") -> Array:
    takes_root = common.chosen("metric", metric, {"sqeuclidean": False, "euclidean": True})
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError("it takes two matrices with as many features")
    squares = squared_distances(a, b)
    return np.asarray(np.sqrt(squares, out=squares)) if takes_root else squares
