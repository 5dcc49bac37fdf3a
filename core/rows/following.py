"""Following an input's axis through a model, and planning what must change for another size.

The model's shapes at the old size say what each tensor is. At the new size it is one of:

- the same as before;
- a tensor of *rows*, with one axis grown, in which each row holds what it would have held alone;
- a small tensor that *counts rows*, such as a shape.

With a single row, a Reshape to `[1, 1, 768]` leaves open which 1 is the row. The likeliest is
taken, and if a later node then mixes the rows, the walk goes back to that choice.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import onnx_ir as ir

from ..model.graphs import nested_nodes, read_values, subgraphs_of
from ..ops import Trait, is_kind, is_random
from ..shapes.inference.info import TensorInfo
from ..shapes.inference.op import NotKnownError, Op, ShapeError
from ..shapes.inference.scope import Scope
from ..symbolic.expr import ONE, Expr
from .by_rule import follow_by_rule
from .control import follow_if, follow_loop, follow_scan
from .lookups import follow_lookup, follow_scatter, is_lookup_by_row
from .mends import Mend
from .reshapes import follow_reshape
from .rules import rule_for
from .sized import keep_old_sizes, mend_expand, mend_resize, mend_slice
from .step import NO_SHAPE, LostError, Resizing, Step, Track

Tracks = dict[ir.Value, Track]  # of the tensors that change
_Demand = Callable[[ir.Value, ir.Node, Track], None]  # of an output, which the node gives

# Going back stops at this many visits for each node, and some to spare for a small graph.
_VISITS_PER_NODE, _SPARE_VISITS = 16, 4096
_CONTROL = {"If": follow_if, "Loop": follow_loop, "Scan": follow_scan}
_MENDS = {"Expand": mend_expand, "Resize": mend_resize, "Slice": mend_slice}


@dataclass
class Plan:
    """What must change. It holds only once no node is left to be opened."""

    mends: dict[ir.Node, list[Mend]] = field(default_factory=dict)  # by the node that needs them
    # The ids of calls whose functions would need mending, and of Ifs with a branch that never runs.
    to_open: set[str] = field(default_factory=set)
    functions: set[ir.Graph] = field(default_factory=set)  # whose declarations are now stale
    tracks: Tracks = field(default_factory=dict)  # of the main graph and its subgraphs

    def all_mends(self) -> list[Mend]:
        return [mend for mends in self.mends.values() for mend in mends]


@dataclass
class _Choice:
    position: int  # in the main graph
    options: int
    taken: int = 0


def plan_resizing(scope: Scope, axes: Mapping[ir.Value, int], resizing: Resizing) -> Plan:
    """`scope` is the main graph's at the old size. Raises LostError, naming the node."""
    plan = _Follower(scope, resizing).plan(axes, [_require_plain_output])
    assert scope.graph is not None
    outputs = filter(None, map(plan.tracks.get, scope.graph.outputs))
    if any(_is_astray(track, resizing) for track in outputs):
        with suppress(LostError):
            demands: list[_Demand] = [_require_plain_output, partial(_require_home, resizing)]
            return _Follower(scope, resizing).plan(axes, demands)
    return plan


class _Follower:
    def __init__(self, scope: Scope, resizing: Resizing) -> None:
        self._scope, self._resizing = scope, resizing
        run, name = scope.run, resizing.name
        # A later generation, so that no size that a node settles is taken for its old one.
        self._run = replace(
            run,
            inputs=run.inputs | {name: resizing.count},
            assumable=run.assumable | {name},
            generation=run.generation + 1,
        )
        self._work: list[Plan] = []  # what each node of the main graph has added
        self._choices: list[_Choice] = []
        self._choices_met = self._visits = self._trials = 0

    def plan(self, axes: Mapping[ir.Value, int], demands: Sequence[_Demand]) -> Plan:
        tracks: Tracks = {}
        for value, axis in axes.items():
            old = self._scope.info(value)
            sizes = [
                self._resizing.count if at == axis else n for at, n in enumerate(old.sizes or ())
            ]
            tracks[value] = Track(TensorInfo(old.dtype, tuple(sizes)), axis)
        furthest: tuple[int, LostError] | None = None
        nodes = sum(1 for _ in nested_nodes(self._scope.graph or ()))
        budget = _VISITS_PER_NODE * nodes + _SPARE_VISITS
        while True:
            try:
                self._walk_on(tracks, demands)
                break
            except LostError as error:
                if furthest is None or len(self._work) > furthest[0]:
                    furthest = len(self._work), error
                if self._visits > budget or not self._go_back(error):
                    raise furthest[1] from None
        plan = Plan(tracks=tracks)
        for work in self._work:
            plan.mends |= work.mends
            plan.to_open |= work.to_open
            plan.functions |= work.functions
        return plan

    def _walk_on(self, tracks: Tracks, demands: Sequence[_Demand]) -> None:
        ops = self._scope.ops
        while len(self._work) < len(ops):
            self._work.append(Plan())
            self._visit(ops[len(self._work) - 1], tracks)
        self._work.append(Plan())  # so that a fault in an output counts as the furthest
        assert self._scope.graph is not None
        for value in self._scope.graph.outputs:
            if (track := tracks.get(value)) and (node := value.producer()):
                for demand in demands:
                    demand(value, node, track)

    def _choose(self, options: int) -> tuple[int, tuple[int, ...]]:
        """The option to take, and the choice's number if it is one."""
        if options == 1:
            return 0, ()
        number, self._choices_met = self._choices_met, self._choices_met + 1
        if number == len(self._choices):
            self._choices.append(_Choice(len(self._work) - 1, options))
        return min(self._choices[number].taken, options - 1), (number,)

    def _go_back(self, error: LostError) -> bool:
        """Take the next option at the last choice that led to the error, if one is left."""
        for number in reversed(error.choices):
            choice = self._choices[number]
            if choice.taken + 1 < choice.options:
                choice.taken += 1
                del self._choices[number + 1 :], self._work[choice.position :]
                while number and self._choices[number - 1].position == choice.position:
                    number -= 1
                self._choices_met = number
                return True
        return False

    def _visit(self, op: Op, tracks: Tracks) -> None:
        self._visits += 1
        node, results = op.node, []
        # CastLike reads only the type of its second input.
        read = node.inputs[:1] if is_kind(node, "CastLike") else read_values(node)
        if any(value in tracks for value in read):
            changed: dict[ir.Value | None, Track] = {
                value: tracks[value] for value in read if value in tracks
            }
            pairs = zip(node.inputs, op.inputs, strict=True)
            inputs = [None if old is None else changed.get(v, Track(old)) for v, old in pairs]
            scope, is_trial = replace(op.scope, run=self._run), self._trials > 0
            step = Step(op, node, inputs, self._resizing, scope, self._choose, is_trial)
            try:
                results = self._follow(step, tracks)
            except (NotKnownError, ShapeError):
                raise step.lost(NO_SHAPE) from None
            self._note(step)
        for position, value in enumerate(node.outputs):
            if position < len(results) and results[position].is_changed:
                tracks[value] = results[position]
            else:
                tracks.pop(value, None)

    def _note(self, step: Step) -> None:
        work, op = self._work[-1], step.op
        has_dead_branch = any(body.never_runs for body in op.bodies)
        if has_dead_branch or (op.scope.calls and step.mends):
            work.to_open.add(op.scope.blame(op.node))
        else:
            work.mends[op.node] = step.mends  # a loop's body may be visited again

    def _follow(self, step: Step, tracks: Tracks) -> list[Track]:
        node = step.node
        if is_kind(node, *_CONTROL) and step.op.bodies:
            return _CONTROL[node.op_type](step, partial(self._enter, tracks))
        if step.op.bodies and step.op.bodies[0].calls != step.op.scope.calls:
            (body,) = step.op.bodies
            self._work[-1].functions.update(filter(None, [body.graph]))
            if rule_for(node) is None:
                return self._enter({}, body, step.inputs)
        if subgraphs_of(node):
            raise step.lost("is not known to keep rows apart")
        if not step.with_rows or is_kind(node, Trait.MEASURES):
            return _follow_sizes(step)
        if is_kind(node, Trait.RESHAPES) and step[0].axis is not None:
            return follow_reshape(step)
        if is_kind(node, "Gather", "GatherND") and is_lookup_by_row(step):
            return follow_lookup(step)
        if is_kind(node, "ScatterND"):
            return follow_scatter(step)
        if is_kind(node, *_MENDS):
            _MENDS[node.op_type](step)
        return follow_by_rule(step)

    def _enter(
        self, tracks: Tracks, body: Scope, inputs: Sequence[Track | None], is_trial: bool = False
    ) -> list[Track]:
        assert body.graph is not None
        for value, track in zip(body.graph.inputs, inputs, strict=False):
            tracks.pop(value, None)
            if track is not None and track.is_changed:
                tracks[value] = track
        self._trials += is_trial
        try:
            for op in body.ops:
                self._visit(op, tracks)
        finally:
            self._trials -= is_trial
        return [tracks.get(value) or Track(body.info(value)) for value in body.graph.outputs]


def _follow_sizes(step: Step) -> list[Track]:
    """A node that reads no row, only how many there are."""
    pairs = list(zip(step.op.outputs, step.infer(), strict=False))
    # Of a constant that still has the old size, inference takes the result to have it too.
    is_stretch = is_kind(step.node, "Expand", "Reshape", "Tile") and not step[0].is_changed
    if not is_stretch and all(
        old.sizes is not None and old.sizes == new.sizes for old, new in pairs
    ):
        if is_random(step.node):
            raise step.lost("computes with the number of rows")
        return [
            Track(old)
            if old.has_all_numbers and _numbers(old) == _numbers(new)
            else Track(new, None, True)
            for old, new in pairs
        ]
    try:
        return follow_by_rule(step)  # it makes rows, as an Expand to the batch does
    except LostError:
        if is_kind(step.node, Trait.RANDOM) or step.with_rows:
            raise
    keep_old_sizes(step)
    return []


def _numbers(info: TensorInfo) -> tuple[tuple[Expr | None, ...] | None, int]:
    return info.numbers, info.denominator


def _require_plain_output(value: ir.Value, node: ir.Node, track: Track) -> None:
    """Whoever reads an output must be able to cut it into rows."""
    output = f"the output '{value.name}'"
    if track.counts_rows:
        raise LostError(node, f"computes {output} from the number of rows")
    if track.squeezed_by is not None:
        raise LostError(track.squeezed_by, f"drops the axis, which {output} lacks", track.choices)
    if track.outer != 1:
        raise LostError(node, f"would interleave the rows in {output}", track.choices)


def _is_astray(output: Track, resizing: Resizing) -> bool:
    """Whether another choice might put an output's rows where the input has them, as is usual."""
    return bool(output.choices) and output.sizes[resizing.home : resizing.home + 1] == (ONE,)


def _require_home(resizing: Resizing, value: ir.Value, node: ir.Node, track: Track) -> None:
    if _is_astray(track, resizing):
        raise LostError(node, f"moves the rows in '{value.name}'", track.choices)
