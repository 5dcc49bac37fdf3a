"""Nodes that rounding would break, and not merely blur. Each function gives them with a reason."""

from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from ..model import constant_array, constant_tensor

# Only the first input of these gives the result its values.
_MOVES = {"Cast", "Expand", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Floor", "Ceil", "Round", "Min", "Max"}
_MASK_CARRIERS = _MOVES | {"Add", "Sub", "Mul", "Where", "Min", "Max", "Concat", "Trilu"}
_INTEGER_KERNELS = ("MatMulInteger", "ConvInteger", "DynamicQuantizeLinear")
_MOST_SIZES = 8
_MASK_LEVEL = -1e4  # the mildest that exporters use
_SINGULAR_INPUTS = {"Div": 1, "Log": 0, "Reciprocal": 0}  # at which 0 gives infinity


def under_any_rounding(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    return _rescaling(nodes) | _size_arithmetic(nodes)


def under_int8(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    return _divisors(nodes) | masks(nodes) | under_any_rounding(nodes)


def under_fake_fp16(
    nodes: Sequence[ir.Node], is_mapped: Callable[[ir.Node], bool]
) -> dict[ir.Node, str]:
    """Arithmetic on constants is data like any other where only rounded operators read it."""
    found, rescaling = under_any_rounding(nodes), _rescaling(nodes)
    on_constants: set[ir.Node] = set()
    for node in filter(is_mapped, nodes):
        inputs = filter(None, node.inputs)
        if all(v.producer() in on_constants or constant_tensor(v) is not None for v in inputs):
            on_constants.add(node)
    for node in reversed(nodes):
        if node in on_constants and node not in rescaling:
            readers = node.outputs[0].consumers()
            if all(is_mapped(reader) and reader not in found for reader in readers):
                found.pop(node, None)
    return found


def _rescaling(nodes: Iterable[ir.Node]) -> dict[ir.Node, str]:
    """In a model that is quantized already: the sums are huge, and the scales tiny."""
    found: dict[ir.Node, str] = {}
    for node in nodes:
        makers = {maker.op_type for v in node.inputs if v and (maker := v.producer())}
        if node.op_type in ("Cast", "Mul") and not makers.isdisjoint(_INTEGER_KERNELS):
            readers = [n for n in node.outputs[0].consumers() if n.op_type == "Mul"]
            found |= dict.fromkeys([node, *readers], "it rescales the sums of an integer kernel")
    return found


def _size_arithmetic(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    """Exporters compute Resize's sizes and the like in floats."""
    found: dict[ir.Node, str] = {}

    def is_size(value: ir.Value | None) -> bool:
        if (tensor := constant_tensor(value)) is not None:
            return tensor.size <= _MOST_SIZES
        return value is None or value.producer() in found

    for node in nodes:
        if node.op_type in _MOVES - {"Expand"}:
            operands = node.inputs[:1]
        elif node.op_type in _ARITHMETIC or node.op_type == "Concat":
            operands = node.inputs
        elif node.op_type in ("Shape", "Size"):
            operands = ()
        else:
            continue
        if all(map(is_size, operands)):
            found[node] = "it computes on sizes or a few constants, which must stay exact"
    return found


def masks(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    """The way from a hugely negative constant to the Softmax in which it hides a position."""
    waiting = [node.inputs[0] for node in nodes if node.op_type in ("Softmax", "LogSoftmax")]
    waiting += [value for n in nodes if n.op_type == "Attention" for value in n.inputs[3:4]]
    upstream: set[ir.Node] = set()
    while waiting:
        node = None if (value := waiting.pop()) is None else value.producer()
        if node is not None and node.op_type in _MASK_CARRIERS and node not in upstream:
            upstream.add(node)
            waiting += _operands(node)
    found: dict[ir.Node, str] = {}
    for node in filter(upstream.__contains__, nodes):
        if any(value.producer() in found or _is_mask_level(value) for value in _operands(node)):
            found[node] = "it carries an attention mask, beside which all scores would round alike"
    return found


def _operands(node: ir.Node) -> list[ir.Value]:
    inputs = node.inputs[:1] if node.op_type in _MOVES else node.inputs
    return [value for value in inputs if value is not None]


def _is_mask_level(value: ir.Value) -> bool:
    array, maker = constant_array(value), value.producer()
    if maker is not None and maker.op_type == "ConstantOfShape":
        fill = maker.attributes.get_tensor("value")
        array = None if fill is None else fill.numpy()
    if array is None or array.dtype.kind != "f":
        return False
    # Some models multiply by the positive number, and subtract.
    return bool(array.min(initial=0) <= _MASK_LEVEL or (array.size == 1 and -array <= _MASK_LEVEL))


def _divisors(nodes: Iterable[ir.Node]) -> dict[ir.Node, str]:
    """Such as the Add of a normalization's epsilon, which is there to keep a result above 0."""
    found = {}
    for node in nodes:
        if (index := _SINGULAR_INPUTS.get(node.op_type)) is None or node.domain:
            continue
        maker = _maker(node, index)
        if maker is not None and maker.op_type == "Sqrt":
            maker = _maker(maker, 0)
        if maker is not None:
            found[maker] = f"a result rounded to 0 would make {node.name} infinite"
    return found


def _maker(node: ir.Node, index: int) -> ir.Node | None:
    value = node.inputs[index]
    return None if value is None else value.producer()
