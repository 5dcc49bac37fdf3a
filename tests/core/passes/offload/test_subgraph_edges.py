import json

import numpy as np
import pytest

from passlens.core.model import all_nodes, from_proto
from passlens.core.passes.offload.subgraph_edges import METADATA_KEY
from passlens.core.support.errors import ModelError
from support import signed
from support.rewriting import rewrite

MODEL = """g (float[3] x, int64 n, bool p) => (float[3] y) {
    outer = Neg(x)
    [loop] y = Loop(n, p, x) <body = b (int64 i, bool go, float[3] sum) => (bool on, float[3] new) {
        on = Identity(go)
        [if] new = If(p) <
            then_branch = a () => (float[3] t) { t = Add(sum, outer) },
            else_branch = b () => (float[3] e) { e = Mul(w, w) } > }> }"""


def test_each_body_at_any_depth_is_marked_and_the_marks_are_saved():
    result = rewrite("mark-subgraph-edges", MODEL, w=signed(3))
    nodes = [node for node in all_nodes(from_proto(result.after)) if node.metadata_props]
    assert {node.name: json.loads(node.metadata_props[METADATA_KEY]) for node in nodes} == {
        "loop": {
            "body": {
                "inputs": ["i", "go", "sum"],
                "captures": ["p", "outer", "w"],
                "outputs": ["on", "new"],
            }
        },
        "if": {
            "then_branch": {"inputs": [], "captures": ["sum", "outer"], "outputs": ["t"]},
            "else_branch": {"inputs": [], "captures": ["w"], "outputs": ["e"]},
        },
    }
    assert not any(node.metadata_props for node in all_nodes(result.run.original.model))
    result.assert_same_outputs(x=signed(3), n=np.array(2), p=np.array(True))


def test_marking_again_changes_nothing():
    marked = rewrite("mark-subgraph-edges", MODEL, w=signed(3)).after
    assert rewrite("mark-subgraph-edges", marked).run.log == []


def test_a_declared_output_that_the_body_lacks_is_an_error():
    with pytest.raises(ModelError, match="declares the output 'e'"):
        rewrite("mark-subgraph-edges", MODEL.replace("e = Mul", "f = Mul"), w=signed(3))
