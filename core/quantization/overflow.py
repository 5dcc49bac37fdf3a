"""Where onnxruntime's integer kernels can overflow on an x86 processor without VNNI.

They add the products of two neighbouring int8 weights with uint8 inputs in 16 bits.
"""

import numpy as np
import onnx_ir as ir

from ..backends.on_onnxruntime import saturates
from ..model import all_nodes, constant_array
from ..ops import is_kind
from ..ops.onnxruntime_schemas import has_onnxruntime
from ..rewrite import PipelineRun
from ..rewrite.matching import operand, producer
from ..rewrite.notices import Notice
from ..support.text import listing
from .parameters import Array

_LARGEST_PAIR = np.iinfo(np.int16).max // np.iinfo(np.uint8).max


def overflows(run: PipelineRun) -> list[Notice]:
    """One if `quantize` has made products that can overflow on this very processor."""
    steps = (step for step in run.steps if not getattr(step.pass_, "reduce_range", True))
    nodes = [name for step in steps for name in nodes_at_risk(step.after.model)]
    if not (nodes and has_onnxruntime() and saturates()):
        return []
    sentence = (
        f"This processor lacks VNNI, so onnxruntime's int8 sums can overflow in "
        f"{listing(nodes, 3)}. The accuracy given here leaves that loss out. For such a "
        "processor, use quantize{reduce-range}."
    )
    return [Notice("can overflow here", sentence)]


def nodes_at_risk(model: ir.Model) -> list[str]:
    return [str(node.name) for node in all_nodes(model) if _can_overflow(node)]


def _can_overflow(node: ir.Node) -> bool:
    if not is_kind(node, "Conv", "Gemm", "MatMul"):
        return False
    x, weight = (producer(operand(node, index), "DequantizeLinear") for index in range(2))
    steps = constant_array(weight.inputs[0]) if x and weight else None
    if steps is None or steps.dtype != np.int8 or not steps.size:
        return False
    if node.op_type == "Conv" and steps.shape[:2] == (node.attributes.get_int("group", 1), 1):
        return False  # the depthwise kernel widens each product first
    rows = _summed_last(node, steps)
    even = rows.shape[-1] // 2 * 2
    pairs = np.add(rows[..., :even:2], rows[..., 1:even:2], dtype=np.int16)
    return bool(np.abs(pairs).max(initial=0) > _LARGEST_PAIR)


def _summed_last(node: ir.Node, weight: Array) -> Array:
    """With each output's weights along the last axis, in the order in which they are summed."""
    if node.op_type == "Conv":
        return np.moveaxis(weight, 1, -1).reshape(len(weight), -1)
    is_so = weight.ndim == 1 or node.attributes.get_int("transB") == 1
    return weight if is_so else np.swapaxes(weight, -1, -2)
