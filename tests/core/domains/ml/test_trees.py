"""Tree ensembles as XGBoost and LightGBM write them too: every test, gaps, and sets."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from passlens.core import Bounds, infer_bounds
from passlens.core.domains.ml import trees
from passlens.core.model import from_proto
from passlens.core.ops.attributes import summary_of
from passlens.core.runtime import NodeError, Plan
from support.ml_nodes import agrees, one_node, run_node

MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


def rows(dtype=np.float32, count=40):
    """Few values, so that many equal a threshold."""
    values = [-2, -1, 0, 1, 2, *([np.nan] if np.dtype(dtype).kind == "f" else [])]
    return np.random.default_rng(0).choice(values, (count, 4)).astype(dtype)


def listed(prefix, targets, seed=0, count=4, weights=(-1, 1), modes=MODES):
    """Attributes of random trees, in which each leaf votes for some of the `targets`."""
    rng, lists = np.random.default_rng(seed), defaultdict(list)
    for tree in range(count):
        depths = [0]
        for node, depth in enumerate(depths):
            is_leaf = depth == 4 or rng.random() < 0.2
            fields = {
                "treeids": tree,
                "nodeids": node,
                "modes": "LEAF" if is_leaf else str(rng.choice(modes)),
                "featureids": 0 if is_leaf else int(rng.integers(4)),
                "values": float(rng.integers(-1, 2)),
                "truenodeids": 0 if is_leaf else len(depths),
                "falsenodeids": 0 if is_leaf else len(depths) + 1,
                "missing_value_tracks_true": int(rng.integers(2)),
            }
            depths += [] if is_leaf else [depth + 1] * 2
            for name, value in fields.items():
                lists[f"nodes_{name}"].append(value)
            for target in rng.permutation(targets)[: rng.integers(1, 3) * is_leaf].tolist():
                vote = {"treeids": tree, "nodeids": node, "ids": target}
                for name, value in (vote | {"weights": rng.uniform(*weights)}).items():
                    lists[f"{prefix}_{name}"].append(value)
    return dict(lists)


def positioned(seed, dtype):
    """TreeEnsemble's attributes for three full trees of three branches."""
    rng = np.random.default_rng(seed)
    modes = rng.choice([0, 1, 2, 3, 4, 5, 6, 6], 9).astype(np.uint8)
    sets = [[*rng.choice(5, 2, replace=False) - 2, np.nan] for mode in modes if mode == 6]
    return {
        "tree_roots": [0, 3, 6],
        "nodes_modes": modes,
        "nodes_featureids": rng.integers(4, size=9).tolist(),
        "nodes_splits": rng.integers(-1, 2, 9).astype(dtype),
        "nodes_truenodeids": [1, 0, 2, 4, 4, 6, 7, 8, 10],
        "nodes_falsenodeids": [2, 1, 3, 5, 5, 7, 8, 9, 11],
        "nodes_trueleafs": [0, 1, 1] * 3,
        "nodes_falseleafs": [0, 1, 1] * 3,
        "nodes_missing_value_tracks_true": rng.integers(2, size=9).tolist(),
        "membership_values": np.array(sets, dtype).ravel() if sets else None,
        "leaf_targetids": rng.integers(2, size=12).tolist(),
        "leaf_weights": rng.uniform(0.05, 0.3, 12).astype(dtype),
        "n_targets": 2,
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3])
def test_regressor(aggregate, targets):
    for seed, transform in enumerate(TRANSFORMS):
        # onnxruntime leaves out the base value of a target with no vote, so each gets some.
        forest = listed("target", range(targets), seed, count=20, weights=(0.001, 0.04))
        base = [0.1, 0.05, 0.02][:targets] if seed % 2 == 0 else None
        options = {"aggregate_function": aggregate, "post_transform": transform}
        agrees(
            "TreeEnsembleRegressor",
            rows(),
            n_targets=targets,
            base_values=base,
            **forest,
            **options,
        )


@pytest.mark.parametrize("mode", MODES)
def test_each_test_alone_with_and_without_a_way_for_gaps(mode):
    forest = listed("target", [0], modes=[mode])
    agrees("TreeEnsembleRegressor", rows(), n_targets=1, **forest)
    del forest["nodes_missing_value_tracks_true"]
    agrees("TreeEnsembleRegressor", rows(), n_targets=1, **forest)
    forest["nodes_values"][::3] = [np.nan] * len(forest["nodes_values"][::3])
    agrees("TreeEnsembleRegressor", rows(), n_targets=1, **forest)


@pytest.mark.parametrize("x", [rows(np.float64), rows(np.int64), rows(np.int32), rows()[:0]])
def test_classifier_on_other_types_and_shapes(x):
    agrees(
        "TreeEnsembleClassifier",
        x,
        outputs=2,
        classlabels_int64s=[5, 3, 9],
        **listed("class", range(3)),
    )


def test_thresholds_in_double_keep_their_digits():
    forest = listed("target", [0], modes=["BRANCH_LT"])
    forest["nodes_values_as_tensor"] = np.array(forest.pop("nodes_values")) + 1e-12
    forest["target_weights_as_tensor"] = np.array(forest.pop("target_weights"))
    agrees(
        "TreeEnsembleRegressor",
        rows(np.float64),
        n_targets=1,
        base_values_as_tensor=np.ones(1),
        **forest,
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_classifier_of_several_classes(transform):
    weights = (0.02, 0.2) if transform == "PROBIT" else (-1, 1)
    for base in (None, [0.1, 0.02, 0.05]):
        forest = listed("class", range(3), weights=weights) | {"base_values": base}
        agrees(
            "TreeEnsembleClassifier",
            rows(),
            outputs=2,
            classlabels_strings=["b", "a", "c"],
            post_transform=transform,
            **forest,
        )


@pytest.mark.parametrize("voted", [[0], [1], [0, 1]], ids=str)
@pytest.mark.parametrize("base", [None, [0.2], [0.2, -0.1]], ids=str)
def test_a_binary_classifier_gives_two_columns(voted, base):
    names = [{"classlabels_int64s": [7, 3]}, {"classlabels_strings": ["no", "yes"]}]
    for weights, transform, labels in product([(0, 0.25), (-1, 1)], TRANSFORMS[:3], names):
        forest = listed("class", voted, weights=weights) | labels | {"base_values": base}
        outputs = agrees(
            "TreeEnsembleClassifier", rows(), outputs=2, post_transform=transform, **forest
        )
        assert outputs["y1"].shape == (40, 2)


def test_a_tied_vote_falls_as_in_onnxruntime():
    forest = listed("class", [0], count=30)
    forest["class_weights"] = [(weight > 0) / 30 for weight in forest["class_weights"]]
    outputs = agrees(
        "TreeEnsembleClassifier", rows(), outputs=2, classlabels_int64s=[0, 1], **forest
    )
    assert np.isclose(outputs["y1"], 0.5).any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_newer_layout_with_sets(dtype):
    for seed, (aggregate, transform) in enumerate(product(range(4), (0, 3, 4))):
        options = {"aggregate_function": aggregate, "post_transform": transform}
        agrees("TreeEnsemble", rows(dtype), version=5, **positioned(seed, dtype), **options)


def test_the_newer_layout_numbers_its_transforms_as_the_specification_does():
    """onnxruntime has these two the other way round."""
    forest = positioned(0, np.float32) | {"version": 5}
    plain, softmax, logistic = (
        run_node("TreeEnsemble", rows(), post_transform=number, **forest)["y0"]
        for number in range(3)
    )
    np.testing.assert_allclose(softmax, np.exp(plain) / np.exp(plain).sum(1, keepdims=True), 1e-5)
    np.testing.assert_allclose(logistic, 1 / (1 + np.exp(-plain)), 1e-5)


def test_many_rows_go_through_in_turns(monkeypatch):
    monkeypatch.setattr("passlens.core.domains.ml.forest._WALKS_AT_ONCE", 28)
    agrees("TreeEnsembleRegressor", rows(), n_targets=3, **listed("target", range(3)))


def test_a_plan_builds_its_tables_once(monkeypatch):
    built, build = [], trees.forest_by_id
    monkeypatch.setattr(trees, "forest_by_id", lambda *a, **k: built.append(1) or build(*a, **k))
    proto, feeds = one_node("TreeEnsembleRegressor", rows(), n_targets=1, **listed("target", [0]))
    plan = Plan(from_proto(proto))
    np.testing.assert_array_equal(plan.run(feeds)["y0"], plan.run(feeds)["y0"])
    assert len(built) == 1


def test_the_summary_and_the_cost_come_from_the_trees():
    model = from_proto(one_node("TreeEnsemble", rows(), version=5, **positioned(0, np.float32))[0])
    assert summary_of(model.graph[0]) == {"trees": 3, "nodes": 21, "depth": 2}
    assert infer_bounds(model, Bounds(max_batch=10)).flops == 10 * 3 * (2 + 1)


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "has a cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "its tree 0 has no node 7"),
        ({"nodes_nodeids": [0, 1, 1]}, "the same id"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 values, not 3"),
        ({"nodes_featureids": [9, 0, 0]}, "it reads 10 features, and has 4"),
        ({"nodes_featureids": [-1, 0, 0]}, "negative"),
        ({"target_ids": [0, 4]}, "not among its 1"),
        ({"nodes_modes": ["BRANCH_ODD", "LEAF", "LEAF"]}, "nodes_modes = 'BRANCH_ODD' is not"),
        ({"aggregate_function": "MEDIAN"}, "aggregate_function = 'MEDIAN' is not implemented"),
        ({"post_transform": "TANH"}, "post_transform = 'TANH' is not implemented"),
        ({"nodes_colours": [1]}, "'nodes_colours' is not implemented"),
    ],
)
def test_a_faulty_forest_is_named_by_the_run_and_can_still_be_looked_at(change, message):
    with pytest.raises(NodeError, match=f"Node 'node'.*{message}"):
        run_node("TreeEnsembleRegressor", rows(), **STUMP | change)
    model = from_proto(one_node("TreeEnsembleRegressor", rows(), **STUMP | change)[0])
    assert summary_of(model.graph[0]) in ({}, {"trees": 1, "nodes": 3, "depth": 1})
    assert infer_bounds(model, Bounds(max_batch=1)).flops in (None, 2)
