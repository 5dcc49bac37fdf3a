"""Legacy nodes, by way of their spelling in standard operators."""

from dataclasses import replace

from ...model.legacy import WITHDRAWN, standard_graph
from ...model.respelling import RespellingError
from ..inference.info import UNKNOWN, TensorInfo
from ..inference.op import NotKnownError, Op
from ..inference.registry import shape_rule


@shape_rule(" ".join(WITHDRAWN))
def as_respelled(op: Op) -> TensorInfo:
    scope = op.scope
    attributes = {name: a for name, ref in op.node.attributes.items() if (a := scope.resolve(ref))}
    try:
        graph = standard_graph(op.node, attributes, op.opset, op.inputs)
    except RespellingError as error:
        raise NotKnownError from error
    body = replace(scope.nested(None), opsets=graph.opset_imports, facts={}, caveats={})
    (result,) = body.infer_graph(graph, [info or UNKNOWN for info in op.inputs], op.caveats)
    op.caveats = op.caveats.merge(body.output_caveats())
    return result
