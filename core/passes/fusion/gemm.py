"""Matrix products: to Gemm where that saves an operator, and from it where that does."""

from dataclasses import dataclass

import onnx_ir as ir

from ...rewrite import Decline, Rewriter, register
from ...rewrite.matching import attribute, is_only_read_by, operand, producer, require_inner
from ..common.fusing import either_order
from ..common.sizes import SizeAwarePass

# Gemm allows integers too, but onnxruntime does not.
_GEMM_TYPES = (ir.DataType.FLOAT, ir.DataType.DOUBLE, ir.DataType.FLOAT16)


@register
@dataclass(frozen=True)
class FuseGemm(SizeAwarePass):
    """Turns a MatMul of two matrices, with an Add after it or a Transpose before it, into Gemm.

    Gemm computes A·B + C in one sweep, and can read A or B transposed without moving any data.
    It takes only matrices, so a MatMul with batch axes stays as it is.
    """

    name = "fuse-gemm"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(fuse_add, "Add")
        rewriter.apply(fuse_transposes, "Gemm", "MatMul")


def fuse_add(node: ir.Node, rewriter: Rewriter) -> None:
    if rewriter.opset(node) < 7:
        return
    pairs = [(producer(value, "MatMul", "Gemm"), other) for value, other in either_order(node)]
    matches = [
        (product, addend)
        for product, addend in pairs
        if product and operand(product, 2) is None and _multiplies_matrices(product, rewriter)
    ]
    if not matches:
        return
    product, addend = max(matches, key=lambda match: is_only_read_by(match[0].outputs[0], node))
    require_inner(product, node)
    result, shapes = product.outputs[0], rewriter.shapes
    wanted, given = shapes[result].sizes, shapes[addend].sizes
    if addend is result:
        return
    if wanted is None or given is None or len(given) > 2:
        raise Decline(f"{addend.name} may have more axes than the product")
    if any(a.as_int() != 1 and a != b for a, b in zip(given[::-1], wanted[::-1], strict=False)):
        raise Decline(f"adding {addend.name} may make the product larger, which Gemm cannot do")
    sentence = f"Fused {product.name} and {node.name}: Gemm multiplies two matrices and adds."
    nonempty = shapes.assumed_nonempty(result, addend)
    with rewriter.rewrite(node, sentence, formula="Y = A·B + C", nonempty=nonempty) as edit:
        attributes = {**product.attributes, "beta": None}
        fused = edit.node("Gemm", [*product.inputs[:2], addend], attributes)
        edit.replace(node.outputs[0], fused.outputs[0])


def fuse_transposes(node: ir.Node, rewriter: Rewriter) -> None:
    flips = {
        side: flip
        for side in (0, 1)
        if (flip := producer(operand(node, side), "Transpose"))
        and tuple(attribute(flip, "perm", (1, 0))) == (1, 0)
        and is_only_read_by(flip.outputs[0], node)
    }
    if not flips or not _multiplies_matrices(node, rewriter):
        return
    if node.op_type == "MatMul" and rewriter.opset(node) < 11:
        raise Decline("a Gemm without a bias needs opset 11")
    inputs, flags = list(node.inputs), {}
    for side, flip in flips.items():
        flag = ("transA", "transB")[side]
        inputs[side], flags[flag] = flip.inputs[0], int(not attribute(node, flag, 0))
    names = " and ".join(dict.fromkeys(str(flip.name) for flip in flips.values()))
    sentence = f"Folded {names} into {node.name}: Gemm can read a matrix transposed as it lies."
    with rewriter.rewrite(node, sentence) as edit:
        fused = edit.node("Gemm", inputs, {**node.attributes, **flags})
        edit.replace(node.outputs[0], fused.outputs[0])


def _multiplies_matrices(node: ir.Node, rewriter: Rewriter) -> bool:
    operands = [rewriter.shapes[value] for value in node.inputs[:2]]
    return all(info.rank == 2 and info.dtype in _GEMM_TYPES for info in operands)


@register
@dataclass(frozen=True)
class UnflattenGemm(SizeAwarePass):
    """Turns Reshape, Gemm and a Reshape back into MatMul and Add.

    Gemm takes only matrices, so some exporters flatten the batch axes before it and restore them
    afterwards, with shapes computed at run time. MatMul takes batch axes as they are.
    """

    name = "unflatten-gemm"

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply(unflatten, "Reshape")


def unflatten(node: ir.Node, rewriter: Rewriter) -> None:
    gemm = producer(node.inputs[0], "Gemm", "MatMul")
    flatten = producer(gemm.inputs[0], "Reshape", "Flatten") if gemm else None
    if gemm is None or flatten is None or not _multiplies_matrices(gemm, rewriter):
        return
    shapes, x, weight, bias = rewriter.shapes, flatten.inputs[0], gemm.inputs[1], operand(gemm, 2)
    before, after, matrix = (shapes[value].sizes for value in (x, node.outputs[0], weight))
    if not (before and after and matrix) or rewriter.opset(node) < 7:
        return
    if attribute(gemm, "transA", 0) or attribute(gemm, "transB", 0):
        return
    if before[:-1] != after[:-1] or (before[-1], after[-1]) != matrix:
        return
    require_inner(gemm, node)
    if attribute(gemm, "alpha", 1.0) != 1 or attribute(gemm, "beta", 1.0) != 1:
        raise Decline(f"{gemm.name} also scales, which MatMul and Add do not")
    if bias is not None and shapes[bias].rank not in (0, 1):
        raise Decline(f"the bias of {gemm.name} may differ from row to row")
    sentence = (
        f"Replaced {flatten.name}, {gemm.name} and {node.name}: the last only restores the axes "
        "that the first flattened, and MatMul takes them as they are."
    )
    assert x is not None
    nonempty = shapes.assumed_nonempty(x, node.outputs[0])
    with rewriter.rewrite(node, sentence, nonempty=nonempty) as edit:
        product = edit.op("MatMul", x, weight)
        edit.replace(node.outputs[0], edit.op("Add", product, bias) if bias else product)
