"""Turning graphs into steps: each node gets its implementation, and each value a cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import onnx_ir as ir

from ..model import all_nodes, captured_values, constant_tensor, operator_name
from ..model.legacy import legacy_form
from ..ops import OWN_DOMAIN
from ..ops.onnxruntime_schemas import runs_on_onnxruntime
from ..support.errors import RunError
from ..support.text import listing, plural
from . import fallback
from .borrowing import Borrowed
from .interpreter import Body, Program
from .registry import KERNELS, find_kernel
from .state import current_run
from .steps import OMITTED, Instruction
from .values import Packed, as_value

Way = Literal["kernel", "function", "reference", "onnxruntime", "unsupported"]
Functions = Mapping[ir.OperatorIdentifier, ir.Function]
# Runs a function call in the runtime's stead. It gets the compiled body, and then the inputs.
Delegates = Mapping[ir.Node, Callable[..., Any]]


def how_it_runs(node: ir.Node, model: ir.Model) -> Way:
    """By our kernel, a function's body (the model's or ONNX's), `onnx.reference` or onnxruntime."""
    opsets = dict(model.opset_imports)
    if node.graph is not None:
        opsets |= node.graph.opset_imports  # a function has its own
    return _choose_way(node, node.attributes, opsets.get(node.domain, 1), model.functions)


def _choose_way(
    node: ir.Node, attributes: Mapping[str, ir.Attr], opset: int, functions: Functions
) -> Way:
    is_local = node.op_identifier() in functions
    if (is_local and node.domain != OWN_DOMAIN) or legacy_form(node, opset):
        return "function"
    if find_kernel(node.domain, node.op_type, opset, attributes.keys()):
        return "kernel"
    if is_local or fallback.has_function(node, opset):
        return "function"
    if fallback.has_reference(node, opset):
        return "reference"
    # What our own kernel refuses stays refused, so that a node runs alike with and without extras.
    is_foreign = find_kernel(node.domain, node.op_type, opset, ()) is None
    if (
        is_foreign
        and not captured_values(node)
        and runs_on_onnxruntime(*node.op_identifier()[:2], opset)
    ):
        return "onnxruntime"
    return "unsupported"


def borrowed_note(*models: ir.Model) -> str | None:
    """A sentence on the operators that onnxruntime runs for us, if there are any."""
    borrowed = {
        operator_name(node)
        for model in models
        for node in all_nodes(model)
        if not KERNELS.of(node) and how_it_runs(node, model) == "onnxruntime"
    }
    names = listing(sorted(borrowed))
    return f"{names} ran on onnxruntime, node by node." if borrowed else None


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    arguments: Mapping[str, ir.Attr]  # the attributes of the enclosing function call
    depth: int


def compile_graph(
    graph: ir.Graph,
    functions: Functions,
    arguments: Mapping[str, ir.Attr] | None = None,
    delegates: Delegates | None = None,
) -> Program:
    """`arguments` are the caller's attributes, when the graph is a function's body."""
    compiler = _Compiler(functions, delegates)
    return compiler.finish(compiler.body(graph, _Scope(graph.opset_imports, arguments or {}, 0)))


def compile_node(node: ir.Node, opsets: Mapping[str, int], functions: Functions) -> Program:
    """A program that takes the node's inputs and gives its outputs."""
    compiler = _Compiler(functions)
    inputs = [compiler.new_cell() for _ in node.inputs]
    step, captures = compiler.step(node, inputs[: len(_given(node))], _Scope(opsets, {}, 0))
    return compiler.finish(Body(inputs, step.outputs, [step], captures, compiler.frame))


class _Compiler:
    def __init__(self, functions: Functions, delegates: Delegates | None = None) -> None:
        self._functions, self._delegates = functions, delegates or {}
        # A function is compiled for each call, and its values then get new cells.
        self._cells: dict[ir.Value, int] = {}
        self.frame: list[ir.TensorProtocol | Packed | None] = [None]
        self._unsupported: dict[str, list[str]] = defaultdict(list)

    def finish(self, body: Body) -> Program:
        if self._unsupported:
            entries = [
                f"{operator} ({plural(len(ids), 'node')}: {listing(ids, 2)})"
                for operator, ids in sorted(self._unsupported.items())
            ]
            raise RunError(f"There is no implementation of {listing(entries, len(entries))}.")
        return Program(body, self.frame)

    def new_cell(self, content: ir.TensorProtocol | Packed | None = None) -> int:
        self.frame.append(content)
        return len(self.frame) - 1

    def _define(self, values: Iterable[ir.Value]) -> list[int]:
        cells = []
        for value in values:
            self._cells[value] = cell = self.new_cell()
            cells.append(cell)
        return cells

    def _read(self, value: ir.Value | None) -> int:
        if value is None:
            return OMITTED
        if value not in self._cells:
            tensor = constant_tensor(value)
            if tensor is None:
                raise RunError(f"The tensor '{value.name}' is read, but has no value.")
            self._cells[value] = self.new_cell(tensor)
        return self._cells[value]

    def _read_inputs(self, node: ir.Node, scope: _Scope) -> list[int]:
        """A weight that the kernel takes packed gets a cell of its own, as others may not."""
        opset = scope.opsets.get(node.domain, 1)
        kernel = find_kernel(node.domain, node.op_type, opset, ())
        if not (kernel and kernel.packed):
            return list(map(self._read, _given(node)))
        runs_it = _choose_way(node, node.attributes, opset, self._functions) == "kernel"
        packed = kernel.packed if runs_it else ()
        cells = []
        for index, value in enumerate(_given(node)):
            tensor = constant_tensor(value) if index in packed else None
            if isinstance(tensor, ir.PackedTensor) and tensor.dtype.bitwidth == 4:
                cells.append(self.new_cell(Packed(tensor)))
            else:
                cells.append(self._read(value))
        return cells

    def body(self, graph: ir.Graph, scope: _Scope) -> Body:
        inputs = self._define(graph.inputs)
        last_step: dict[int, Instruction] = {}
        steps, own = [], set(inputs)
        for node in graph:
            if node.op_type == "Constant" and (tensor := _constant_output(node)) is not None:
                self._cells[node.outputs[0]] = cell = self.new_cell(tensor)
                steps.append(
                    Instruction(node, partial(_weight, cell), [], [cell], is_constant=True)
                )
                continue
            step, captures = self.step(node, self._read_inputs(node, scope), scope)
            steps.append(step)
            own.update(step.outputs)
            for cell in (*step.inputs, *captures, *step.outputs):
                last_step[cell] = step
        outputs = list(map(self._read, graph.outputs))
        freed = (own & last_step.keys()) - set(outputs)
        for cell in freed:
            last_step[cell].frees.append(cell)
        captures = {*last_step, *outputs} - own
        leftovers = list(own - freed)
        return Body(inputs, outputs, steps, captures, self.frame, leftovers, scope.depth, graph)

    def step(self, node: ir.Node, inputs: list[int], scope: _Scope) -> tuple[Instruction, set[int]]:
        """The node's step, and the outer cells that its bodies read."""
        attributes = _bound_attributes(node, scope.arguments)
        opset = scope.opsets.get(node.domain, 1)
        local = self._functions.get(node.op_identifier())
        if local is not None:
            defaults = {n: a for n, a in local.attributes.items() if a.value is not None}
            attributes = defaults | attributes
        way = _choose_way(node, attributes, opset, self._functions)
        outputs = _wanted(node)
        bodies: list[Body] = []
        copies, is_plain, reuses = 0, False, False
        function: Callable[..., Any]
        if way == "kernel":
            kernel = find_kernel(node.domain, node.op_type, opset, ())
            assert kernel is not None
            facts = {"outputs": len(outputs), "opset": opset, "node_id": node.name}
            keywords = {name: self._attribute(a, scope) for name, a in attributes.items()}
            keywords |= {name: fact for name, fact in facts.items() if name in kernel.parameters}
            bodies = [value for value in keywords.values() if isinstance(value, Body)]
            function, copies, reuses = kernel.bound(keywords), kernel.copies, kernel.reuses
            is_plain = not node.domain and not bodies
        elif local is not None:
            opsets = {**scope.opsets, **local.opset_imports}
            bodies = [self.body(local.graph, _Scope(opsets, attributes, scope.depth + 1))]
            function = partial(_call, bodies[0])
            if node in self._delegates:
                function = partial(self._delegates[node], function)
        elif way == "function":
            expansion = fallback.Legacy if legacy_form(node, opset) else fallback.Expansion
            function = expansion(node, attributes, scope.opsets, compile_graph)
        elif way == "onnxruntime":
            function = Borrowed(node, attributes, scope.opsets)
        else:
            function = fallback.Reference(node, attributes, scope.opsets)
            if way == "unsupported":
                self._unsupported[_what_is_lacking(node, opset)].append(f"'{node.name}'")
        captures = {cell for body in bodies for cell in body.captures}
        cells = self._define(outputs)
        return Instruction(node, function, inputs, cells, copies, is_plain, reuses), captures

    def _attribute(self, attribute: ir.Attr, scope: _Scope) -> Any:
        if attribute.type is ir.AttributeType.GRAPH:
            return self.body(attribute.value, replace(scope, depth=scope.depth + 1))
        if attribute.type is ir.AttributeType.TENSOR:
            return as_value(attribute.value.numpy())
        return attribute.value


def _what_is_lacking(node: ir.Node, opset: int) -> str:
    """The operator, and if it has a kernel, the attributes that this does not know."""
    if (kernel := find_kernel(node.domain, node.op_type, opset, ())) is None:
        return operator_name(node)
    unknown = [f"'{name}'" for name in node.attributes if name not in kernel.parameters]
    return f"{operator_name(node)} with {listing(unknown)}"


def _constant_output(node: ir.Node) -> ir.TensorProtocol | None:
    return constant_tensor(node.outputs[0]) if len(_wanted(node)) == 1 else None


def _weight(cell: int) -> Any:
    """The plan's own array, so that what is derived from it is kept."""
    return current_run().weights.arrays[cell]


def _call(body: Body, *inputs: Any) -> tuple[Any, ...]:
    """Call a function, whose trailing inputs may be left out."""
    return body(*inputs, *[None] * (len(body.inputs) - len(inputs)))


def _given(node: ir.Node) -> Sequence[ir.Value | None]:
    """The node's inputs, without the omitted ones at the end."""
    inputs = node.inputs
    while inputs and inputs[-1] is None:
        inputs = inputs[:-1]
    return inputs


def _wanted(node: ir.Node) -> Sequence[ir.Value]:
    """The node's outputs, without the omitted ones at the end."""
    outputs = node.outputs
    while outputs and outputs[-1].name == "":
        outputs = outputs[:-1]
    return outputs


def _bound_attributes(node: ir.Node, arguments: Mapping[str, ir.Attr]) -> dict[str, ir.Attr]:
    """The node's attributes, each reference replaced by what the caller gave, if anything."""
    bound = {}
    for name, attribute in node.attributes.data.items():
        if attribute.ref_attr_name is None:
            bound[name] = attribute
        elif (given := arguments.get(attribute.ref_attr_name)) is not None:
            bound[name] = ir.Attr(name, given.type, given.value)
    return bound
