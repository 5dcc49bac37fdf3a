"""Operators without a kernel: ONNX's function for them, or else `onnx.reference`."""

import functools
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from ..model.legacy import standard_graph
from ..ops.schemas import default_attributes, find_schema
from ..support.errors import LimitError
from .interpreter import Program
from .state import current_run, reserve
from .steps import NodeError, NodeLimitError
from .values import as_value


def has_function(node: ir.Node, opset: int) -> bool:
    schema: Any = find_schema(node.domain, node.op_type, opset)
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def has_reference(node: ir.Node, opset: int) -> bool:
    key = node.domain, node.op_type, opset
    return find_schema(*key) is not None and _in_reference(*key)


@functools.cache
def _in_reference(domain: str, op_type: str, opset: int) -> bool:
    from onnx.reference import ReferenceEvaluator  # slow to import

    node = onnx.helper.make_node(op_type, [], [], domain=domain)
    try:
        ReferenceEvaluator(node, opsets={domain: opset})
    except NotImplementedError:
        return False
    except Exception:  # it has the operator, and misses this bare node's attributes
        return True
    return True


def node_proto(
    node: ir.Node, inputs: Iterable[object], attributes: Iterable[ir.Attr]
) -> onnx.NodeProto:
    """The node alone, with its tensors named by position. An input that is None is left out."""
    proto = onnx.helper.make_node(
        node.op_type,
        ["" if value is None else f"in{index}" for index, value in enumerate(inputs)],
        ["" if value.name == "" else f"out{index}" for index, value in enumerate(node.outputs)],
        domain=node.domain,
    )
    proto.attribute.extend(map(ir.serde.serialize_attribute, attributes))
    return proto


@dataclass
class Fallback:
    node: ir.Node
    attributes: Mapping[str, ir.Attr]
    opsets: Mapping[str, int]

    def _proto(self, inputs: tuple[Any, ...]) -> onnx.NodeProto:
        return node_proto(self.node, inputs, self.attributes.values())

    def _schema(self) -> Any:
        return find_schema(self.node.domain, self.node.op_type, self.opsets[self.node.domain])


@dataclass
class Expansion(Fallback):
    """Runs the body that ONNX defines for an operator. It can depend on the inputs' types."""

    compile: Callable[..., Program]
    _latest: tuple[list[bytes], Program] | None = field(default=None, init=False)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        types = [type_of(value).SerializeToString() for value in inputs]
        latest = self._latest
        if latest is None or latest[0] != types:
            latest = self._latest = types, self._expand(inputs, types)
        program = latest[1]
        try:
            with current_run().unwatched():  # the body's nodes are not the model's
                return program(*inputs, *[None] * (len(program.body.inputs) - len(inputs)))
        except NodeError as error:
            raise ValueError(error.reason) from error
        except NodeLimitError as error:
            raise LimitError(error.reason) from error

    def _expand(self, inputs: tuple[Any, ...], types: list[bytes]) -> Program:
        opset, schema = self.opsets[self.node.domain], self._schema()
        function = schema_body(schema, self._proto(inputs), types, opset)
        if function is None:
            raise ValueError("ONNX defines no function for these inputs and attributes")
        # FlexAttention's body imports no opset, and must not be read as one from before 7.
        function.opset_imports.setdefault("", self.opsets.get("", onnx.defs.onnx_opset_version()))
        for position, inner in enumerate(function):
            inner.name = f"{self.node.name}/{position}"  # random operators are seeded by id
        return self.compile(function.graph, {}, {**default_attributes(schema), **self.attributes})


def schema_body(
    schema: Any, node: onnx.NodeProto, types: list[bytes], opset: int
) -> ir.Function | None:
    """The function by which ONNX defines a node with inputs of these types, if there is one."""
    if schema.has_function:
        version = _nearest(schema.function_opset_versions, opset)
        body = schema.get_function_with_opset_version(version)
    else:
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        serialized = node.SerializeToString()
        body = schema.get_context_dependent_function_with_opset_version(version, serialized, types)
    if not body:
        return None
    proto = onnx.FunctionProto.FromString(body)
    # A body may list optional outputs that it does not make, as this node does not want them.
    made = {name for inner in proto.node for name in inner.output}
    for name in [name for name in proto.output if name not in made]:
        proto.node.append(onnx.helper.make_node("Optional", [], [name]))
    return ir.serde.deserialize_function(proto)


class _Operand(NamedTuple):
    dtype: ir.DataType
    rank: int


class Legacy(Expansion):
    """Runs a legacy node as it is spelled in standard operators."""

    def _expand(self, inputs: tuple[Any, ...], types: list[bytes]) -> Program:
        operands = [
            None if x is None else _Operand(ir.DataType.from_numpy(x.dtype), x.ndim) for x in inputs
        ]
        graph = standard_graph(self.node, self.attributes, self.opsets.get("", 1), operands)
        return self.compile(graph, {})


def _nearest(versions: list[int], opset: int) -> int:
    """A body may be written in a later opset than the operator that it defines."""
    return max((version for version in versions if version <= opset), default=min(versions))


def type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        return onnx.helper.make_sequence_type_proto(type_of(value[0] if value else None))
    if isinstance(value, np.ndarray):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        return onnx.helper.make_tensor_type_proto(dtype, value.shape)
    return onnx.TypeProto()


class Reference(Fallback):
    """Hands one node to `onnx.reference`."""

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        from onnx.reference import ReferenceEvaluator  # slow to import

        proto = self._proto(inputs)
        self._reserve_outputs(proto, inputs)
        # Copies, since nothing promises that its kernels leave their inputs alone.
        feeds = {
            name: value.copy() for name, value in zip(proto.input, inputs, strict=True) if name
        }
        names = [name for name in proto.output if name]
        graph = onnx.helper.make_graph(
            [proto],
            "node",
            list(map(onnx.helper.make_empty_tensor_value_info, feeds)),
            list(map(onnx.helper.make_empty_tensor_value_info, names)),
        )
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(graph, opsets=dict(self.opsets)).run(None, feeds)
        by_name = dict(zip(names, results, strict=True))
        return tuple(as_value(by_name.get(name)) for name in proto.output)

    def _reserve_outputs(self, proto: onnx.NodeProto, inputs: tuple[Any, ...]) -> None:
        """Check the memory limit for each output whose size ONNX can infer."""
        given = {name: value for name, value in zip(proto.input, inputs, strict=True) if name}
        types = {name: type_of(value) for name, value in given.items()}
        small = {
            name: onnx.numpy_helper.from_array(value)
            for name, value in given.items()
            if isinstance(value, np.ndarray) and value.size <= 16 and value.dtype.kind in "if"
        }
        schema = self._schema()
        try:
            inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, small)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            return  # the run itself will say what is wrong
        for output in inferred.values():
            if element := output.tensor_type.elem_type:
                sizes = [max(dim.dim_value, 0) for dim in output.tensor_type.shape.dim]
                reserve(sizes, ir.DataType(element).numpy())
