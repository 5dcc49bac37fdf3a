"""What there is to say about the groups of a partitioned model, before a run and after one."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import onnx_ir as ir

from ..backends.execution import OffloadingPlan
from ..domains.groups import assumptions_of, group_calls
from ..inputs import describe_inputs
from ..model import operator_name, to_bytes
from ..model.graphs import nested_nodes
from ..runtime import Plan
from ..runtime.comparing import Difference, compare_outputs
from ..shapes import Bounds, BoundShapes
from .cutting import is_constant
from .execution import GroupRun
from .groups import boundary_inputs, group_model, handed_weights
from .slicing import BorderSizes

_WORTH_REPEATING = 3.0  # seconds; a shorter first run is mostly warming up


class Group:
    """Sizes are at the bounds, and None where unbounded."""

    def __init__(self, call: ir.Node, backend: str, bound: BoundShapes) -> None:
        self.name, self.backend, self.call, self.bound = str(call.name), backend, call, bound
        body = bound.model.functions[call.op_identifier()].graph
        self.nodes = [str(node.name) for node in nested_nodes(body)]
        operators = [node for node in body if not is_constant(node)]
        self.first_node = str(operators[0].name) if operators else self.name
        self.operators = Counter(map(operator_name, operators))
        self.assumptions = assumptions_of(call)
        self.flops = bound.node_flops.get(self.name)
        self.inputs = boundary_inputs(call)
        self.outputs = [value for value in call.outputs if value.name]
        self.weights = handed_weights(call) + [n.outputs[0] for n in body if is_constant(n)]

    def bytes_of(self, values: Iterable[ir.Value]) -> int | None:
        sizes = [self.bound[value].bytes for value in values]
        return None if None in sizes else sum(size or 0 for size in sizes)

    @cached_property
    def layout(self) -> BorderSizes:
        return BorderSizes(self.bound, self.call)

    def export(self) -> bytes:
        """The group as a model of its own, with its dynamic axes."""
        return to_bytes(group_model(self.bound.model, self.call, self.bound.shapes))


def find_groups(bound: BoundShapes) -> list[Group]:
    return [Group(call, name, bound) for call, name in group_calls(bound.model).items()]


@dataclass(frozen=True)
class Measurement:
    """A run on the backends, beside one on NumPy alone."""

    inputs: str
    groups: dict[str, GroupRun]
    split_seconds: float  # without compiling
    numpy_seconds: float
    differences: list[Difference]


def measure(
    model: ir.Model, inputs: Mapping[str, Any], bounds: Bounds, progress: Callable[[float], None]
) -> Measurement:
    """`progress` gets the share of the groups that have run, and cancels by raising."""
    groups: dict[str, GroupRun] = {}
    count = len(group_calls(model)) + 1

    def record(outcome: GroupRun) -> None:
        first = groups.get(outcome.node, outcome)
        groups[outcome.node] = replace(outcome, compile_seconds=first.compile_seconds)

    def timed(plan: Plan) -> tuple[dict[str, Any], float]:
        def run() -> tuple[dict[str, Any], float]:
            start, compiled = perf_counter(), _compile_seconds(groups)
            outputs = plan.run(inputs, hook=lambda _: progress(len(groups) / count))
            return outputs, perf_counter() - start - (_compile_seconds(groups) - compiled)

        first = run()
        return run() if first[1] < _WORTH_REPEATING else first

    split, split_seconds = timed(OffloadingPlan(model, bounds=bounds, on_group=record))
    whole, numpy_seconds = timed(Plan(model))
    differences = compare_outputs(whole, split)
    return Measurement(describe_inputs(inputs), groups, split_seconds, numpy_seconds, differences)


def _compile_seconds(groups: Mapping[str, GroupRun]) -> float:
    return sum(outcome.compile_seconds for outcome in groups.values())
