"""If, Loop, Scan and SequenceMap."""

from dataclasses import replace

import onnx_ir as ir

from ...ops import Trait, is_kind
from ...symbolic.algebra import maximum
from ...symbolic.expr import ONE, Expr
from ..inference.carried import Loop
from ..inference.hull import hull
from ..inference.info import Contents, TensorInfo, span_of
from ..inference.op import Op, ShapeError
from ..inference.registry import shape_rule
from .bags import note_bag_indices
from .sequences import any_item, contents_of

_NO_LIMIT = 2**31 - 1  # exporters write `while` as a loop of the largest integer


@shape_rule("If")
def if_else(op: Op) -> list[TensorInfo]:
    condition, options = op.scalar(0), []
    for name, never_with in (("then_branch", 0), ("else_branch", 1)):
        is_dead = condition == never_with
        # What a branch that never runs would demand, or fail on, is of no account.
        findings = replace(op.scope.findings, constraints={}, problems={}) if is_dead else None
        scope = op.scope.nested(f"{op.node.name}/{name}", findings)
        scope.never_runs = is_dead
        outputs = scope.infer_graph(op.required(name), [])
        if len(outputs) != len(op.node.outputs):
            raise ShapeError(f"its {name} has {len(outputs)} outputs, not {len(op.node.outputs)}")
        op.bodies += (scope,)
        op.caveats = op.caveats.merge(scope.output_caveats())
        if not is_dead:
            options.append(outputs)
    return [hull(both, op.at_most, str(i)) for i, both in enumerate(zip(*options, strict=True))]


@shape_rule("Loop")
def loop(op: Op) -> list[TensorInfo]:
    body: ir.Graph = op.required("body")
    count, most = op.scalar(0), _most_trips(op)
    starts_true = not op.has(1) or op.scalar(1) == 1
    _note_embedding_bag(op, body)

    def settle(repeats: Expr, condition: TensorInfo) -> Loop:
        number = op.at_most("iteration", maximum(repeats - 1, 0))
        counter = TensorInfo(ir.DataType.INT64, _single(body, 0), (number,))
        starts = [condition, *(op[index] for index in range(2, len(op.inputs)))]
        return Loop(op, body, repeats, starts, before=[counter], varying=number.symbols)

    # A loop that always runs to its count has exact sizes, so try that first.
    true = TensorInfo(ir.DataType.BOOL, _single(body, 1), (ONE,))
    run = settle(most, true) if count and most and starts_true else None
    if run is None or not run.keeps_true():
        trips = op.fresh("trips", most)
        if starts_true and (not op.has(0) or (count and op.knows(count - 1))):
            op.learn(trips - 1)
        run = settle(trips, true.without_values())
    finals, stacked = run.finish()
    return finals[1:] + [run.stack(index, info, 0) for index, info in enumerate(stacked)]


def _most_trips(op: Op) -> Expr | None:
    most = op.scalar(0) or span_of(op[0]).high
    if most is None or most.offset >= _NO_LIMIT:
        return None
    return most if op.knows(most) else maximum(most, 0)


def _single(body: ir.Graph, index: int) -> tuple[Expr, ...]:
    """The counter and the condition are scalars, or lists of one if the body declares that."""
    declared = body.inputs[index].shape
    return (ONE,) if declared is not None and len(declared) == 1 else ()


def _note_embedding_bag(op: Op, body: ir.Graph) -> None:
    """PyTorch exports EmbeddingBag as a loop that slices the indices and looks the slice up."""
    for node in body:
        indices = node.inputs[1] if node.op_type == "Gather" and len(node.inputs) == 2 else None
        cut = indices.producer() if indices else None
        if cut is None or cut.op_type != "Slice" or not cut.inputs or cut.inputs[0] is None:
            continue
        is_reduced = any(is_kind(user, Trait.REDUCES, "Mul") for user in node.successors())
        sizes = op.scope.info(cut.inputs[0]).sizes
        if is_reduced and cut.inputs[0].graph is not body and sizes and len(sizes) == 1:
            note_bag_indices(op, sizes[0], op.scalar(0))


@shape_rule("Scan")
def scan(op: Op) -> list[TensorInfo]:
    scanned = op.required("num_scan_inputs")
    if not 0 < scanned <= len(op.inputs):
        raise ShapeError(f"it cannot scan {scanned} of them")
    if op.opset < 9:
        return _batched_scan(op)
    carried = len(op.inputs) - scanned
    length, slices = None, []
    for index, axis in enumerate(op.attr("scan_input_axes") or [0] * scanned, carried):
        sizes = op[index].sizes
        if sizes is not None:
            axis = op.axis(axis, len(sizes))
            length = op.equal(length or sizes[axis], sizes[axis], "scanned lengths")
            sizes = sizes[:axis] + sizes[axis + 1 :]
        slices.append(TensorInfo(op[index].dtype, sizes))
    starts = [op[index] for index in range(carried)]
    run = Loop(op, op.required("body"), length or op.fresh("trips"), starts, after=slices)
    finals, stacked = run.finish()
    axes = op.attr("scan_output_axes") or [0] * len(stacked)
    return finals + [run.stack(index, info, axes[index]) for index, info in enumerate(stacked)]


def _batched_scan(op: Op) -> list[TensorInfo]:
    """In opset 8, the first input lists lengths and every other has a batch axis in front."""
    first_scanned = len(op.inputs) - op.required("num_scan_inputs")
    batch, length = op.sizes(first_scanned)[:2]
    starts = [op.tensor(op.sizes(i)[1:], op[i].dtype) for i in range(1, first_scanned)]
    slices = [op.tensor(op.sizes(i)[2:], op[i].dtype) for i in range(first_scanned, len(op.inputs))]
    run = Loop(op, op.required("body"), length, starts, after=slices)
    finals, stacked = run.finish()
    op.repeats = batch * length
    results = finals + [run.stack(index, info, 0) for index, info in enumerate(stacked)]
    return [TensorInfo(r.dtype, None if r.sizes is None else (batch, *r.sizes)) for r in results]


@shape_rule("SequenceMap")
def sequence_map(op: Op) -> list[TensorInfo]:
    length = contents_of(op).length
    items = [
        any_item(op, info.contents, f"item{index}_") if info and info.contents else op[index]
        for index, info in enumerate(op.inputs)
    ]
    ragged_sizes = [
        (item.sizes or ())[axis]
        for item, info in zip(items, op.inputs, strict=True)
        for axis in (info.contents.ragged if info and info.contents else ())
    ]
    varying = [name for size in ragged_sizes for name in size.symbols]
    run = Loop(op, op.required("body"), length, [], after=items, varying=varying)
    results = []
    for index, info in enumerate(run.finish()[1]):
        sizes = info.sizes and tuple(
            run.bound(size) or op.fresh(f"{index}_{axis}") for axis, size in enumerate(info.sizes)
        )
        ragged = frozenset(axis for axis, size in enumerate(info.sizes or ()) if run.varies(size))
        results.append(TensorInfo(contents=Contents(length, TensorInfo(info.dtype, sizes), ragged)))
    return results
