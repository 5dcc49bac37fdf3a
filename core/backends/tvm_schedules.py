"""Fast loops for TVM on this processor, by a few fixed rules that need no tuning.

Left alone, TVM emits one plain loop nest for each operator. Import this only once TVM is wanted.
"""

import math
import os
from contextlib import suppress
from typing import Any, TypeAlias

import tvm
from tvm.relax import dpl, transform
from tvm.s_tir import Schedule, ScheduleError

# A tile of sums this large stays in the 16 vector registers of AVX2, or the 32 of NEON.
_TILE_ROWS, _TILE_COLUMNS = 7, 16
_WORTH_THREADS = 2**15  # iterations; starting threads costs more than a smaller loop does

# TVM would otherwise pin the calling thread, and so NumPy's work after it, to some of the cores.
os.environ.setdefault("TVM_BIND_THREADS", "0")

# TVM's handles, for which it ships no types.
Block: TypeAlias = Any
Loop: TypeAlias = Any


def host_target() -> Any:
    return tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})


def scheduled(module: Any) -> Any:
    """Fuses the operators of a Relax module, and arranges the loops of each fused function."""
    module["main"] = _with_weights_laid_out(_with_channels_last(module["main"]))
    steps = [
        transform.DeadCodeElimination(),
        transform.LegalizeOps(),
        transform.AnnotateTIROpPattern(),
        transform.FuseOps(),
        transform.FuseTIR(),
    ]
    module = tvm.transform.Sequential(steps)(module)
    for name, function in module.functions_items():
        if isinstance(function, tvm.tirx.PrimFunc):
            with suppress(ScheduleError):  # its plain loops are right too
                module[name] = _arranged(function)
    return module


def _with_channels_last(main: Any) -> Any:
    """Then a convolution's innermost loop runs along memory, as a MatMul's does.

    ConvertLayout would save most of the transposes, but it fails on many graphs.
    """
    image, weight = dpl.wildcard(), dpl.wildcard()
    convolution = dpl.is_op("relax.nn.conv2d")(image, weight).has_attr({"data_layout": "NCHW"})

    def converted(call: Any, matches: Any) -> Any:
        op, given = tvm.relax.op, call.attrs
        result = op.nn.conv2d(
            op.permute_dims(matches[image], [0, 2, 3, 1]),
            op.permute_dims(matches[weight], [2, 3, 1, 0]),
            *(list(map(int, sizes)) for sizes in (given.strides, given.padding, given.dilation)),
            groups=given.groups,
            data_layout="NHWC",
            kernel_layout="HWIO",
        )
        return op.permute_dims(result, [0, 3, 1, 2])

    return dpl.rewrite_call(convolution, converted, main)


def _with_weights_laid_out(main: Any) -> Any:
    """Transposes and reshapes weights in NumPy. FoldConstant would compile code for each shape."""
    weight = dpl.is_const()
    transposed = dpl.is_op("relax.permute_dims")(weight)
    reshaped = dpl.is_op("relax.reshape")(weight, dpl.wildcard())

    def folded(call: Any, matches: Any) -> Any:
        array = matches[weight].value.numpy()
        if call.op.name == "relax.reshape":
            array = array.reshape([int(size) for size in call.args[1].values])
        else:
            axes = call.attrs.axes
            array = array.transpose(None if axes is None else [int(axis) for axis in axes])
        return tvm.relax.const(array, array.dtype.name)  # or it would narrow 64 bits to 32

    return dpl.rewrite_call(transposed | reshaped, folded, main)


def _arranged(function: Any) -> Any:
    schedule = Schedule(function)
    for block in _blocks(schedule):
        if _is_worth_inlining(schedule, block):
            with suppress(ScheduleError):  # as when it is an output too
                schedule.compute_inline(block)
    for block in _blocks(schedule):
        spatial, summed = _loops(schedule, block)
        if spatial and summed:
            _tile(schedule, block)
        elif spatial:
            _vectorise(schedule, block)
    return schedule.mod["main"]


def _blocks(schedule: Any) -> list[Block]:
    return list(schedule.get_child_blocks(schedule.get_sblock("root")))


def _loops(schedule: Any, block: Block) -> tuple[list[Loop], list[Loop]]:
    """Those over its result's elements, and those that it reduces over."""
    pairs = list(zip(schedule.get_loops(block), schedule.get(block).iter_vars, strict=False))
    spatial = [loop for loop, axis in pairs if axis.iter_type == axis.DataPar]
    return spatial, [loop for loop, axis in pairs if axis.iter_type != axis.DataPar]


def _iterations(schedule: Any, loops: list[Loop]) -> int:
    return math.prod(int(schedule.get(loop).extent) for loop in loops)


def _is_worth_inlining(schedule: Any, block: Block) -> bool:
    """If its one reader is no larger than it, no element is then computed twice."""
    readers = schedule.get_consumers(block)
    if len(readers) != 1 or _loops(schedule, block)[1]:
        return False
    own, theirs = (_iterations(schedule, schedule.get_loops(b)) for b in (block, readers[0]))
    return theirs <= own


def _split(schedule: Any, loop: Loop, most: int) -> list[Loop]:
    """By the largest divisor, so that the inner loop needs no test of its bounds."""
    extent = _iterations(schedule, [loop])
    inner = next(size for size in range(most, 0, -1) if extent % size == 0)
    return list(schedule.split(loop, [None, inner]))


def _vectorise(schedule: Any, block: Block) -> None:
    *outer, last = loops = schedule.get_loops(block)
    is_large = _iterations(schedule, loops) >= _WORTH_THREADS
    rest, lanes = _split(schedule, last, _TILE_COLUMNS)
    schedule.vectorize(lanes)
    if is_large:
        schedule.parallel(schedule.fuse(*outer, rest))


def _tile(schedule: Any, block: Block) -> None:
    """A tile of the result is summed in registers, and each thread takes whole columns of tiles."""
    spatial, summed = _loops(schedule, block)
    is_large = _iterations(schedule, spatial + summed) >= _WORTH_THREADS
    if len(spatial) == 1:
        spatial = [schedule.add_unit_loop(spatial[0]), *spatial]
    store = schedule.cache_write(block, 0, "local")
    *outer, row, column = spatial
    tile_row, row = _split(schedule, row, _TILE_ROWS)
    tile_column, column = _split(schedule, column, _TILE_COLUMNS)
    schedule.reorder(tile_column, *outer, tile_row, *summed, row, column)
    schedule.reverse_compute_at(store, tile_row, preserve_unit_loops=True)
    schedule.vectorize(schedule.get_loops(store)[-1])
    _pack_weights(schedule, block, tile_column)
    schedule.unroll(row)
    schedule.vectorize(column)
    if is_large:
        schedule.parallel(tile_column)
    schedule.decompose_reduction(block, summed[0])


def _pack_weights(schedule: Any, block: Block, tile_column: Loop) -> None:
    """Copy together the columns of a product's second factor that a column of tiles reads.

    In place they lie a whole row apart, often a power of two, and evict each other from the cache.
    """
    if len(schedule.get(block).reads) == 2:
        copy = schedule.cache_read(block, 1, "global")
        schedule.compute_at(copy, tile_column)
