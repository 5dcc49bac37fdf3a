"""What skl2onnx writes: each export opens, runs as in onnxruntime, is bounded and is checked."""

import pytest

from passlens import core
from passlens.core.drawing.bare_scene import BareScene
from passlens.core.drawing.view import Side
from passlens.core.facts.graph_facts import node_blocks
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto, to_proto
from passlens.core.model.scopes import ModelIndex
from support import assert_same_outputs, ort_run
from support.ml_nodes import as_tensors, assert_as_onnxruntime
from support.scikit import CASES, export


@pytest.mark.parametrize("name", CASES)
def test_an_export_runs_is_bounded_and_matches_when_optimised(name):
    proto, inputs = export(name)
    outputs = assert_as_onnxruntime(proto, inputs)
    model = from_proto(proto)
    assert_as_onnxruntime(proto, generate_inputs(model))

    bound = core.infer_bounds(model, core.Bounds(max_batch=8))
    unbounded = {tensor.lost_at for tensor in bound.tensors.values() if not tensor.is_bounded}
    if name.startswith("text"):
        assert unbounded == {"Tokenizer"}
    else:
        assert not unbounded and None not in (bound.peak_bytes, bound.flops)

    result = core.optimize(model)
    assert (result.check.verdict, result.errors) == ("match", [])
    optimised = to_proto(result.model)
    assert_same_outputs(as_tensors(ort_run(optimised, inputs)), as_tensors(outputs))


def test_a_forests_card_and_inspector_give_its_trees_nodes_and_depth():
    model, name = from_proto(export("forest").proto), "TreeEnsembleClassifier"
    trees = [each.tree_ for each in CASES["forest"].estimator.estimators_]
    nodes, depth = sum(tree.node_count for tree in trees), max(tree.max_depth for tree in trees)
    figures = [("trees", "5"), ("nodes", str(nodes)), ("depth", str(depth))]
    index = ModelIndex(model)
    card = BareScene(index, "", lambda _: ("", ""), {}, {}, {}).filled_in().cards[f"node:{name}"]
    assert list(card.rows[1:]) == figures

    blocks = node_blocks(Side(0, "", index, core.infer_bounds(model)), name, [], [])
    rows = [row for block in blocks if block["type"] == "facts" for row in block["rows"]]
    assert rows[:3] == [(key.capitalize(), figure) for key, figure in figures]
    assert "nodes_values" not in dict(rows)
    (folded,) = (block for block in blocks if block.get("title") == "13 long attributes")
    assert f"{nodes} values: 0, 1, 2, " in str(folded)
