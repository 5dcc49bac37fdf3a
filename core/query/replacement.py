"""Working out the nodes and constants of a rule's replacement at one match, before any is made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from ..model import dtype_name, make_tensor
from ..ops.schemas import find_schema
from ..support.text import listing
from .literals import as_type
from .pattern import literal_array
from .syntax import Call, Expression, Literal, Operator, Variable

_T = ir.DataType
_A = ir.AttributeType
_LIST_OF = {_A.INTS: _A.INT, _A.FLOATS: _A.FLOAT, _A.STRINGS: _A.STRING}
_ONNX_ERRORS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError)


class UnfitError(Exception):
    """The replacement would not be valid at this match. The message is a clause that says why."""


@dataclass(frozen=True)
class NewNode:
    operator: Operator
    attributes: dict[str, ir.Attr]
    inputs: list["Planned"]
    outputs: int  # only the first is read


@dataclass(frozen=True)
class Planned:
    source: NewNode | ir.Value | NDArray[Any] | None  # None is an omitted input
    dtype: ir.DataType | None


@dataclass(frozen=True)
class Planner:
    bindings: Mapping[str, ir.Value]
    opsets: Mapping[str, int]
    dtype_of: Callable[[ir.Value], ir.DataType | None]

    def plan(self, expression: Expression, wanted: ir.DataType | None) -> Planned:
        """`wanted` is the type that the result should have, where that is known."""
        match expression:
            case Variable():
                value = self.bindings[expression.name]
                return Planned(value, self.dtype_of(value))
            case Literal():
                return _constant(expression, [wanted] if wanted else [])
            case Call():
                return self._plan_call(expression, wanted)
        return Planned(None, None)

    def _plan_call(self, call: Call, wanted: ir.DataType | None) -> Planned:
        (operator,) = call.operators
        opset = self.opsets.get(operator.domain)
        if opset is None:
            raise UnfitError(f"the model imports no opset for {operator}")
        schema = find_schema(operator.domain, operator.op_type, opset)
        if schema is None and not operator.domain:
            raise UnfitError(f"opset {opset} has no {operator}")
        attributes = {
            name: _attribute(name, setting.value, schema)
            for name, setting in call.attributes.items()
        }
        inputs = self._plan_inputs(call, schema, wanted)
        node = NewNode(operator, attributes, inputs, max(1, schema.min_output) if schema else 1)
        return Planned(node, _checked_type(node, schema) if schema else None)

    def _plan_inputs(
        self, call: Call, schema: onnx.defs.OpSchema | None, wanted: ir.DataType | None
    ) -> list[Planned]:
        """Variables go first and constants last, so that each can be typed like those before."""
        arguments = call.arguments
        formals = schema.inputs if schema else []
        shared: dict[str, ir.DataType] = {}  # by type parameter: both inputs of Add are "T"
        unknown: set[str] = set()  # parameters of operands whose type is not known
        result = schema.outputs[0].type_str if schema else None
        planned: dict[int, Planned] = {}
        for index in sorted(range(len(arguments)), key=lambda i: _rank(arguments[i])):
            argument = arguments[index]
            formal = formals[min(index, len(formals) - 1)] if formals else None
            parameter = formal.type_str if formal else ""
            dtype = shared.get(parameter) or (wanted if parameter == result else None)
            if isinstance(argument, Literal) and not (dtype and formal):
                neighbours = [known.dtype for known in planned.values() if known.dtype]
                choices = _choices(argument, formal, neighbours, parameter in unknown)
                planned[index] = _constant(argument, choices)
            else:
                planned[index] = self.plan(argument, dtype)
            if (found := planned[index].dtype) is not None:
                shared.setdefault(parameter, found)
            elif planned[index].source is not None:
                unknown.add(parameter)
        return [planned[index] for index in range(len(arguments))]


def _rank(argument: Expression) -> int:
    return 2 if isinstance(argument, Literal) else 1 if isinstance(argument, Call) else 0


def _choices(
    literal: Literal,
    formal: onnx.defs.OpSchema.FormalParameter | None,
    neighbours: list[ir.DataType],
    tied_to_unknown: bool,
) -> list[ir.DataType]:
    """The types that a constant may take when no other operand settles it, the best first."""
    is_whole = all(isinstance(number, int) for number in literal_array(literal).flat)
    own = [_T.INT64, _T.FLOAT] if is_whole else [_T.FLOAT]
    if formal is None:
        return neighbours + own
    allowed = [dtype for dtype in _T if f"tensor({dtype.name.lower()})" in formal.types]
    if tied_to_unknown and len(allowed) > 1:
        return []
    return [dtype for dtype in neighbours + own + allowed if dtype in allowed]


def _constant(literal: Literal, dtypes: list[ir.DataType]) -> Planned:
    for dtype in dtypes:
        if (array := as_type(literal.value, dtype)) is not None:
            return Planned(array, dtype)
    if not dtypes:
        raise UnfitError(f"the type that {literal.value} should have is not known here")
    raise UnfitError(f"{dtype_name(dtypes[0])} cannot hold {literal.value}")


def _attribute(name: str, value: Any, schema: onnx.defs.OpSchema | None) -> ir.Attr:
    items = value if isinstance(value, list) else [value]
    if schema is None:
        kinds = [kind for pair in _LIST_OF.items() for kind in pair]
    elif name in schema.attributes:
        declared: Any = schema.attributes[name].type  # an enum that onnx's stubs leave blank
        kinds = [_A(int(declared))]
    else:
        known = listing(sorted(schema.attributes), most=12) or "none"
        raise UnfitError(f"{schema.name} has no attribute '{name}' in this opset (it has {known})")
    for kind in kinds:
        if kind is _A.TENSOR:
            dtype = _T.INT64 if all(isinstance(item, int) for item in items) else _T.FLOAT
            if (array := as_type(value, dtype)) is not None:
                return ir.AttrTensor(name, make_tensor(array))
        elif (kind in _LIST_OF) == isinstance(value, list):
            typed = _typed_items(items, _LIST_OF.get(kind, kind))
            if typed is not None:
                return ir.Attr(name, kind, typed if kind in _LIST_OF else typed[0])
    raise UnfitError(f"the attribute '{name}' cannot be {value!r}")


def _typed_items(items: list[Any], kind: ir.AttributeType) -> list[Any] | None:
    if kind is _A.STRING:
        return items if all(isinstance(item, str) for item in items) else None
    is_integer = kind is _A.INT and all(isinstance(item, int) for item in items)
    if not (is_integer or kind is _A.FLOAT):
        return None
    array = as_type(items, _T.INT64 if is_integer else _T.FLOAT)
    return None if array is None else list(array.tolist())


def _checked_type(node: NewNode, schema: onnx.defs.OpSchema) -> ir.DataType | None:
    """The first output's type, once ONNX has checked the node's inputs and attributes."""
    operands = {f"input {i}": p for i, p in enumerate(node.inputs) if p.source is not None}
    names = [f"input {i}" if p.source is not None else "" for i, p in enumerate(node.inputs)]
    outputs = [f"output {index}" for index in range(node.outputs)]
    proto = onnx.helper.make_node(schema.name, names, outputs, schema.name, domain=schema.domain)
    proto.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {schema.domain: schema.since_version}
    try:
        onnx.checker.check_node(proto, context)
        types = {
            name: onnx.helper.make_tensor_type_proto(operand.dtype, None)
            for name, operand in operands.items()
            if operand.dtype is not None
        }
        if len(types) < len(operands):
            return None
        inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types)
    except _ONNX_ERRORS as error:
        cause = str(error).strip().split("\n")[0].rstrip(".")
        raise UnfitError(f"ONNX refuses the new {schema.name} ({cause})") from error
    result = inferred.get(outputs[0])
    return _T(result.tensor_type.elem_type) if result and result.tensor_type.elem_type else None
