"""The observers and Int8 operators of the domain `passlens`."""

import onnx_ir as ir

from ..inference.info import TensorInfo
from ..inference.op import Op, ShapeError
from ..inference.registry import rule


@rule("Observer WeightObserver", domain="passlens")
def observer(op: Op) -> TensorInfo:
    return op[0]


@rule("Int8Quantize", domain="passlens")
def int8_quantize(op: Op) -> TensorInfo:
    return TensorInfo(ir.DataType.UINT8, op[0].sizes)


@rule("Int8FC", domain="passlens")
def int8_fc(op: Op) -> TensorInfo:
    x = op.sizes(0, 2 if op[0].sizes is None else None)
    if not x:
        raise ShapeError("a scalar is not a matrix")
    columns, inner = op.sizes(1, 2)
    op.equal(x[-1], inner, "inner sizes")
    return op.tensor((*x[:-1], columns), ir.DataType.UINT8)
