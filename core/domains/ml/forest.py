"""Decision trees as tables, through which all the rows go down all the trees at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...runtime.state import allocate, check_time
from ...runtime.values import Array
from .common import NodeFaultError

# Whether a test holds when the feature is below the threshold, equal to it, above it, or NaN.
# They are in the order in which TreeEnsemble numbers them.
TESTS = {
    "BRANCH_LEQ": (True, True, False, False),
    "BRANCH_LT": (True, False, False, False),
    "BRANCH_GTE": (False, True, True, False),
    "BRANCH_GT": (False, False, True, False),
    "BRANCH_EQ": (False, True, False, False),
    "BRANCH_NEQ": (True, False, True, True),
    "BRANCH_MEMBER": (False, True, False, False),  # a member counts as equal
}
MEMBER = list(TESTS).index("BRANCH_MEMBER")
_BELOW, _EQUAL, _ABOVE, _MISSING = range(4)
_WALKS_AT_ONCE = 1 << 16  # few enough to stay in the processor's cache


@dataclass(frozen=True)
class Trees:
    """The nodes of all the trees, by position. A leaf's children mean nothing."""

    roots: Array
    is_leaf: Array
    if_true: Array
    if_false: Array

    def depths(self) -> Array:
        """For each tree, the most tests on the way to a leaf. Trees may share nodes."""
        children = np.stack([self.if_true, self.if_false], 1)
        parents = np.bincount(children[~self.is_leaf].ravel(), minlength=len(children))
        levels, ready = [], np.flatnonzero(parents == 0)
        while (branches := ready[~self.is_leaf[ready]]).size:
            levels.append(branches)
            reached, times = np.unique(children[branches], return_counts=True)
            parents[reached] -= times
            ready = reached[parents[reached] == 0]
        if parents.any():
            raise NodeFaultError("one of its trees has a cycle")
        heights = np.zeros(len(children), np.int64)
        for branches in reversed(levels):
            heights[branches] = heights[children[branches]].max(1) + 1
        return np.asarray(heights[self.roots])


@dataclass(frozen=True)
class Splits:
    """What each node tests."""

    tests: Array  # positions in TESTS
    features: Array
    thresholds: Array
    missing_is_true: Array
    members: Array  # of the sets that nodes test for, each as `member_keys` gives it


@dataclass(frozen=True)
class Votes:
    """Each is a weight that a leaf gives to a target or a class."""

    leaves: Array
    targets: Array
    weights: Array


def member_keys(nodes: Array, values: Array) -> Array:
    """A node and a number as one complex number, which NumPy can sort and search for."""
    keys = nodes.astype(np.complex128)
    keys.imag = values
    return keys


class Forest:
    def __init__(self, trees: Trees, splits: Splits, votes: Votes, targets: int) -> None:
        trees.depths()  # a cycle would never end a walk
        features = splits.features[~trees.is_leaf]
        if features.min(initial=0) < 0:
            raise NodeFaultError("it tests a feature whose number is negative")
        if targets < 1 or ((votes.targets < 0) | (votes.targets >= targets)).any():
            raise NodeFaultError(
                f"a leaf names a target or a class that is not among its {targets}"
            )
        self.trees, self.votes, self.targets = trees, votes, targets
        self._splits, self._least_features = splits, features.max(initial=-1) + 1
        self._members = np.sort(splits.members)
        holds = np.array(list(TESTS.values()))[splits.tests]
        unordered = np.isnan(splits.thresholds) & (splits.tests != MEMBER)
        holds[unordered] = holds[unordered, _MISSING, None]
        holds[:, _MISSING] |= splits.missing_is_true
        self._next = np.where(holds, trees.if_true[:, None], trees.if_false[:, None]).ravel()
        order = np.argsort(votes.leaves, kind="stable")
        self._targets, self._weights = votes.targets[order], votes.weights[order]
        self._vote_counts = np.bincount(votes.leaves, minlength=len(trees.is_leaf))
        self._vote_ends = np.cumsum(self._vote_counts)

    def scores(self, rows: Array, combine: np.ufunc = np.add) -> tuple[Array, Array]:
        """For each row and target: the votes combined or else 0, and whether there was any.

        They are added one by one in the trees' order, since the last bit decides a tie.
        """
        if rows.shape[1] < self._least_features:
            raise ValueError(f"it reads {self._least_features} features, and has {rows.shape[1]}")
        start = np.inf if combine is np.minimum else -np.inf if combine is np.maximum else 0
        scores = allocate((len(rows), self.targets), self._weights.dtype, start)
        has_vote = allocate(scores.shape, bool, False)
        for places, weights in self._cast_votes(rows):
            combine.at(scores.reshape(-1), places, weights)
            has_vote.reshape(-1)[places] = True
        scores[~has_vote] = 0
        return scores, has_vote

    def _cast_votes(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """Places in the flat scores, and the weights for them."""
        trees = max(len(self.trees.roots), 1)
        most_votes = int(self._vote_counts.max(initial=1))
        step = max(_WALKS_AT_ONCE // (trees * max(most_votes // 8, 1)), 1)
        for first in range(0, len(rows), step):
            leaves = self._leaves(rows[first : first + step])
            counts = self._vote_counts[leaves]
            votes = np.repeat(self._vote_ends[leaves] - np.cumsum(counts), counts)
            votes += np.arange(len(votes))
            voters = np.repeat(first + np.arange(len(leaves)) // trees, counts)
            yield voters * self.targets + self._targets[votes], self._weights[votes]

    def _leaves(self, rows: Array) -> Array:
        """Where each row ends in each tree. All the walks take one step at a time."""
        splits, roots, numbers = self._splits, self.trees.roots, rows.ravel()
        has_gaps = np.isnan(numbers).any()
        ends = np.tile(roots, len(rows))
        walks = np.flatnonzero(~self.trees.is_leaf[ends])
        nodes, row_starts = ends[walks], walks // max(len(roots), 1) * rows.shape[1]
        while walks.size:
            check_time()
            values = numbers[row_starts + splits.features[nodes]]
            thresholds = splits.thresholds[nodes]
            outcomes = (values >= thresholds).view(np.int8) + (values > thresholds)
            if self._members.size:
                in_sets = splits.tests[nodes] == MEMBER
                keys = member_keys(nodes[in_sets], values[in_sets])
                nearest = self._members.take(np.searchsorted(self._members, keys), mode="clip")
                outcomes[in_sets] = np.where(nearest == keys, _EQUAL, _BELOW)
            if has_gaps:
                outcomes[np.isnan(values)] = _MISSING
            nodes = self._next[4 * nodes + outcomes]
            if (arrived := self.trees.is_leaf[nodes]).any():
                ends[walks] = nodes
                going = np.flatnonzero(~arrived)
                walks, nodes, row_starts = walks[going], nodes[going], row_starts[going]
        return ends
