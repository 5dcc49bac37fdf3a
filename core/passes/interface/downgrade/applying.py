"""Putting replacements into the model."""

from collections.abc import Hashable

import onnx_ir as ir

from ....model.links import replace_inputs
from ....rewrite import Edit, Rewriter
from ....rewrite.edit import is_used
from .sketch import SMALL, Replacement


def changes(node: ir.Node, replacement: Replacement) -> bool:
    twin = replacement.twin
    return (
        twin is None
        or (twin.op_type, len(twin.outputs)) != (node.op_type, len(node.outputs))
        or replacement.steps[twin] != tuple(node.inputs)
        or dict(twin.attributes) != dict(node.attributes)
    )


class Applier:
    """A replacement reads tensors that others replace, so the later nodes must come first."""

    def __init__(self, rewriter: Rewriter, edit: Edit) -> None:
        self._rewriter, self._edit = rewriter, edit
        self._weights: dict[Hashable, ir.Value] = {}
        self._in_main = {rewriter.model.graph, *rewriter.model.graph.subgraphs()}

    def apply(self, node: ir.Node, replacement: Replacement) -> None:
        edit, names = self._edit, self._rewriter.names
        for step, operands in replacement.steps.items():
            inputs = [self._placed(value, node) for value in operands]
            if step is replacement.twin:
                self._respell(node, step, inputs)
                return
            step.resize_inputs(len(inputs))
            replace_inputs(step, dict(enumerate(inputs)))
            step.name = names.node(f"{node.name}_{step.op_type}")
            step.metadata_props.update(node.metadata_props)  # such as the block that it is in
            for value in step.outputs:
                value.name = value.name and names.tensor(f"{step.name}_{value.index()}")
            edit.insert(step, before=node)
        unnamed = {value for step in replacement.steps for value in step.outputs}
        for old, result in zip(node.outputs, replacement.results, strict=False):
            if result is None or not is_used(old):
                continue
            if result in unnamed:
                edit.set_type(result, old.type, old.shape)
                edit.take_over(old, result)
                unnamed.remove(result)
            elif (new := self._placed(result, node, is_shared=False)) is not None:
                edit.replace(old, new)
        edit.drop_if_unused(*node.outputs)

    def _respell(self, node: ir.Node, twin: ir.Node, inputs: list[ir.Value | None]) -> None:
        edit = self._edit
        edit.set_operator(node, twin.op_type)
        edit.drop_inputs(node, len(inputs))
        for index, value in enumerate(inputs):
            if value is not node.inputs[index]:
                edit.set_input(node, index, value)
        edit.drop_outputs(node, range(len(twin.outputs), len(node.outputs)))
        node.attributes.clear()
        node.attributes.update(twin.attributes)

    def _placed(
        self, value: ir.Value | None, reader: ir.Node, is_shared: bool = True
    ) -> ir.Value | None:
        """A constant of a sketch becomes a weight, or in a function a Constant node."""
        if value is None or value.const_value is None or value.graph is not None:
            return value
        if reader.graph not in self._in_main:
            attributes = {"value": value.const_value}
            return self._edit.node("Constant", [], attributes, before=reader).outputs[0]
        array = value.const_value.numpy()
        if not is_shared or array.size > SMALL:
            return self._edit.constant(array)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._weights:
            self._weights[key] = self._edit.constant(array)
        return self._weights[key]
