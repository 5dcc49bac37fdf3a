"""Nodes that rounding would break, and not merely blur. Each function gives them with a reason."""

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from ..model import constant_array, constant_tensor
from ..ops import Trait, is_kind, operator_of
from ..ops.schemas import input_named

_MOST_SIZES = 8
_MASK_LEVEL = -1e4  # the mildest that exporters use


def under_any_rounding(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    return rescaling(nodes) | _size_arithmetic(nodes)


def under_int8(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    return _divisors(nodes) | masks(nodes) | under_any_rounding(nodes)


def under_fake_fp16(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    """Arithmetic on constants is data like any other where only rounded operators read it."""
    found, rescaled = under_any_rounding(nodes), rescaling(nodes)
    on_constants: set[ir.Node] = set()
    for node in nodes:
        makers = (value.producer() for value in operands(node) if constant_tensor(value) is None)
        if is_kind(node, Trait.HALF_KERNEL) and on_constants.issuperset(makers):
            on_constants.add(node)
    for node in reversed(nodes):
        if node in on_constants and node not in rescaled:
            readers = node.outputs[0].consumers()
            if all(is_kind(n, Trait.HALF_KERNEL) and n not in found for n in readers):
                found.pop(node, None)
    return found


def operands(node: ir.Node) -> list[ir.Value]:
    """The inputs that give the result its values."""
    inputs = node.inputs[:1] if is_kind(node, Trait.MOVES, Trait.CONVERTS) else node.inputs
    return [value for value in inputs if value is not None]


def rescaling(nodes: Iterable[ir.Node]) -> dict[ir.Node, str]:
    """In a model that is quantized already: the sums are huge, and the scales tiny."""
    found: dict[ir.Node, str] = {}
    for node in nodes:
        makers = (value.producer() for value in operands(node))
        if is_kind(node, "Cast", "Mul") and any(is_kind(n, Trait.NEEDS_RESCALING) for n in makers):
            readers = [n for n in node.outputs[0].consumers() if is_kind(n, "Mul")]
            found |= dict.fromkeys([node, *readers], "it rescales the sums of an integer kernel")
    return found


def _size_arithmetic(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    """Exporters compute Resize's sizes and the like in floats."""
    found: dict[ir.Node, str] = {}

    def is_size(value: ir.Value) -> bool:
        tensor = constant_tensor(value)
        return value.producer() in found if tensor is None else tensor.size <= _MOST_SIZES

    for node in nodes:
        stays_small = is_kind(node, Trait.ELEMENTWISE, Trait.RESHAPES, Trait.PICKS, "Concat")
        if is_kind(node, Trait.MEASURES) or (stays_small and all(map(is_size, operands(node)))):
            found[node] = "it computes on sizes or a few constants, which must stay exact"
    return found


def masks(nodes: Sequence[ir.Node]) -> dict[ir.Node, str]:
    """The way from a hugely negative constant to the Softmax in which it hides a position."""
    waiting = [value for node in nodes for value in _masked_inputs(node)]
    upstream: set[ir.Node] = set()
    while waiting:
        node = None if (value := waiting.pop()) is None else value.producer()
        if node is not None and _can_carry_mask(node) and node not in upstream:
            upstream.add(node)
            waiting += operands(node)
    found: dict[ir.Node, str] = {}
    for node in filter(upstream.__contains__, nodes):
        if any(value.producer() in found or _is_mask_level(value) for value in operands(node)):
            found[node] = "it carries an attention mask, beside which all scores would round alike"
    return found


def _masked_inputs(node: ir.Node) -> Sequence[ir.Value | None]:
    index = 0 if is_kind(node, Trait.WEIGHS_SCORES) else input_named(node, "attn_mask")
    return () if index is None else node.inputs[index : index + 1]


def _can_carry_mask(node: ir.Node) -> bool:
    combines = {Trait.BROADCASTS, Trait.KEEPS_WHOLE} <= operator_of(node).traits
    return combines or is_kind(node, Trait.MOVES, Trait.ASSEMBLES, Trait.CONVERTS)


def _is_mask_level(value: ir.Value) -> bool:
    array = constant_array(value)
    if is_kind(maker := value.producer(), "ConstantOfShape"):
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
        if (pole := operator_of(node).pole) is None:
            continue
        maker = _maker(node, pole)
        if is_kind(maker, "Sqrt"):
            maker = _maker(maker, 0)
        if maker is not None:
            found[maker] = f"a result rounded to 0 would make {node.name} infinite"
    return found


def _maker(node: ir.Node, index: int) -> ir.Node | None:
    value = node.inputs[index]
    return None if value is None else value.producer()
