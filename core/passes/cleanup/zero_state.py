"""A recurrent layer's first state, where it is the default."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model import constant_array
from ...ops import Trait, is_kind
from ...rewrite import Pass, Rewriter, register
from ...rewrite.matching import attribute, operand, producer

_STATES = {5: "hidden state", 6: "cell state"}


@register
@dataclass(frozen=True)
class RemoveZeroState(Pass):
    """Leaves out the initial state of an LSTM, GRU or RNN when it is all zeros.

    These operators start from zeros by default. Exporters still build the zeros, from the batch
    size, and those nodes go too.
    """

    name = "remove-zero-state"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(remove_zero_state, Trait.RECURRENT)


def remove_zero_state(node: ir.Node, rewriter: Rewriter) -> None:
    states = {index: name for index, name in _STATES.items() if _is_zeros(operand(node, index))}
    if not states:
        return
    names = " and ".join(states.values())
    with rewriter.rewrite(node, f"{node.name} needs no {names}: zeros are the default.") as edit:
        for index in states:
            edit.set_input(node, index, None)


def _is_zeros(value: ir.Value | None) -> bool:
    maker = None if value is None else value.producer()
    while is_kind(maker, Trait.MOVES):
        value = maker.inputs[0]
        maker = None if value is None else value.producer()
    if (fill := producer(value, "ConstantOfShape")) is not None:
        tensor = attribute(fill, "value")
        return tensor is None or not tensor.numpy().any()
    values = constant_array(value)
    return values is not None and not values.any()
