"""Apache TVM, which compiles each group to machine code with the LLVM inside its wheel."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import constant_tensor, operator_name, to_proto
from ..rewrite import Pipeline, Stage, run_pipeline
from ..runtime.values import Array
from ..shapes import Shapes, infer_shapes
from ..shapes.inference.info import WIDE_FLOATS, WIDE_INTEGERS
from ..support.errors import RunError
from .base import Backend, Executable

ALLOWED = frozenset(
    """Abs Add And AveragePool BatchNormalization Cast Ceil Clip Concat Constant ConstantOfShape
    Conv ConvTranspose Cos Div Elu Equal Erf Exp Expand Flatten Floor Gather Gelu Gemm
    GlobalAveragePool GlobalMaxPool Greater HardSigmoid HardSwish Identity LayerNormalization
    LeakyRelu Less Log LogSoftmax MatMul Max MaxPool Min Mul Neg Not Or Pad Pow PRelu Reciprocal
    ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Shape Sigmoid Sin Slice Softmax Softplus
    Split Sqrt Squeeze Sub Sum Tanh Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
_TYPES = WIDE_FLOATS | WIDE_INTEGERS | {ir.DataType.BOOL}
# With fixed sizes, this folds away the shape arithmetic, of which TVM's importer reads little.
_CLEANING = "default{without=fuse-attention}"
_importing = threading.Lock()  # the importer keeps its state in a class attribute


class Tvm(Backend):
    name = package = "tvm"
    min_ops = 10
    needs_trial = True  # its importer passes over some attributes in silence

    def refusal(self, node: ir.Node, opset: int, shapes: Shapes) -> str | None:
        if node.domain or node.op_type not in ALLOWED:
            return f"{operator_name(node)} is not on tvm's allow-list"
        if reason := self.type_refusal(node, shapes, _TYPES):
            return reason
        if all(_folds(value, shapes) for value in node.outputs):
            return None
        # The machine code checks nothing: a bad index or divisor would end the process.
        if node.op_type == "Gather":
            return "tvm does not check that its indices are within the table"
        if node.op_type == "Div" and shapes[node.outputs[0]].dtype not in WIDE_FLOATS:
            return "tvm does not check an integer division for a divisor of 0"
        return None

    def compile(self, model: ir.Model) -> Executable:
        import tvm
        from tvm.relax.frontend.onnx import from_onnx

        from .tvm_schedules import host_target, scheduled

        proto = to_proto(self._cleaned(model))
        with _importing:
            module = from_onnx(proto, sanitize_input_names=False)
            module = tvm.relax.transform.DecomposeOpsForInference()(module)
            program = tvm.compile(scheduled(module), target=host_target())
            machine = tvm.relax.VirtualMachine(program, tvm.cpu())
        running = threading.Lock()

        def run(inputs: Sequence[Array], seconds: float) -> list[Array]:
            with running:
                result = machine["main"](*map(tvm.runtime.tensor, inputs))
            return list(map(_as_array, result if len(model.graph.outputs) > 1 else [result]))

        return run

    def _cleaned(self, model: ir.Model) -> ir.Model:
        run = run_pipeline(Stage(model), Pipeline.parse(_CLEANING), keep_stages=False)
        cleaned = run.final.model
        # A file can put anything in a group, so ask again.
        shapes = infer_shapes(cleaned, assume=False)
        if shapes.problems:
            raise RunError(str(shapes.problems[0]))
        for node in cleaned.graph:
            if reason := self.refusal(node, cleaned.opset_imports.get("", 0), shapes):
                raise RunError(f"at {node.name}, {reason}")
            if not all(_is_filled(value, shapes) for value in (*node.inputs, *node.outputs)):
                raise RunError(f"at {node.name}, a tensor is empty or has no fixed size")
        for value in cleaned.graph.outputs:
            value.shape = ir.Shape(shapes[value].static_shape or ())
        return cleaned


def _folds(value: ir.Value, shapes: Shapes) -> bool:
    """Whether it is a constant once the sizes are fixed."""
    elements = shapes[value].elements
    return elements is not None and None not in elements


def _is_filled(value: ir.Value | None, shapes: Shapes) -> bool:
    """TVM computes wrong results from some empty tensors."""
    if value is None or not value.name or constant_tensor(value) is not None:
        return True
    shape = shapes[value].static_shape
    return shape is not None and 0 not in shape


def _as_array(result: Any) -> Array:
    """A result of Shape comes as a tuple."""
    array: Array = result.numpy() if hasattr(result, "numpy") else np.array(result, np.int64)
    return array


BACKEND = Tvm
