"""For each node that a predicted backend refuses, the step that would lift the refusal."""

from collections.abc import Sequence

import onnx_ir as ir

from ...backends.base import Backend
from ...backends.cutting import is_constant
from ...backends.predicted import Predicted, dynamic_sizes
from ...inputs.sizes import fit_sizes
from ...rewrite import Pipeline, Stage, run_pipeline
from ...rewrite.log import Remedy
from ...shapes import BoundShapes, Kind, infer_shapes
from ..cleanup.inlining import InlineFunctions
from ..interface.input_types import SetInputTypes

_LENGTH = 128  # proposed for an axis that is no batch and has no bound


def find_remedies(
    backend: Backend, refused: Sequence[ir.Node], bound: BoundShapes
) -> dict[str, Remedy]:
    """By the node's id. Most nodes have none."""
    if not isinstance(backend, Predicted):
        return {}
    model, shapes = bound.model, bound.shapes
    found: dict[str, Remedy] = {}
    unsupported = set()
    pinning, input_sizes = _pinning(backend, bound), set(shapes.input_symbols)
    for node in refused:
        if node.op_identifier() in model.functions:
            outcome = f"would be offered to {backend.name} node by node once inlined"
            found[str(node.name)] = Remedy(InlineFunctions.name, "call", outcome)
        elif backend.table_refusal(node, model.opset_imports.get(node.domain, 1), shapes):
            unsupported.add(str(node.name))
        elif pinning and (free := dynamic_sizes(node, shapes)) and free <= input_sizes:
            found[str(node.name)] = pinning
    if unsupported:
        outcome = f"that {backend.name} refuses would be cleaned away"
        cleaning = Remedy("default", "operator", outcome)
        found |= dict.fromkeys(unsupported - _refused_after_cleaning(backend, model), cleaning)
    return found


def _pinning(backend: Predicted, bound: BoundShapes) -> Remedy | None:
    """A phone works on one item at a time, so a batch becomes 1."""
    symbols = {name: bound.symbols[name] for name in bound.shapes.input_symbols}
    wishes = {n: 1 if s.kind is Kind.BATCH else s.max or _LENGTH for n, s in symbols.items()}
    if not (sizes := fit_sizes(wishes, {}, bound.shapes.constraints)):
        return None
    step = str(Pipeline((SetInputTypes(sizes=tuple(sizes.items())),)))
    outcome = f"would go to {backend.name} with fixed input sizes (predicted)"
    return Remedy(step, "operator", outcome)


def _refused_after_cleaning(backend: Predicted, model: ir.Model) -> set[str]:
    """The nodes that `default` leaves refused, or turns into nodes that are. Found by trying it."""
    run = run_pipeline(Stage(model), Pipeline.parse("default"), keep_stages=False)
    cleaned = run.final.model
    shapes, opsets = infer_shapes(cleaned), cleaned.opset_imports
    refused = {
        str(node.name)
        for node in cleaned.graph
        if not is_constant(node) and backend.table_refusal(node, opsets.get(node.domain, 1), shapes)
    }
    for rewrite in reversed(run.log):
        if not refused.isdisjoint(rewrite.added):
            refused.update(rewrite.removed)
    return refused
