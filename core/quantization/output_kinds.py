"""What each output holds, as far as its error goes. Only the graph is read, and no name."""

from typing import NamedTuple

import onnx_ir as ir

from ..inputs.token_inputs import TokenInputs
from ..model import constant_tensor
from ..ops import Trait, is_kind
from ..shapes import Shapes, infer_shapes


class OutputKind(NamedTuple):
    token_axis: int | None = None
    has_scores: bool = False  # on its last axis, of which the highest is the answer
    is_cache: bool = False


def output_kinds(model: ir.Model) -> dict[str, OutputKind]:
    shapes = infer_shapes(model)
    tokens = TokenInputs(model, shapes)
    caches = {c.returned: c.axis for c in shapes.decoder.caches} if shapes.decoder else {}
    return {
        str(value.name): OutputKind(caches[value], is_cache=True)
        if value in caches
        else OutputKind(_token_axis(value, shapes, tokens), _has_scores(value, shapes))
        for value in model.graph.outputs
    }


def _token_axis(output: ir.Value, shapes: Shapes, tokens: TokenInputs) -> int | None:
    length, sizes = tokens.length, shapes[output].sizes
    if length is None or sizes is None:
        return None
    # A pooled vector may be as long as a fixed sequence by chance.
    axes = range(1, len(sizes) - (length.as_int() is not None))
    return next((axis for axis in axes if sizes[axis] == length), None)


def _has_scores(output: ir.Value, shapes: Shapes) -> bool:
    """Whether it comes from a softmax, a classifier or a last linear layer, order unchanged."""
    value: ir.Value | None = output
    width = (shapes[output].sizes or ())[-1:]
    while value is not None and (node := value.producer()) is not None:
        sizes = shapes[value].sizes or ()
        if not width or sizes[-1:] != width or width[0] == 1:
            return False
        if is_kind(node, Trait.WEIGHS_SCORES):
            return node.attributes.get_int("axis", -1) in (-1, len(sizes) - 1)
        if node.domain == "ai.onnx.ml":
            return node.op_type.endswith("Classifier")
        if is_kind(node, Trait.PRODUCT):
            weight = shapes[node.inputs[1]].static_shape
            return weight is not None and not is_kind(node, Trait.WINDOWED)
        value = _source_of_order(node, shapes)
    return False


def _source_of_order(node: ir.Node, shapes: Shapes) -> ir.Value | None:
    if is_kind(node, "Add", "Mul", "Div"):  # a bias or a scale
        varying = [v for v in node.inputs if v is not None and not _is_parameter(v, shapes)]
        return varying[0] if len(varying) == 1 else None
    rising = "Sigmoid", "QuantizeLinear", "DequantizeLinear"
    keeps_order = is_kind(node, Trait.RESHAPES, Trait.PICKS, Trait.CONVERTS, *rising)
    return node.inputs[0] if keeps_order else None


def _is_parameter(value: ir.Value, shapes: Shapes) -> bool:
    """A constant, or a vector computed from such, as a dequantized bias is."""
    shape = shapes[value].static_shape
    return constant_tensor(value) is not None or (shape is not None and len(shape) < 2)
