"""Inferring one graph apart from its model."""

from collections.abc import Callable, Mapping

import onnx_ir as ir

from ...symbolic.expr import symbol
from .findings import Findings, Symbol
from .info import UNKNOWN, TensorInfo
from .scope import Run, Scope

Facts = Callable[[ir.Value], TensorInfo]


def infer_alone(
    graph: ir.Graph, known: Mapping[ir.Value, TensorInfo], opsets: Mapping[str, int]
) -> Facts:
    """What follows from the facts of its inputs and captures, while none of their symbols is 0."""
    terms = (
        term for info in known.values() for term in (*(info.sizes or ()), *(info.numbers or ()))
    )
    names = sorted({name for term in terms if term is not None for name in term.symbols})
    sizes = {name: symbol(name) for name in names}
    run = Run({}, False, sizes, frozenset(names), {}, owners=dict.fromkeys(names))
    scope = Scope(run, Findings({name: Symbol(name) for name in names}), opsets, dict(known))
    scope.infer_graph(graph, [known.get(value, UNKNOWN) for value in graph.inputs])
    return scope.info
