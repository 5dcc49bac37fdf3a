"""Reading a forest from attributes, in ONNX's two layouts.

TreeEnsembleClassifier and TreeEnsembleRegressor list every node under a tree's id and its own.
TreeEnsemble lists branches and leaves apart, and refers to both by position.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...ops.operators import Attributes
from ...runtime.values import Array
from .common import NodeFaultError, chosen, required
from .forest import MEMBER, TESTS, Forest, Splits, Trees, Votes, member_keys

_TEST_NUMBERS = {name: number for number, name in enumerate(TESTS) if number != MEMBER}


def read_trees(attributes: Attributes) -> Trees:
    """Just their structure, in whichever layout."""
    if "tree_roots" in attributes:
        return _trees_by_position(attributes)
    return _trees_by_id(attributes, _NodeIds(attributes))


def floats(attributes: Attributes, name: str, dtype: DTypeLike) -> Array:
    """A list that may be given as a tensor instead, for the sake of doubles."""
    return np.asarray(attributes.get(f"{name}_as_tensor", attributes.get(name, ())), dtype).ravel()


def _column(attributes: Attributes, name: str, count: int, dtype: DTypeLike = np.int64) -> Array:
    values = floats(attributes, name, dtype)
    if len(values) != count:
        raise NodeFaultError(f"its attribute '{name}' has {len(values):,} values, not {count:,}")
    return values


def _missing_is_true(attributes: Attributes, count: int) -> Array:
    name = "nodes_missing_value_tracks_true"
    return _column(attributes, name, count) == 1 if attributes.get(name) else np.zeros(count, bool)


class _NodeIds:
    """Finds a node's position from its tree's id and its own."""

    def __init__(self, attributes: Attributes) -> None:
        self.trees = np.array(required(attributes, "nodes_treeids"), np.int64)
        if not len(self.trees):
            raise NodeFaultError("it has no trees")
        keys = self._keys(self.trees, _column(attributes, "nodes_nodeids", len(self.trees)))
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]
        if (self._sorted[1:] == self._sorted[:-1]).any():
            raise NodeFaultError("two nodes of one tree have the same id")

    def positions(self, trees: Array, nodes: Array) -> Array:
        keys = self._keys(trees, nodes)
        places = np.minimum(np.searchsorted(self._sorted, keys), len(self._sorted) - 1)
        if (absent := np.flatnonzero(self._sorted[places] != keys)).size:
            raise NodeFaultError(f"its tree {trees[absent[0]]} has no node {nodes[absent[0]]}")
        return np.asarray(self._order[places])

    @staticmethod
    def _keys(trees: Array, nodes: Array) -> Array:
        return np.asarray((trees << 32) + nodes)


def _trees_by_id(attributes: Attributes, ids: _NodeIds) -> Trees:
    count = len(ids.trees)
    is_leaf = _column(attributes, "nodes_modes", count, object) == "LEAF"

    def children(name: str) -> Array:
        positions = np.zeros(count, np.int64)
        named = _column(attributes, name, count)[~is_leaf]
        positions[~is_leaf] = ids.positions(ids.trees[~is_leaf], named)
        return positions

    roots = np.sort(np.unique(ids.trees, return_index=True)[1])  # each tree's first node
    return Trees(roots, is_leaf, children("nodes_truenodeids"), children("nodes_falsenodeids"))


def forest_by_id(prefix: str, targets: int, dtype: DTypeLike, **attributes: Any) -> Forest:
    """`prefix` starts the names of the votes' attributes: "class" or "target"."""
    ids = _NodeIds(attributes)
    trees, count = _trees_by_id(attributes, ids), len(ids.trees)
    numbers = {"LEAF": 0, **_TEST_NUMBERS}
    for mode in set(attributes["nodes_modes"]):
        chosen("nodes_modes", mode, numbers)
    splits = Splits(
        np.fromiter(map(numbers.get, attributes["nodes_modes"]), np.int8, count),
        _column(attributes, "nodes_featureids", count),
        _column(attributes, "nodes_values", count, dtype),
        _missing_is_true(attributes, count),
        np.empty(0, np.complex128),
    )
    voted = np.array(required(attributes, f"{prefix}_ids"), np.int64)
    voters = (_column(attributes, f"{prefix}_{n}", len(voted)) for n in ("treeids", "nodeids"))
    weights = _column(attributes, f"{prefix}_weights", len(voted), dtype)
    leaves = ids.positions(*voters)
    # With one target onnxruntime reads only a leaf's first vote, and skl2onnx relies on that.
    kept = np.unique(leaves, return_index=True)[1] if targets == 1 else slice(None)
    return Forest(trees, splits, Votes(leaves[kept], voted[kept], weights[kept]), targets)


def _trees_by_position(attributes: Attributes) -> Trees:
    """The leaves come after the branches."""
    branches = len(required(attributes, "nodes_featureids"))
    leaves = len(required(attributes, "leaf_targetids"))

    def children(side: str) -> Array:
        positions = _column(attributes, f"nodes_{side}nodeids", branches)
        to_leaf = _column(attributes, f"nodes_{side}leafs", branches) != 0
        if ((positions < 0) | (positions >= np.where(to_leaf, leaves, branches))).any():
            raise NodeFaultError(f"its nodes_{side}nodeids name a node that it does not have")
        return np.pad(positions + branches * to_leaf, (0, leaves))

    roots = np.array(attributes["tree_roots"], np.int64)
    if ((roots < 0) | (roots >= branches)).any():
        raise NodeFaultError("its tree_roots name a node that it does not have")
    is_leaf = np.arange(branches + leaves) >= branches
    return Trees(roots, is_leaf, children("true"), children("false"))


def forest_by_position(dtype: DTypeLike, **attributes: Any) -> Forest:
    required(attributes, "tree_roots")
    trees = _trees_by_position(attributes)
    leaves = np.flatnonzero(trees.is_leaf)
    branches = len(trees.is_leaf) - len(leaves)
    tests = _column(attributes, "nodes_modes", branches)
    for test in np.unique(tests).tolist():
        chosen("nodes_modes", test, dict(enumerate(TESTS)))
    columns = (
        tests,
        _column(attributes, "nodes_featureids", branches),
        _column(attributes, "nodes_splits", branches, dtype),
        _missing_is_true(attributes, branches),
    )
    tests, features, thresholds, missing = (np.pad(each, (0, len(leaves))) for each in columns)
    splits = Splits(tests, features, thresholds, missing, _members(attributes, tests, dtype))
    weights = _column(attributes, "leaf_weights", len(leaves), dtype)
    votes = Votes(leaves, np.array(attributes["leaf_targetids"], np.int64), weights)
    return Forest(trees, splits, votes, required(attributes, "n_targets"))


def _members(attributes: Attributes, tests: Array, dtype: DTypeLike) -> Array:
    """The sets come in the order of the nodes that test for them, and a NaN ends each."""
    values, owners = floats(attributes, "membership_values", dtype), np.flatnonzero(tests == MEMBER)
    is_end = np.isnan(values)
    is_open = len(values) and not is_end[-1]
    if is_end.sum() + is_open != len(owners):
        raise NodeFaultError("its membership_values do not hold one set for each BRANCH_MEMBER")
    # A key that nothing equals stands for each end, so that even empty sets are searched.
    keys = member_keys(owners[np.cumsum(is_end) - is_end], values)
    keys[is_end] = -1
    return keys
