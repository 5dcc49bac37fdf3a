"""ONNX's text form, with an optional header and with errors by line.

ONNX's parser limits its own recursion, so deep nesting ends in an error and not in a crash.
"""

import re
from collections.abc import Iterable, Iterator

import onnx
from google.protobuf.message import DecodeError
from onnx.onnx_cpp2py_export import parser

from ..support.errors import LimitError, ModelError, suggestion
from ..support.text import as_typed
from .wire import parse_deep

DEFAULT_OPSET = 17
_HEADER = f'<ir_version: 10, opset_import: ["": {DEFAULT_OPSET}]>'
_STARTS_WITH_HEADER = re.compile(r"(?:\s|#[^\n]*+)*+<")
_STRING_COMMENT_OR_CODE = re.compile(r'(?P<kept>"(?:[^"\\]|\\.)*+"?|#[^\n]*)|[^"#]+', re.DOTALL)
_PARSE_ERROR = re.compile(r"line: (\d+) column: (\d+)\)\].*\n([^\n]+)", re.DOTALL)
_TOO_DEEP = "The text nests graphs or types too deeply."


def parse_text_form(text: str) -> onnx.ModelProto:
    """Without a header, the model imports DEFAULT_OPSET, and version 1 of any other domain."""
    if not text.isascii():  # copied from a page, perhaps
        text = _STRING_COMMENT_OR_CODE.sub(lambda part: part["kept"] or as_typed(part[0]), text)
    has_header = _STARTS_WITH_HEADER.match(text) is not None
    model = onnx.ModelProto()
    try:
        # `onnx.parser` would hand the result to protobuf, which stops short of our nesting limit.
        parsed, complaint, data = parser.parse_model(text if has_header else f"{_HEADER}\n{text}")
        if not parsed:
            raise _syntax_error(complaint, extra_lines=0 if has_header else 1)
        parse_deep(model, data)
    except DecodeError as error:
        raise LimitError(_TOO_DEEP) from error
    except (ValueError, IndexError, RuntimeError, TypeError) as error:
        # C++ errors come through as these, and so does text that is not Unicode.
        raise ModelError(f"The text is not an ONNX model: {str(error)[:100]}") from error
    if not has_header:
        _import_domains(model)
    return model


def _syntax_error(detail: bytes | str, extra_lines: int) -> ModelError | LimitError:
    message = detail.decode(errors="replace") if isinstance(detail, bytes) else detail
    if "recursion depth" in message[-100:]:
        return LimitError(_TOO_DEEP)
    if (found := _PARSE_ERROR.search(message)) is None:
        return ModelError(f"The text is not an ONNX model: {message[:200]}")
    line, column, reason = found.groups()
    reason = re.sub(r"Expected character (.) not found", r"Expected '\1' by here", reason)
    return ModelError(f"Line {int(line) - extra_lines}, column {column}: {reason[:200]}")


def _import_domains(model: onnx.ModelProto) -> None:
    domains = {node.domain for node in _nodes(model.graph.node)}
    for function in model.functions:
        inner = {node.domain for node in _nodes(function.node)}
        if not function.opset_import:
            function.opset_import.extend(_opsets(inner | {""}))
        domains |= inner | {function.domain}
    model.opset_import.extend(_opsets(domains - {"", "ai.onnx"}))


def _opsets(domains: set[str]) -> list[onnx.OperatorSetIdProto]:
    return [onnx.helper.make_opsetid(d, 1 if d else DEFAULT_OPSET) for d in sorted(domains)]


def _nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for body in (attribute.g, *attribute.graphs):
                yield from _nodes(body.node)


def check_operators(model: onnx.ModelProto, text: str) -> None:
    """For typed text, in which a standard operator that does not exist is a slip of the finger."""
    opset = next((entry.version for entry in model.opset_import if not entry.domain), None)
    own = {(function.domain, function.name) for function in model.functions}
    inner = (node for function in model.functions for node in function.node)
    for node in _nodes([*model.graph.node, *inner]):
        if opset is None or node.domain or ("", node.op_type) in own:
            continue
        if fault := _operator_fault(node, min(max(opset, 0), onnx.defs.onnx_opset_version())):
            outputs = r"[\s,\"]*".join(map(re.escape, node.output))
            raise ModelError(_line_of(rf'(?<![\w.]){outputs}"?\s*=(?!>)', text) + fault)


def _operator_fault(node: onnx.NodeProto, opset: int) -> str | None:
    name = node.op_type
    if not onnx.defs.has(name):
        known = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
        return f"There is no operator '{name}'.{suggestion(name, known)}"
    if not onnx.defs.has(name, opset):
        newer = onnx.defs.get_schema(name).since_version
        header = _HEADER.replace(str(DEFAULT_OPSET), str(newer))
        return f"Opset {opset} has no {name}. Start the text with {header}"
    schema = onnx.defs.get_schema(name, opset)
    given = [attribute.name for attribute in node.attribute]
    for attribute in given:
        if attribute not in schema.attributes:
            near = suggestion(attribute, schema.attributes)
            return f"In opset {opset}, {name} has no attribute '{attribute}'.{near}"
    for attribute, described in schema.attributes.items():
        if described.required and attribute not in given:
            return f"{name} needs the attribute '{attribute}'."
    if not schema.min_input <= len(node.input) <= schema.max_input:
        wanted = ", ".join(formal.name for formal in schema.inputs) or "no input"
        return f"{name} takes {wanted}, and has {len(node.input)} here."
    return None


def with_line(message: str, text: str) -> str:
    """A message about a model, with the line that first holds the last name that it quotes."""
    for name in reversed(re.findall(r"(?<!\w)'([^']+)'", message)):
        if line := _line_of(rf"(?<![\w.]){re.escape(name)}(?!\w)", text):
            return line + message
    return message


def _line_of(pattern: str, text: str) -> str:
    for number, line in enumerate(text.split("\n"), start=1):
        if re.search(pattern, line.partition("#")[0]):
            return f"Line {number}: "
    return ""
