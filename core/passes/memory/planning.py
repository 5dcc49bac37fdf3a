"""What `order-for-memory` will do to a model, by node id."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import onnx_ir as ir

from ...model.graphs import nested_nodes, put_in_order, read_values
from ...model.scopes import ModelIndex
from ...ops import why_unrepeatable
from ...shapes import Bounds, BoundShapes, bound_shapes, infer_shapes
from ...shapes.bounds.labels import sizes_label, why_unbounded
from ...shapes.bounds.memory import Schedule
from ...support.text import format_bytes
from .dataflow import Dataflow, Tensor
from .search import find_order


class Reordering(NamedTuple):
    """Of one stretch of a graph. Each can be made or left out by itself."""

    old: list[str]
    new: list[str]
    moved: list[str]  # the fewest nodes whose moves turn the one order into the other
    constants: list[str]  # the Constant nodes that lay among them, and now go first
    peak: str  # where most bytes were live
    height: int  # how many
    saved: int


class Plan(NamedTuple):
    reorderings: list[Reordering]
    outcome: str  # what becomes of the model's peak, in sentences
    node: str | None  # which those are about
    is_bounded: bool = True


class _GraphPlan(NamedTuple):
    reorderings: list[Reordering]
    peak: int
    least: int  # no order has a lower peak


def plan_order(model: ir.Model, bounds: Bounds, skipped: Collection[str]) -> Plan:
    """The reorderings at the `skipped` nodes are in the plan, and left out of its outcome."""
    bound = _bound(model, bounds)
    if not bound.timeline:
        return Plan([], "", None)
    if (old := bound.peak_bytes) is None:
        node = next(node for node, live in bound.timeline if live is None)
        return Plan([], f"Kept the order: {why_unbounded(bound)}.", node, is_bounded=False)
    reorderings, _, least = _plan_graph(bound.schedule, bound)
    # Inference uses what earlier nodes have demanded, so a size can depend on the order.
    made = [each for each in reorderings if each.peak not in skipped]
    new = _bound(_reordered(model, made), bounds).peak_bytes if made else old
    if new is None or new > old:
        new, reorderings = old, []
    change = f"falls from {format_bytes(old)} to" if new < old else "stays at"
    room = f"more than {format_bytes(new - least)} " if new > least else ""
    outcome = (
        f"{'' if reorderings else 'Kept the order. '}The peak {change} {format_bytes(new)}, "
        f"{sizes_label(bound)}. No order gets {room}below that."
    )
    return Plan(reorderings, outcome, bound.peak_node)


def _bound(model: ir.Model, bounds: Bounds) -> BoundShapes:
    return bound_shapes(model, infer_shapes(model, bounds.hints), bounds)


def _reordered(model: ir.Model, reorderings: Sequence[Reordering]) -> ir.Model:
    copy = model.clone()
    nodes = ModelIndex(copy).nodes
    for each in reorderings:
        put_in_order([nodes[name] for name in (*each.constants, *each.new)])
    return copy


def _plan_graph(schedule: Schedule, bound: BoundShapes) -> _GraphPlan:
    """The bodies come first, since a lower peak in one never hurts the graph around it."""
    if schedule.in_function or not schedule.nodes:
        peak = schedule.peak(bound.bytes_of) or 0
        return _GraphPlan([], peak, peak)
    tensors = _tensors(schedule, bound)
    made: defaultdict[int | None, int] = defaultdict(int)
    for tensor in tensors:
        made[tensor.maker] += tensor.size
    inner = {
        step: [_plan_graph(body, bound) for body in bodies]
        for step, bodies in schedule.bodies.items()
    }

    def room(step: int, peaks: Iterable[int]) -> int:
        return schedule.room_for_body(step, max(peaks, default=0), made[step])

    steps = range(len(schedule.nodes))
    scratch = [room(step, (body.peak for body in inner.get(step, ()))) for step in steps]
    flow = Dataflow(_predecessors(schedule, bound.model), scratch, tensors)
    order, least = find_order(flow)
    live = dict(zip(order, flow.live(order), strict=True))
    peak, reorderings, doubt = max(live.values()), [], 0
    for step, plans in inner.items():
        for body, plan in zip(schedule.bodies[step], plans, strict=True):
            as_it_was = room(step, [body.peak(bound.bytes_of) or 0])
            if live[step] - scratch[step] + as_it_was > peak:
                reorderings += plan.reorderings
        doubt = max(doubt, scratch[step] - room(step, (plan.least for plan in plans)))
    return _GraphPlan([*reorderings, *_stretches(schedule, flow, order)], peak, least - doubt)


def _tensors(schedule: Schedule, bound: BoundShapes) -> list[Tensor]:
    readers, sizes = defaultdict(list), schedule.sizes(bound.bytes_of)
    for step, node in enumerate(schedule.nodes):
        for value in set(read_values(node)):
            readers[value].append(step)
    return [
        Tensor(
            sizes[shape] or 0,
            None if value.producer() is None else first,
            readers[value],
            value in schedule.kept,
        )
        for value, shape, first, _ in schedule.lifetimes
    ]


def _predecessors(schedule: Schedule, model: ir.Model) -> list[list[int]]:
    """Nodes whose results may vary keep their order too: they may share a random generator."""
    step_of: dict[ir.Node | None, int] = {node: step for step, node in enumerate(schedule.nodes)}
    before = [
        {step_of[value.producer()] for value in read_values(node) if value.producer() in step_of}
        for node in schedule.nodes
    ]
    varying = [
        step
        for step, node in enumerate(schedule.nodes)
        if any(why_unrepeatable(each, model) for each in nested_nodes([node]))
    ]
    for earlier, later in pairwise(varying):
        before[later].add(earlier)
    return [sorted(each) for each in before]


def _stretches(schedule: Schedule, flow: Dataflow, order: list[int]) -> Iterator[Reordering]:
    """The new order, cut wherever the same nodes have run as in the old.

    A stretch that was no higher than the new peak is left as it is.
    """
    old, new = flow.live(range(len(flow))), flow.live(order)
    nodes, peak = list(schedule.graph), max(new)
    place = {node: position for position, node in enumerate(nodes)}
    names = [str(node.name) for node in schedule.nodes]
    ends = [step + 1 for step, latest in enumerate(accumulate(order, max)) if latest == step]
    for start, end in pairwise([0, *ends]):
        if (height := max(old[start:end])) > peak:
            own = schedule.nodes[start:end]
            constants = set(nodes[place[own[0]] : place[own[-1]]]).difference(own)
            yield Reordering(
                names[start:end],
                [names[step] for step in order[start:end]],
                [names[step] for step in _out_of_order(order[start:end])],
                [str(node.name) for node in sorted(constants, key=place.__getitem__)],
                names[old.index(height, start)],
                height,
                height - max(new[start:end]),
            )


def _out_of_order(numbers: list[int]) -> list[int]:
    """All but a longest rising subsequence."""
    tails: list[int] = []  # the least number that ends a rising run of each length
    previous: dict[int, int | None] = {}
    for number in numbers:
        length = bisect_left(tails, number)
        previous[number] = tails[length - 1] if length else None
        tails[length : length + 1] = [number]
    staying: set[int] = set()
    last: int | None = tails[-1]
    while last is not None:
        staying.add(last)
        last = previous[last]
    return [number for number in numbers if number not in staying]
