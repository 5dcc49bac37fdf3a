"""Matrix products, and the layers made of them."""

from collections import Counter

import onnx_ir as ir

from ...symbolic.expr import const
from ..inference.info import Sizes, TensorInfo
from ..inference.op import Op, ShapeError
from ..inference.registry import shape_rule
from .broadcasting import broadcast, stretch_to


def _matrix_product(op: Op, left: Sizes, right: Sizes) -> Sizes:
    if not left or not right:
        raise ShapeError("a scalar is not a matrix")
    op.equal(left[-1], right[-2] if len(right) > 1 else right[0], "inner sizes")
    columns = right[-1:] if len(right) > 1 else ()
    return broadcast(op, left[:-2], right[:-2]) + left[-2:-1] + columns


@shape_rule("MatMul")
def matmul(op: Op) -> TensorInfo:
    return op.tensor(_matrix_product(op, op.sizes(0), op.sizes(1)), op[0].dtype or op[1].dtype)


@shape_rule("MatMulInteger")
def matmul_integer(op: Op) -> TensorInfo:
    return op.tensor(_matrix_product(op, op.sizes(0), op.sizes(1)), ir.DataType.INT32)


@shape_rule("QLinearMatMul")
def qlinear_matmul(op: Op) -> TensorInfo:
    return TensorInfo(op[7].dtype, _matrix_product(op, op.sizes(0), op.sizes(3)))


@shape_rule("Gemm")
def gemm(op: Op) -> TensorInfo:
    # From opset 29 on, the first operand may have any rank.
    left, right = op.sizes(0, 2 if op.opset < 29 else None), op.sizes(1, 2)
    if op.attr("transA", 0):
        left = left[:-2] + left[-2:][::-1]
    if op.attr("transB", 0):
        right = right[::-1]
    sizes = _matrix_product(op, left, right)
    stretch_to(op, op[2].sizes or (), sizes)
    return op.tensor(sizes, op[0].dtype or op[1].dtype)


def einsum_axes(op: Op) -> tuple[dict[str, Sizes], list[str]]:
    """The sizes of each label (one for a letter, any number for `.`), and the output's labels."""
    equation = op.required("equation").replace(" ", "").replace("...", ".")
    inputs, arrow, output = equation.partition("->")
    labelled: dict[str, Sizes] = {}
    for index, term in enumerate(inputs.split(",")):
        sizes = op.sizes(index, None if "." in term else len(term))
        spare, position = len(sizes) - len(term) + 1, 0
        if spare < 0:
            raise ShapeError(f"'{term}' names more axes than input {index} has")
        for label in term:
            own = sizes[position : position + (spare if label == "." else 1)]
            labelled[label] = broadcast(op, labelled.get(label, own), own)
            position += len(own)
    if arrow:
        return labelled, [label for label in output if label != "." or label in labelled]
    counts = Counter(inputs)
    return labelled, sorted(label for label in labelled if label == "." or counts[label] == 1)


@shape_rule("Einsum")
def einsum(op: Op) -> TensorInfo:
    labelled, output = einsum_axes(op)
    return op.tensor(size for label in output for size in labelled[label])


@shape_rule("GroupedMatMul")
def grouped_matmul(op: Op) -> TensorInfo:
    return op.tensor([*op.sizes(2, 2), op.sizes(1, 3)[1 if op.attr("transB", 0) else 2]])


@shape_rule("RNN GRU LSTM")
def recurrent(op: Op) -> list[TensorInfo]:
    first, second, features = op.sizes(0, 3)
    directions = 2 if op.attr("direction") == "bidirectional" else 1
    hidden = op.attr("hidden_size") or op.sizes(2, 3)[2]
    op.equal(features, op.sizes(1, 3)[2], "input sizes")
    batch_first = op.attr("layout", 0)
    for state in filter(op.has, (5, 6)):
        op.equal(first if batch_first else second, op.sizes(state, 3)[0 if batch_first else 1])
    if batch_first:
        last = op.tensor([first, directions, hidden])
        return [op.tensor([first, second, directions, hidden]), last, last]
    last = op.tensor([directions, second, hidden])
    return [op.tensor([first, directions, second, hidden]), last, last]


def attention_heads(op: Op, index: int) -> Sizes:
    """A query, key or value as batch, heads, length and head size."""
    sizes = op.sizes(index)
    if len(sizes) != 3:
        return op.sizes(index, 4)
    heads = const(op.required("kv_num_heads" if index else "q_num_heads"))
    return sizes[0], heads, sizes[1], op.divide(sizes[2], heads)


@shape_rule("Attention")
def attention(op: Op) -> list[TensorInfo]:
    batch, heads, length, head_size = attention_heads(op, 0)
    key, value = attention_heads(op, 1), attention_heads(op, 2)
    op.equal(head_size, key[3], "head sizes")
    seen = op.equal(key[2], value[2], "lengths") + (op.sizes(4, 4)[2] if op.has(4) else 0)
    packed = op[0].rank == 3
    return [
        op.tensor(
            [batch, length, heads * value[3]] if packed else [batch, heads, length, value[3]]
        ),
        op.tensor([*key[:2], seen, key[3]]),
        op.tensor([*value[:2], seen, value[3]], op[2].dtype),
        op.tensor([batch, heads, length, seen]),
    ]
