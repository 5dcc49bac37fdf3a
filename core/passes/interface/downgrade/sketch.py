"""The nodes that would stand in for one node, drafted outside the model."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from ....model import constant_array, make_tensor
from ....model.links import replace_inputs
from ....ops.purity import is_random
from ....rewrite import Rewriter
from ....rewrite.schemas import schema_type
from ....runtime import evaluate_node
from ....shapes import TensorInfo
from ....shapes.inference.info import as_ints
from ....support.errors import LimitError, RunError
from ...common.sizes import assumed

Operands = Sequence[ir.Value | None]
SMALL = 4096  # elements of a result that is computed now, which must not swell the file


@dataclass
class Replacement:
    """Loose nodes in order, each with the operands that it will get, and the results."""

    steps: dict[ir.Node, Operands]
    results: Operands
    twin: ir.Node | None  # the step that is the original node, respelled


class Sketch:
    """Its nodes read the model's tensors until `finish`, and belong to no graph."""

    def __init__(self, original: ir.Node, rewriter: Rewriter, to: int) -> None:
        self.original, self.rewriter, self.to = original, rewriter, to
        self.nonempty: set[str] = set()  # the input sizes that it needs to be at least 1
        self._shapes = rewriter.shapes
        self._nodes: list[ir.Node] = []
        self._stands_for: dict[ir.Value, ir.Value] = {}
        self._constants: dict[Hashable, ir.Value] = {}

    def __getitem__(self, value: ir.Value | None) -> TensorInfo:
        return self._shapes[self._inferred(value)]

    def dtype(self, value: ir.Value | None) -> ir.DataType | None:
        """After an unknown operator, the declaration is all that tells the type."""
        if value is None or self[value].contents is not None:
            return None
        return self[value].dtype or self._stands_for.get(value, value).dtype

    def kind(self, value: ir.Value) -> str:
        """Its type as a schema writes it, or nothing if that is unknown."""
        dtype = self.dtype(value)
        return schema_type(self[value] if dtype is None else TensorInfo(dtype))

    def rely_on(self, *values: ir.Value | None) -> None:
        """Note that the sizes or elements of these were used, with whatever those assume."""
        self.nonempty |= assumed(self.rewriter, *map(self._inferred, values))

    def known(self, value: ir.Value | None) -> NDArray[Any] | None:
        """The elements of a constant, or of a tensor that is the same in every run."""
        if (array := constant_array(value)) is not None:
            return array
        info = self[value]
        if info.elements is None or info.dtype is None or info.static_shape is None:
            return None
        if (elements := as_ints(info.elements)) is None:
            return None
        self.rely_on(value)
        return np.array(elements, info.dtype.numpy()).reshape(info.static_shape)

    def constant(self, values: ArrayLike) -> ir.Value:
        array = np.asarray(values)
        value = ir.Value(name="const", const_value=make_tensor(array))
        if array.size <= SMALL:
            value = self._constants.setdefault((array.dtype, array.shape, array.tobytes()), value)
        return value

    def copy(self, node: ir.Node) -> ir.Node:
        """A twin to respell, without the optional operands that it leaves out at the end."""
        inputs, outputs = list(node.inputs), list(node.outputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        while len(outputs) > 1 and not outputs[-1].name:
            outputs.pop()
        twin = self._node(node.op_type, inputs, node.attributes, [v.name for v in outputs])
        for new, old in zip(twin.outputs, outputs, strict=True):
            self._stands_for[new] = self._stands_for.get(old, old)
        return twin

    def add(
        self,
        op_type: str,
        inputs: Operands,
        attributes: Mapping[str, Any],
        outputs: Sequence[str],
        opset: int,
    ) -> ir.Node:
        """A node as that opset spells it. An output without a name is left out."""
        node = self._node(op_type, list(map(self._inferred, inputs)), attributes, outputs)
        self._shapes.add_node(node, {"": opset})
        replace_inputs(node, dict(enumerate(inputs)))
        return node

    def shortcut(self, node: ir.Node, opset: int) -> Operands | None:
        """The results of a new node that need not run: they are constants, or its input."""
        first, result = next(iter(node.inputs), None), node.outputs[0]
        if node.op_type in ("Identity", "Cast", "CastLike"):
            is_same = self.dtype(first) is not None and self.dtype(first) == self.dtype(result)
            if is_same or node.op_type == "Identity":
                return [first]
        if len(node.outputs) == 1 and (array := self.known(result)) is not None:
            return [self.constant(array)]
        shapes = [self[value].static_shape for value in node.outputs]
        if is_random(node) or any(shape is None or math.prod(shape) > SMALL for shape in shapes):
            return None
        arrays = [constant_array(value) for value in node.inputs]
        if any(a is None and v is not None for a, v in zip(arrays, node.inputs, strict=True)):
            return None
        try:
            return [self.constant(each) for each in evaluate_node(node, arrays, {"": opset})]
        except (RunError, LimitError):
            return None

    def finish(self, results: Operands) -> Replacement:
        """What the results need, in order. The model is then as it was before."""
        own, steps = set(self._nodes), dict[ir.Node, Operands]()

        def visit(value: ir.Value | None) -> None:
            node = None if value is None else value.producer()
            if node is not None and node in own and node not in steps:
                for operand in node.inputs:
                    visit(operand)
                steps[node] = tuple(node.inputs)

        for result in results:
            visit(result)
        twin = results[0].producer() if results and results[0] is not None else None
        is_twin = twin in steps and all(
            new is not None and new.producer() is twin and self._stands_for.get(new) is old
            for new, old in zip(results, self.original.outputs, strict=False)
        )
        self.discard()
        return Replacement(steps, results, twin if is_twin else None)

    def discard(self) -> None:
        for node in self._nodes:
            node.resize_inputs(0)

    def _inferred(self, value: ir.Value | None) -> ir.Value | None:
        """A twin's output has the facts of the output that it was copied from."""
        return None if value is None else self._stands_for.get(value, value)

    def _node(
        self,
        op_type: str,
        inputs: Operands,
        attributes: Mapping[str, Any],
        outputs: Sequence[str | None],
    ) -> ir.Node:
        given = {name: value for name, value in attributes.items() if value is not None}
        name = f"{self.original.name}#{len(self._nodes)}"
        node = ir.node(op_type, inputs, given, num_outputs=len(outputs), name=name)
        for value, label in zip(node.outputs, outputs, strict=True):
            value.name = label
        self._nodes.append(node)
        return node
