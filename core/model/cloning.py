"""A copy of a model that shares its weights, two or three times as fast as onnx-ir's `clone`."""

from typing import Any

import onnx_ir as ir

from .graphs import all_graphs, defined_values, subgraphs_of

Twins = dict[ir.Value, ir.Value]


class _ShardedError(Exception):
    """A node says how it is spread over devices, which only onnx-ir can copy."""


def clone_model(model: ir.Model) -> tuple[ir.Model, Twins]:
    """The copy, and for each value of the model its twin there."""
    twins: dict[Any, Any] = {None: None}  # for an omitted input
    try:
        graph = _clone_graph(model.graph, twins)
        functions = [_clone_function(each, twins) for each in model.functions.values()]
    except (_ShardedError, KeyError):  # onnx-ir also has the words for a value that is undefined
        cloned, twins = model.clone(), {}
        for old, new in zip(all_graphs(model), all_graphs(cloned), strict=True):
            twins.update(zip(defined_values(old), defined_values(new), strict=True))
        return cloned, twins
    del twins[None]
    return with_graph(model, graph, functions), twins


def with_graph(model: ir.Model, graph: ir.Graph, functions: list[ir.Function]) -> ir.Model:
    return ir.Model(
        graph,
        ir_version=model.ir_version,
        producer_name=model.producer_name,
        producer_version=model.producer_version,
        domain=model.domain,
        model_version=model.model_version,
        doc_string=model.doc_string,
        functions=functions,
        metadata_props=dict(model.metadata_props),
        device_configurations=model.device_configurations,
    )


def _clone_function(function: ir.Function, twins: Twins) -> ir.Function:
    graph = _clone_graph(function.graph, twins)
    defaults = [_clone_attribute(each, twins) for each in function.attributes.values()]
    return ir.Function(*function.identifier(), graph=graph, attributes=defaults)


def _clone_graph(graph: ir.Graph, twins: dict[Any, Any]) -> ir.Graph:
    for value in dict.fromkeys([*graph.inputs, *graph.initializers.values()]):
        _clone_value(value, twins)
    nodes, twin_of = [], twins.__getitem__
    for node in graph:
        if node.device_configurations:
            raise _ShardedError
        attributes = [*node.attributes.data.values()]
        if attributes and subgraphs_of(node):
            attributes = [_clone_attribute(each, twins) for each in attributes]
        twin = ir.Node(
            node.domain,
            node.op_type,
            map(twin_of, node.inputs),
            attributes,
            overload=node.overload,
            outputs=[_clone_value(value, twins) for value in node.outputs],
            version=node.version,
            name=node.name,
            doc_string=node.doc_string,
        )
        _copy_notes(node, twin)
        nodes.append(twin)
    cloned = ir.Graph(
        [*map(twin_of, graph.inputs)],
        [*map(twin_of, graph.outputs)],
        nodes=nodes,
        initializers=[*map(twin_of, graph.initializers.values())],
        doc_string=graph.doc_string,
        opset_imports=dict(graph.opset_imports),
        name=graph.name,
    )
    _copy_notes(graph, cloned)
    return cloned


def _clone_attribute(attribute: ir.Attr, twins: Twins) -> ir.Attr:
    if attribute.value is not None and attribute.type is ir.AttributeType.GRAPH:
        body = _clone_graph(attribute.value, twins)
        return ir.AttrGraph(attribute.name, body, attribute.doc_string)
    if attribute.value is not None and attribute.type is ir.AttributeType.GRAPHS:
        bodies = [_clone_graph(body, twins) for body in attribute.value]
        return ir.AttrGraphs(attribute.name, bodies, attribute.doc_string)
    return attribute


def _clone_value(value: ir.Value, twins: Twins) -> ir.Value:
    shape = value.shape
    twin = twins[value] = ir.Value(
        name=value.name,
        type=value.type,
        shape=None if shape is None else shape.copy(),
        doc_string=value.doc_string,
        const_value=value.const_value,
    )
    _copy_notes(value, twin)
    return twin


def _copy_notes(old: ir.Graph | ir.Node | ir.Value, new: ir.Graph | ir.Node | ir.Value) -> None:
    # Reading either property would give every node and value an empty container of its own.
    if getattr(old, "_metadata_props", True):
        new.metadata_props.update(old.metadata_props)
    if getattr(old, "_metadata", True):
        new.meta.update(old.meta)
