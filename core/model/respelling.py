"""Writing a node in the form that a later opset gives it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from .tensors import make_tensor


class Facts(Protocol):
    @property
    def dtype(self) -> ir.DataType | None: ...

    @property
    def rank(self) -> int | None: ...


@dataclass
class Respelling:
    """A node that is being respelled in place. `upgrade-opset` logs these edits in a subclass."""

    node: ir.Node
    opset: int  # in which it was written
    operands: Sequence[Facts]  # of the inputs that it had there

    def get(self, name: str, default: Any = None) -> Any:
        found = self.node.attributes.get(name)
        return default if found is None else found.value

    def take(self, name: str, default: Any = None) -> Any:
        """Remove an attribute, and return it."""
        value = self.get(name, default)
        if name in self.node.attributes:
            self.set(name, None)
        return value

    def require(self, name: str) -> Any:
        """As `take`, for an attribute that has no default."""
        if name not in self.node.attributes:
            self.refuse(f"its attribute '{name}' is missing")
        return self.take(name)

    def rank(self, index: int) -> int:
        if (rank := self.operands[index].rank) is None:
            self.refuse(f"its meaning depends on the rank of input {index}, which is unknown")
        return rank

    def set(self, name: str, value: Any) -> None:
        self.node.attributes.pop(name, None)
        if value is not None:
            self.node.attributes[name] = ir.convenience.convert_attribute(name, value)

    def set_input(self, index: int, value: ir.Value | None) -> None:
        self.node.resize_inputs(max(index + 1, len(self.node.inputs)))
        self.node.replace_input_with(index, value)

    def become(self, op_type: str, *inputs: ir.Value | None) -> None:
        """Turn into another operator, which reads these inputs if any are given."""
        self.node.op_type = op_type
        for index, value in enumerate(inputs):
            self.set_input(index, value)

    def op(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        """Add a node before this one."""
        self.node.prepend(node := ir.node(op_type, inputs, attributes, name=self.node.name))
        return node.outputs[0]

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> ir.Value:
        with np.errstate(over="ignore"):  # a bound past float16's range is infinite there
            return self.op("Constant", value=make_tensor(np.array(values, dtype)))

    def like_input(self, values: ArrayLike) -> ir.Value:
        """A constant of the first input's type."""
        return self.constant(values, (self.operands[0].dtype or ir.DataType.FLOAT).numpy())

    def refuse(self, reason: str) -> NoReturn:
        raise RespellingError(reason)


class RespellingError(ValueError):
    """The node has no later form. The message says why."""


def alone(node: ir.Node, attributes: Mapping[str, ir.Attr], given: Collection[int]) -> ir.Graph:
    """A graph of only a copy of the node. It has an input for each position, given or not."""
    inputs = [ir.Value(name=f"in{index}") for index in range(len(node.inputs))]
    copy = ir.Node(
        node.domain,
        node.op_type,
        [value if index in given else None for index, value in enumerate(inputs)],
        [ir.Attr(name, each.type, each.value) for name, each in attributes.items()],
        num_outputs=len(node.outputs),
        name=node.name,
    )
    graph = ir.Graph(inputs, [], nodes=[copy])
    for old, new in zip(node.outputs, copy.outputs, strict=True):
        new.name = old.name
    while len(copy.outputs) > 1 and not copy.outputs[-1].name:
        copy.resize_outputs(len(copy.outputs) - 1)
    graph.outputs.extend(copy.outputs)
    return graph
