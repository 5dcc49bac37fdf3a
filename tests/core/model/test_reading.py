"""Our reader and our clone against onnx-ir's."""

from pathlib import Path

import onnx
import onnx_ir as ir
import pytest

import passlens.assets
from passlens.core.model import all_graphs, from_proto
from passlens.core.model.cloning import clone_model
from passlens.core.model.graphs import defined_values
from passlens.core.model.reading import read_model
from passlens.core.model.weight_files import no_files
from passlens.core.model.weights import attach_weights

EXAMPLES = sorted((Path(passlens.assets.__path__[0]) / "examples").glob("*.onnx"))
BRANCHES = """
    <ir_version: 9, opset_import: ["": 17, "own": 1]>
    g (bool c, float[n] x, seq(float[2]) s) => (float[n] y) <float[1] w = {1}, float[n] a> {
        a = own.Twice(x)
        b = If(c) <
            then_branch = yes () => (float[n] t) { t = Clip(a, , w) },
            else_branch = no () => (float[n] t) { %s }
        >
        y = Add(b, w)
    }
    <domain: "own", opset_import: ["": 17]>
    Twice <k: float = 2.0> (p) => (q) { q = LeakyRelu<alpha: float = @k>(p) }
"""
BODIES = {
    "ordinary": "t = Neg(a)",
    "unsorted": "t = Neg(u) u = Abs(a)",
    "shadowing": "t = Neg(a) a = Abs(x)",
}


def annotated(body):
    proto = onnx.parser.parse_model(BRANCHES % BODIES[body])
    graph = proto.graph
    graph.value_info.append(onnx.helper.make_tensor_value_info("own::Twice/q", 1, ["n"]))
    graph.input[1].type.denotation = "AUDIO"
    graph.input[1].type.tensor_type.shape.dim[0].denotation = "DATA_TIME"
    for part in (proto, graph, graph.node[0], graph.input[1], graph.value_info[0]):
        part.doc_string = "about"
        part.metadata_props.add(key="origin", value="test")
    graph.node[1].attribute[0].doc_string = "when true"
    return proto


def wiring(model):
    """For each operand, the position of its definition. Names alone would hide shadowing."""
    graphs = list(all_graphs(model))
    places = {
        v: (g, i) for g, each in enumerate(graphs) for i, v in enumerate(defined_values(each))
    }
    return [[places.get(value) for value in node.inputs] for graph in graphs for node in graph]


@pytest.mark.parametrize("source", [*EXAMPLES, *BODIES], ids=lambda each: Path(each).stem)
def test_a_model_is_read_and_cloned_as_onnx_ir_does(source):
    make = annotated if source in BODIES else onnx.load
    expected, found = ir.from_proto(make(source)), read_model(make(source))
    for each in (expected, found):
        attach_weights(each, {}, no_files)
    assert ir.to_proto(found) == ir.to_proto(expected)
    assert wiring(found) == wiring(expected)
    model = from_proto(make(source))
    cloned, twins = clone_model(model)
    assert ir.to_proto(cloned) == ir.to_proto(model.clone())
    assert wiring(cloned) == wiring(model)
    assert dict(cloned.graph.meta) == dict(model.graph.meta)
    assert all(old.name == new.name and old.graph is not new.graph for old, new in twins.items())


def test_values_declared_alike_can_be_changed_apart():
    model = read_model(annotated("ordinary"))
    inner = model.graph[0].outputs[0]
    model.graph.outputs[0].dtype = ir.DataType.DOUBLE
    assert inner.dtype == ir.DataType.FLOAT
