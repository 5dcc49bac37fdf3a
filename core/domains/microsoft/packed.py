"""Weights of 2, 4 or 8 bits, with a scale for each block. They are never unpacked whole."""

import math

import numpy as np
import onnx_ir as ir
from numpy.lib.array_utils import normalize_axis_index

from ...ops import Trait, declare
from ...ops.costs import SizedNode
from ...ops.parameters import ReadWeight, only_at
from ...ops.traffic import elements_at, rows_of
from ...runtime import kernel
from ...runtime.kernels.common import check_choice, check_same_type, on_axis
from ...runtime.kernels.indexing import gather
from ...runtime.registry import widened
from ...runtime.state import allocate, check_time, reserve
from ...runtime.values import Array, Packed
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import NotKnownError, Op, ShapeError
from ...symbolic.algebra import ceil_div
from ...symbolic.expr import const
from . import DOMAIN
from .common import check_shape, demand_sizes, refuse

_BITS = (2, 4, 8)
# How many weights are unpacked at a time: for a few rows so many as stay in the processor's cache,
# and for more so many as make a product that BLAS is fast at.
_SMALL_SLAB, _LARGE_SLAB = 1 << 19, 1 << 21
_FEW_ROWS = 4  # up to here, scaling each block's sums is less work than scaling the weights


def _product_flops(node: SizedNode) -> int:
    return 2 * math.prod(node.output) * int(node.attr("K", 0))


def _product_parameters(weight: ReadWeight) -> int:
    """The last block of each column may be padded."""
    if weight.position != 1 or not weight.elements:
        return only_at(0, 5)(weight)
    return _number(weight.node, "K", 0) * _number(weight.node, "N", 0)


def _table_parameters(weight: ReadWeight) -> int:
    bits = _number(weight.node, "bits", 4) if weight.dtype is ir.DataType.UINT8 else 8
    return only_at(0)(weight) * 8 // bits


def _number(node: ir.Node, name: str, default: int) -> int:
    """An attribute, unless it is faulty or a function's caller sets it."""
    value = node.attributes[name].value if name in node.attributes else None
    return value if isinstance(value, int) and value > 0 else default


declare(
    "MatMulNBits",
    "layer",
    Trait.PRODUCT,
    domain=DOMAIN,
    weight=1,
    flops=_product_flops,
    parameters=_product_parameters,
)
declare(
    "GatherBlockQuantized",
    "data",
    domain=DOMAIN,
    flops=lambda node: math.prod(node.output),
    traffic=rows_of(0, 2, 3, rows=elements_at(1)),
    parameters=_table_parameters,
)


def _fields(packed: Array, bits: int) -> list[Array]:
    """The first number of each byte, then the second, and so on. The low bits come first."""
    inner = [(packed >> shift) & (2**bits - 1) for shift in range(bits, 8 - bits, bits)]
    return [packed] if bits == 8 else [packed & (2**bits - 1), *inner, packed >> (8 - bits)]


def _unpacked(packed: Array, bits: int) -> Array:
    """The numbers in their order, along the last axis."""
    numbers = np.stack(_fields(packed, bits), -1)
    return numbers.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def _packing(op: Op, default_block: int | None = None) -> tuple[int, int]:
    bits, block = op.attr("bits", 4), op.attr("block_size", default_block)
    if bits not in _BITS:
        raise ShapeError(f"it cannot have weights of {bits} bits")
    if block is None or block < 0 or block * bits % 8:
        raise ShapeError(f"its block_size of {block} does not fill whole bytes")
    return bits, block


def _demand_count(op: Op, index: int, what: str, count: int) -> None:
    """Older files store these flat, so only their size is fixed."""
    if (shape := op[index].static_shape) is not None and math.prod(shape) != count:
        raise ShapeError(f"its {what} must have {count} elements, not {math.prod(shape)}")


@shape_rule("MatMulNBits", domain=DOMAIN)
def _product_shape(op: Op) -> TensorInfo:
    sizes, inner, columns = op.sizes(0), op.required("K"), op.required("N")
    if not sizes:
        raise ShapeError("a scalar is not a matrix")
    op.equal(sizes[-1], inner, "inner sizes")
    demand_sizes(op, 5, "widths", columns)
    bits, block = _packing(op)
    op.need(const(block), 1, "its block_size is 0")
    if not op.attr("weight_prepacked") and 0 not in (op[1].sizes or ()):
        blocks = math.ceil(inner / block)
        _demand_count(op, 1, "packed weight", columns * blocks * block * bits // 8)
        _demand_count(op, 2, "scales", columns * blocks)
        zeros = math.ceil(blocks * bits / 8) if op[3].dtype is ir.DataType.UINT8 else blocks
        _demand_count(op, 3, "zero_points", columns * zeros)
    return op.tensor([*sizes[:-1], columns])


def _shaped(name: str, array: Array, *shape: int) -> Array:
    if array.size != math.prod(shape):
        raise ValueError(f"its {name} must have {math.prod(shape)} elements, not {array.size}")
    return array.reshape(shape)


@kernel("MatMulNBits", domain=DOMAIN, copies=2)
def matmul_n_bits(
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    g_idx: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,  # the least that will do, and float32 is the most
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Array:
    refuse(g_idx=g_idx is not None, weight_prepacked=weight_prepacked)
    check_choice("bits", bits, *_BITS)
    check_same_type(a, scales, bias)
    check_shape("bias", bias, N)
    if a.shape[-1:] != (K,):
        raise ValueError("the inner sizes differ")
    if b.dtype != np.uint8 or block_size < 1 or block_size * bits % 8:
        raise ValueError("its packed weight must be uint8, in blocks that fill whole bytes")
    rows = widened(a).reshape(math.prod(a.shape[:-1]), K)
    result = allocate((len(rows), N), rows.dtype, fill=0)
    if b.size:  # an empty weight stands for zeros
        blocks = math.ceil(K / block_size)
        b = _shaped("packed weight", b, N, blocks, block_size * bits // 8)
        zeros = _zero_points(zero_points, N, blocks, bits)
        _multiply(rows, b, _shaped("scales", scales, N, blocks), zeros, bits, out=result)
    if bias is not None:
        result += widened(bias)
    return result.reshape(*a.shape[:-1], N).astype(a.dtype, copy=False)


def _zero_points(given: Array | None, columns: int, blocks: int, bits: int) -> Array:
    """One for each block. Without any, zero is in the middle of the range."""
    if given is None:
        return np.broadcast_to(np.float32(2 ** (bits - 1)), (columns, blocks))
    if given.dtype != np.uint8:
        return _shaped("zero_points", given, columns, blocks)
    packed = _shaped("zero_points", given, columns, math.ceil(blocks * bits / 8))
    return _unpacked(packed, bits)[:, :blocks]


def _multiply(rows: Array, b: Array, scales: Array, zeros: Array, bits: int, out: Array) -> None:
    """Putting the weights in order would be slow, so the rows are put in that of `_fields`."""
    columns, blocks, block_bytes = b.shape
    per_byte = 8 // bits
    width = blocks * block_bytes * per_byte
    if width > rows.shape[1]:
        rows = np.pad(rows, [(0, 0), (0, width - rows.shape[1])])
    by_field = np.moveaxis(rows.reshape(len(rows), blocks, block_bytes, per_byte), 3, 0).copy()
    is_few = len(rows) <= _FEW_ROWS
    multiply_slab = _scale_sums if is_few else _scale_weights
    step = max((_SMALL_SLAB if is_few else _LARGE_SLAB) // width, 1)
    reserve([min(step, columns), width + len(rows)], rows.dtype, copies=2)
    for start in range(0, columns, step):
        check_time()
        slab = slice(start, start + step)
        scale, zero = (x[slab].astype(rows.dtype, copy=False) for x in (scales, zeros))
        out[:, slab] = multiply_slab(by_field, _fields(b[slab], bits), scale, zero)


# These two take rows as [field, row, block, byte], weights as [field][column, block, byte], and
# scales and zero points as [column, block]. They return [row, column].


def _scale_sums(rows: Array, weights: list[Array], scales: Array, zeros: Array) -> Array:
    sums = -zeros.T[:, :, None] * rows.sum((0, 3)).T[:, None]  # [block, column, row]
    for factors, field in zip(rows, weights, strict=True):
        sums += field.astype(rows.dtype).swapaxes(0, 1) @ factors.transpose(1, 2, 0)
    return np.asarray(np.einsum("bcr,cb->rc", sums, scales))


def _scale_weights(rows: Array, weights: list[Array], scales: Array, zeros: Array) -> Array:
    total = np.zeros((rows.shape[1], len(scales)), rows.dtype)
    scales, zeros = (x.repeat(rows.shape[3], 1) for x in (scales, zeros))
    for factors, field in zip(rows, weights, strict=True):
        real = field.reshape(scales.shape).astype(rows.dtype)
        real -= zeros
        real *= scales
        total += factors.reshape(len(factors), -1) @ real.T
    return total


@shape_rule("GatherBlockQuantized", domain=DOMAIN)
def _gathered_shape(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    axis, blocked = op.axes([op.attr("gather_axis", 0), op.attr("quantize_axis", 1)], len(sizes))
    bits, block = _packing(op, 128)
    if op[0].dtype is None:
        raise NotKnownError
    if op[0].dtype is ir.DataType.UINT8:
        sizes[-1] *= 8 // bits
    if block:
        blocks = ceil_div(sizes[blocked], block)
        op.equal(op.sizes(2, len(sizes))[blocked], blocks, "counts of scales and of blocks")
    return TensorInfo(op[2].dtype, (*sizes[:axis], *op.sizes(1), *sizes[axis + 1 :]))


@kernel("GatherBlockQuantized", domain=DOMAIN, copies=0, packed=(0, 3))
def gather_block_quantized(
    data: Array | Packed,
    indices: Array,
    scales: Array,
    zero_points: Array | Packed | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    check_choice("bits", bits, *_BITS)
    shape = list(data.shape)
    axis, blocked = (normalize_axis_index(a, len(shape)) for a in (gather_axis, quantize_axis))
    per_byte = 8 // bits if data.dtype == np.uint8 else 1
    if per_byte > 1 and (axis != 0 or blocked != len(shape) - 1 or axis == blocked):
        raise ValueError("packed uint8 data is gathered on its first axis, in blocks of its last")
    shape[-1] *= per_byte
    block_size = block_size or max(shape[blocked], 1)
    grid = [math.ceil(n / block_size) if a == blocked else n for a, n in enumerate(shape)]
    if ir.DataType.from_numpy(data.dtype).is_floating_point() and scales.ndim == len(grid):
        scales = np.broadcast_to(scales, grid)
    check_shape("scales", scales, *grid)
    check_shape("zero_points", zero_points, *grid[:-1], math.ceil(grid[-1] / per_byte))
    reserve([*shape[:axis], indices.size, *shape[axis + 1 :]], np.float32, copies=3)

    is_outside = ((indices < -shape[axis]) | (indices >= shape[axis])).ravel()
    places = np.where(is_outside, 0, indices.ravel()) % shape[axis]

    def picked(table: Array | Packed, at: Array) -> Array:
        found = table.take(at, axis) if isinstance(table, Packed) else gather(table, at, axis=axis)
        return (_unpacked(found, bits) if found.dtype == np.uint8 else found).astype(np.float32)

    def of_each_element(table: Array | Packed) -> Array:
        if axis == blocked:
            return picked(table, places // block_size)
        return picked(table, places).take(np.arange(shape[blocked]) // block_size, blocked)

    result = picked(data, places)
    if zero_points is not None:
        result -= of_each_element(zero_points)
    elif data.dtype == np.uint8:
        result -= 2 ** (bits - 1)
    result *= of_each_element(scales)
    result[on_axis(axis, is_outside)] = 0
    result = result.reshape(*shape[:axis], *indices.shape, *shape[axis + 1 :])
    return result.astype(scales.dtype, copy=False)
