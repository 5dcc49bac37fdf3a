"""The nodes that a reader may want out of the way."""

import onnx_ir as ir

from ..model import constant_tensor
from ..ops import Trait, is_kind

_ON_SIZES = (
    *(Trait.RESHAPES, Trait.PICKS, Trait.ASSEMBLES, Trait.CONVERTS),
    *(Trait.KEEPS_WHOLE, Trait.DIVIDES, Trait.COMPARES),
)


def shape_arithmetic(graph: ir.Graph) -> set[ir.Node]:
    """The nodes that compute only on sizes and small integer constants."""
    found: set[ir.Node] = set()

    def is_size(value: ir.Value | None) -> bool:
        if value is None or value.producer() in found:
            return True
        tensor = constant_tensor(value)
        return tensor is not None and tensor.dtype.is_integer() and tensor.size <= 16

    for node in graph:
        if node.domain or any(value.is_graph_output() for value in node.outputs):
            continue
        fills_sizes = node.op_type == "ConstantOfShape" and _feeds_only(node, {"Mul", "Where"})
        stays_small = is_kind(node, *_ON_SIZES) and not is_kind(node, Trait.SIZED_BY_FLOATS)
        on_sizes = (stays_small or fills_sizes) and all(map(is_size, node.inputs))
        if on_sizes or is_kind(node, Trait.MEASURES):
            found.add(node)
    return found


def _feeds_only(node: ir.Node, op_types: set[str]) -> bool:
    """PyTorch spells `expand` with a vector of int64 ones that only Mul and Where read."""
    fill = node.attributes.get("value")
    is_integer = fill is not None and not fill.is_ref() and fill.value.dtype is ir.DataType.INT64
    return is_integer and all(reader.op_type in op_types for reader in node.successors())


def quantization_pairs(graph: ir.Graph) -> set[ir.Node]:
    """Each QuantizeLinear that is only dequantized again, with those readers, and the
    DequantizeLinear of each weight.
    """
    found: set[ir.Node] = set()
    for node in graph:
        if _is_plain(node, "DequantizeLinear") and constant_tensor(node.inputs[0]) is not None:
            found.add(node)
        elif _is_plain(node, "QuantizeLinear"):
            readers = node.successors()
            if readers and all(
                _is_plain(r, "DequantizeLinear") and r.graph is graph for r in readers
            ):
                found.update([node, *readers])
    return found


def _is_plain(node: ir.Node, op_type: str) -> bool:
    """With constant parameters, so that leaving it out drops no edge."""
    if node.op_type != op_type or len(node.inputs) < 2 or None in node.inputs[:2]:
        return False
    parameters = (value for value in node.inputs[1:] if value is not None)
    is_inner = len(node.outputs) == 1 and not node.outputs[0].is_graph_output()
    return is_inner and all(constant_tensor(value) is not None for value in parameters)
