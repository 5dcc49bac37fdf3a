"""The definitions of the quantization operators in the domain `passlens`.

Exported models hold these, so their names, inputs and attributes never change.
"""

import onnx
import onnx.parser
import onnx_ir as ir

from ..ops import OWN_DOMAIN

OBSERVER = "Observer"
WEIGHT_OBSERVER = "WeightObserver"
# The overload of an Int8 operator whose last input has become `y_scale` and `y_zero_point`.
FROZEN = "frozen"
INT8_OPSET = 12  # the oldest in which the bodies of the Int8 operators are valid

_PARAMETERS_FROM_INPUT = """
    first = Constant<value_int = 0>()
    second = Constant<value_int = 1>()
    scale = Gather(params, first)
    given_zero_point = Gather(params, second)
    zero_point = Round(given_zero_point)
    lowest = Constant<value_float = 0.0>()
    highest = Constant<value_float = 255.0>()
    zero_point_in_range = Clip(zero_point, lowest, highest)
    zero_byte = Cast<to = 2>(zero_point_in_range)
"""
_PARAMETERS_FROM_ATTRIBUTES = """
    scale = Constant<value_float: float = @y_scale>()
    zero_point = Constant<value_int: int = @y_zero_point>()
    zero_byte = Cast<to = 2>(zero_point)
"""
# In int32, since MatMulInteger's partial sums can saturate on x86.
_FULLY_CONNECTED = """
    x_shift = Constant<value_int: int = @x_zero_point>()
    x_shift_32 = Cast<to = 6>(x_shift)
    x_32 = Cast<to = 6>(x)
    centred = Sub(x_32, x_shift_32)
    w_32 = Cast<to = 6>(w)
    columns = Transpose<perm = [1, 0]>(w_32)
    product = MatMul(centred, columns)
    total = Add(product, bias)
    steps = Cast<to = 1>(total)
    x_step = Constant<value_float: float = @x_scale>()
    w_step = Constant<value_float: float = @w_scale>()
    partly_scaled = Mul(steps, x_step)
    real = Mul(partly_scaled, w_step)
"""


def int8_quantize(opset: int, frozen: bool = False) -> onnx.FunctionProto:
    doc = "Quantizes float32 x to uint8."
    return _int8_function("Int8Quantize", ["x"], [], "", "x", doc, opset, frozen)


def int8_fc(opset: int, frozen: bool = False) -> onnx.FunctionProto:
    doc = "Quantizes ((x - x_zero_point) w^T + bias) * x_scale * w_scale to uint8."
    inputs, attributes = ["x", "w", "bias"], ["x_scale", "x_zero_point", "w_scale"]
    return _int8_function(
        "Int8FC", inputs, attributes, _FULLY_CONNECTED, "real", doc, opset, frozen
    )


def observer(name: str, opset: int) -> onnx.FunctionProto:
    """A WeightObserver's `axis` is that of the channels. Without it the tensor has one scale."""
    attributes = ["axis"] if name == WEIGHT_OBSERVER else []
    doc = "Marks a tensor whose range is to be measured, and passes it on."
    return _function(name, ["x"], attributes, "y = Identity(x)", doc, opset)


def _int8_function(
    name: str,
    inputs: list[str],
    attributes: list[str],
    body: str,
    result: str,
    doc: str,
    opset: int,
    frozen: bool,
) -> onnx.FunctionProto:
    """`body` computes the float32 tensor `result`, which is then quantized."""
    if frozen:
        attributes = [*attributes, "y_scale", "y_zero_point"]
        body += _PARAMETERS_FROM_ATTRIBUTES
    else:
        inputs = [*inputs, "params"]
        body += _PARAMETERS_FROM_INPUT
        doc += " params is the output's [scale, zero point]."
    body += f"y = QuantizeLinear({result}, scale, zero_byte)"
    function = _function(name, inputs, attributes, body, doc, opset)
    if frozen:
        function.overload = FROZEN
    return function


def _function(
    name: str, inputs: list[str], attributes: list[str], body: str, doc: str, opset: int
) -> onnx.FunctionProto:
    header = f'<domain: "passlens", opset_import: ["": {opset}]>'
    text = f"{header} {name} ({', '.join(inputs)}) => (y) {{ {body} }}"
    function = onnx.parser.parse_function(text)
    function.attribute.extend(attributes)
    function.doc_string = doc
    return function


def is_observer(node: ir.Node | None) -> bool:
    kinds = OBSERVER, WEIGHT_OBSERVER
    return node is not None and node.domain == OWN_DOMAIN and node.op_type in kinds
