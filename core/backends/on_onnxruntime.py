"""onnxruntime on the CPU."""

import functools
import os
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from ..model import operator_name, subgraphs_of, to_bytes
from ..model.graphs import nested_nodes
from ..ops import Trait, is_kind, operator_of
from ..ops.schemas import quantization_inputs
from ..runtime.fallback import node_proto
from ..runtime.sessions import Session, complaint_in
from ..runtime.values import Array
from ..shapes import Shapes, infer_shapes
from ..shapes.inference.info import INTEGER_TYPES, WIDE_FLOATS
from ..support.errors import RunError
from .base import Backend, Executable

# Those that its Python interface exchanges as NumPy arrays.
_TYPES = INTEGER_TYPES | WIDE_FLOATS | {ir.DataType.FLOAT16}
_MOST_THREADS = 4  # each compiled group has its own, and a model may have hundreds of groups
_OVERFLOW = "on this processor onnxruntime's products of uint8 and int8 can overflow"


class Onnxruntime(Backend):
    name = package = "onnxruntime"

    def refusal(self, node: ir.Node, opset: int, shapes: Shapes) -> str | None:
        if reason := self.type_refusal(node, shapes, _TYPES):
            return reason
        types = [shapes[value].dtype for value in node.inputs if value is not None]
        if _may_mix_signs(node, shapes) and saturates():
            return _OVERFLOW
        is_open = None in types or any(a.is_ref() for a in node.attributes.values())
        if is_open or subgraphs_of(node) or node.op_type == "Constant":
            return None  # it cannot be tried alone, so compiling its group will tell
        if complaint := _complaint(_alone(node, opset, shapes)):
            return f"onnxruntime cannot load this {operator_name(node)} ({complaint})"
        return None

    def compile(self, model: ir.Model) -> Executable:
        # The model may have been cut on another processor.
        products = [node for node in nested_nodes(model.graph) if _is_integer_product(node)]
        if products and saturates():
            shapes = infer_shapes(model)
            if any(_may_mix_signs(node, shapes) for node in products):
                raise RunError(_OVERFLOW)
        serialized, threads = to_bytes(model), min(os.cpu_count() or 1, _MOST_THREADS)
        try:
            session = Session(serialized, threads, optimise=True)
        except RunError:  # its optimiser breaks some valid graphs
            session = Session(serialized, threads)
        names = [value.name for value in model.graph.inputs]

        def run(inputs: Sequence[Array], seconds: float) -> list[Array]:
            return session.run(dict(zip(names, inputs, strict=True)), seconds)

        return run


def _is_integer_product(node: ir.Node) -> bool:
    return is_kind(node, Trait.PRODUCT) and bool(quantization_inputs(node))


def _may_mix_signs(node: ir.Node, shapes: Shapes) -> bool:
    if not _is_integer_product(node) or (second := operator_of(node).weight) is None:
        return False
    types = {shapes[value].dtype for value in node.inputs[: second + 1 : second] if value}
    return types not in ({ir.DataType.UINT8}, {ir.DataType.INT8})


@functools.cache
def saturates() -> bool:
    """On x86 processors without VNNI it adds pairs of uint8 × int8 products in 16 bits."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 13]>
        g (uint8[4, 64] a, int8[64, 4] b) => (int32[4, 4] y) { y = MatMulInteger(a, b) }"""
    )
    factors = {"a": np.full((4, 64), 255, np.uint8), "b": np.full((64, 4), 127, np.int8)}
    (sums,) = Session(model.SerializeToString(), threads=1).run(factors)
    return bool((sums != 64 * 255 * 127).any())


def _alone(node: ir.Node, opset: int, shapes: Shapes) -> bytes:
    """A model of just this node, without names or shapes, so that like nodes give equal bytes."""
    proto = node_proto(node, node.inputs, node.attributes.values())
    typed = [
        onnx.helper.make_tensor_value_info(name, shapes[value].dtype or 0, None)
        for name, value in zip(proto.input, node.inputs, strict=True)
        if name
    ]
    results = [onnx.ValueInfoProto(name=name) for name in proto.output if name]
    graph = onnx.helper.make_graph([proto], "alone", typed, results)
    opsets = [onnx.helper.make_opsetid(node.domain, opset)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    return bytes(model.SerializeToString())


@functools.lru_cache(maxsize=1024)
def _complaint(model: bytes) -> str | None:
    """Asking the installed version beats any table of its operators, opsets and types."""
    try:
        Session(model, threads=1)
    except RunError as error:
        return complaint_in(error)
    return None


BACKEND = Onnxruntime
