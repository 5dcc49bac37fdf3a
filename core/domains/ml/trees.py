"""The three operators that run an ensemble of decision trees."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ...ops import Trait, declare
from ...ops.costs import SizedNode
from ...ops.operators import Attributes
from ...runtime import kernel
from ...runtime.state import prepared
from ...runtime.values import Array
from ...shapes import Expr, TensorInfo, shape_rule
from ...shapes.inference.op import Op
from . import common
from .common import ML
from .forest import Forest
from .scores import TRANSFORMS, both_classes, transformed
from .tree_attributes import floats, forest_by_id, forest_by_position, read_trees

# In the order in which TreeEnsemble numbers them.
_AGGREGATES = {"AVERAGE": np.add, "SUM": np.add, "MIN": np.minimum, "MAX": np.maximum}
_STRUCTURE = (
    "nodes_treeids nodes_nodeids nodes_modes nodes_truenodeids nodes_falsenodeids "
    "tree_roots nodes_featureids leaf_targetids nodes_trueleafs nodes_falseleafs"
)


def _flops(node: SizedNode) -> int:
    """For each row and tree: a comparison at each level of its deepest path, and an addition."""
    given = {name: node.attr(name) for name in _STRUCTURE.split() if node.attr(name) is not None}
    return node.output[0] * int((read_trees(given).depths() + 1).sum())


def _summary(attributes: Attributes) -> dict[str, int]:
    trees = read_trees(attributes)
    depth = int(trees.depths().max(initial=0))
    return {"trees": len(trees.roots), "nodes": len(trees.is_leaf), "depth": depth}


declare(
    "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
    "layer",
    Trait.JUMPS,
    domain=ML,
    flops=_flops,
    summary=_summary,
)


def _count_rows(op: Op) -> Expr:
    rows, tested = common.count_rows(op), op.required("nodes_featureids")
    if isinstance(modes := op.attr("nodes_modes"), tuple):
        tested = [feature for feature, mode in zip(tested, modes, strict=False) if mode != "LEAF"]
    if sizes := op[0].sizes:
        least = max(tested, default=-1) + 1
        op.need(sizes[-1], least, f"its trees read {least} features")
    return rows


@shape_rule("TreeEnsembleClassifier", domain=ML)
def _classifier_shapes(op: Op) -> list[TensorInfo]:
    """Each class has a column, even where the leaves score only one of two."""
    classes = len(common.class_labels(common.attributes_of(op)))
    return common.labels_and_scores(op, _count_rows(op), classes)


@shape_rule("TreeEnsembleRegressor TreeEnsemble", domain=ML)
def _regressor_shape(op: Op) -> TensorInfo:
    dtype = None if op.type == "TreeEnsemble" else ir.DataType.FLOAT
    return op.tensor([_count_rows(op), op.required("n_targets")], dtype)


def _precision(x: Array, attributes: Attributes) -> type[np.floating[Any]]:
    arrays = (x, *(value for value in attributes.values() if isinstance(value, np.ndarray)))
    return np.float64 if any(array.dtype == np.float64 for array in arrays) else np.float32


def _aggregated(forest: Forest, rows: Array, aggregate: str) -> Array:
    scores, _ = forest.scores(rows, common.chosen("aggregate_function", aggregate, _AGGREGATES))
    return scores / len(forest.trees.roots) if aggregate == "AVERAGE" else scores


@kernel("TreeEnsemble", domain=ML, since=5)
def tree_ensemble(
    x: Array, *, aggregate_function: int = 1, post_transform: int = 0, **attributes: Any
) -> Array:
    common.refuse_unknown("TreeEnsemble", attributes)
    dtype = _precision(x, attributes)
    forest = prepared(forest_by_position, dtype, **attributes)
    aggregate = common.chosen(
        "aggregate_function", aggregate_function, dict(enumerate(_AGGREGATES))
    )
    transform = common.chosen("post_transform", post_transform, dict(enumerate(TRANSFORMS)))
    scores = _aggregated(forest, common.as_rows(x, dtype=dtype), aggregate)
    return transformed(scores, transform).astype(x.dtype)


@kernel("TreeEnsembleRegressor", domain=ML)
def tree_regressor(
    x: Array,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **attributes: Any,
) -> Array:
    common.refuse_unknown("TreeEnsembleRegressor", attributes)
    dtype = _precision(x, attributes)
    forest = prepared(forest_by_id, "target", n_targets, dtype, **attributes)
    scores = _aggregated(forest, common.as_rows(x, dtype=dtype), aggregate_function)
    if (base := floats(attributes, "base_values", dtype)).size:
        if base.size != n_targets:
            raise ValueError(f"it has {base.size} base_values for {n_targets} targets")
        scores += base
    return transformed(scores, post_transform).astype(np.float32)


def _classifier_tables(dtype: type, **attributes: Any) -> tuple[Forest, Array]:
    common.refuse_unknown("TreeEnsembleClassifier", attributes)
    labels = common.class_labels(attributes)
    return forest_by_id("class", len(labels), dtype, **attributes), labels


@kernel("TreeEnsembleClassifier", domain=ML)
def tree_classifier(
    x: Array, *, post_transform: str = "NONE", **attributes: Any
) -> tuple[Array, Array]:
    dtype = _precision(x, attributes)
    forest, labels = prepared(_classifier_tables, dtype, **attributes)
    scores, has_vote = forest.scores(common.as_rows(x, dtype=dtype))
    base = floats(attributes, "base_values", dtype)
    if base.size > len(labels):
        raise ValueError(f"it has {base.size} base_values for {len(labels)} classes")
    if len(labels) == 2:
        winners, scores = _of_two(forest, labels, scores, has_vote, base, post_transform)
        return winners, scores.astype(np.float32)
    scores[:, : base.size] += base
    has_vote[:, : base.size] = True
    winners = labels[np.where(has_vote, scores, -np.inf).argmax(1)]
    return winners, transformed(scores, post_transform).astype(np.float32)


def _of_two(
    forest: Forest, labels: Array, scores: Array, has_vote: Array, base: Array, transform: str
) -> tuple[Array, Array]:
    """The labels and scores of two classes. The specification says nothing, so it is onnxruntime's.

    Exporters give all the votes to class 0, and mean them for the second class: as its probability
    if no weight is negative, and otherwise as its margin.
    """
    votes, has_second = forest.votes, has_vote[:, 1:]
    is_one_sided = bool((votes.targets == votes.targets[:1]).all())
    is_probability = is_one_sided and bool((votes.weights >= 0).all())
    if base.size == 2:
        margin = scores[:, :1] + base[1]
        scores = np.where(has_second, np.hstack([-margin, margin]), scores + base)
    else:
        scores[:, : base.size] += base
    deciding = np.where(has_second, scores[:, 1:], scores[:, :1])
    sides = (deciding[:, 0] > (0.5 if is_probability else 0)).astype(np.int64)
    winners = labels[sides] if is_one_sided or labels.dtype == object else sides
    both = transformed(np.where(has_vote, scores, 0), transform)
    if base.size == 2 or has_second.all():
        return winners, both
    mirrored = both_classes(deciding, transform, is_probability)
    return winners, np.where(has_second, both, mirrored)
