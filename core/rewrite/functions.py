"""Operators that ONNX lacks, as model-local functions in the domain `passlens`.

Exported models hold these functions, so this is a stored format:

- A function's body is its whole meaning, so any runtime can run it.
- The body uses the model's own opset, and reads its attributes by reference.
- A function is never redefined. Where a name is taken by another body, the new one is `Name_2`.
- The domain's version is 1, and goes up only if a name changes its signature.
"""

import itertools
from collections.abc import Iterable, Sequence

import onnx
import onnx_ir as ir

from ..model import operator_name
from ..model.graphs import nested_nodes
from ..ops import OWN_DOMAIN
from .edit import Edit
from .rewriter import Rewriter

DOMAIN_VERSION = 1
_FIRST_IR_WITH_FUNCTIONS = 8


def make_function(
    name: str,
    inputs: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
    nodes: Iterable[ir.Node],
    *,
    opsets: dict[str, int],
    doc: str = "",
) -> ir.Function:
    """A function of nodes with named outputs. Its attributes are those that they refer to."""
    body = ir.Graph(inputs, outputs, nodes=nodes, opset_imports=opsets, name=name, doc_string=doc)
    referred = {
        attribute.ref_attr_name: attribute.type
        for node in nested_nodes(body)
        for attribute in node.attributes.values()
        if attribute.ref_attr_name
    }
    attributes = [ir.Attr(key, kind, None) for key, kind in referred.items()]
    return ir.Function(OWN_DOMAIN, name, graph=body, attributes=attributes)


def define_function(rewriter: Rewriter, edit: Edit, function: ir.Function) -> str:
    """Add a function, unless the model has its equal, and return the operator type to call.

    The edit can then call it: `edit.node(op_type, inputs, attributes, domain=OWN_DOMAIN)`.
    """
    model = rewriter.model
    import_domain(rewriter, edit)
    for domain, version in function.opset_imports.items():
        model.opset_imports.setdefault(domain, version)

    wanted, numbers = function.name, itertools.count(2)
    while (held := model.functions.get(function.identifier())) is not None:
        if _meaning(held) == _meaning(function):
            return function.name
        function.name = f"{wanted}_{next(numbers)}"

    model.functions[function.identifier()] = function
    for node in nested_nodes(function.graph):
        node.name = rewriter.names.node(f"{OWN_DOMAIN}.{function.name}/{node.op_type}")
        edit.added[node] = None
        edit.operator_delta[operator_name(node)] += 1
    return function.name


def import_domain(rewriter: Rewriter, edit: Edit) -> None:
    """Let the graph that is being edited call functions of our domain."""
    model = rewriter.model
    model.ir_version = max(model.ir_version, _FIRST_IR_WITH_FUNCTIONS)
    for opsets in (model.opset_imports, rewriter.opsets(edit.graph[0])):
        opsets.setdefault(OWN_DOMAIN, DOMAIN_VERSION)


def own_nodes(model: ir.Model) -> set[ir.Node]:
    """The nodes inside the functions of our domain."""
    ours = (function for function in model.functions.values() if function.domain == OWN_DOMAIN)
    return {node for function in ours for node in nested_nodes(function.graph)}


def _meaning(function: ir.Function) -> onnx.FunctionProto:
    """The function without what only describes it."""
    proto = ir.serde.serialize_function(function, create_value_info=False)
    proto.ClearField("doc_string")
    proto.ClearField("metadata_props")
    for node in proto.node:
        node.ClearField("name")
        node.ClearField("metadata_props")
    return proto
