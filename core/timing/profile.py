"""Where onnxruntime spends its time, with its fused nodes traced back to ours."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import onnx_ir as ir

from ..backends.worker import Progress, call_in_worker
from ..ops import Trait, is_kind
from ..ops.onnxruntime_schemas import has_onnxruntime
from ..support.errors import RunError, install_command
from .files import Subject, as_files
from .in_worker import RuntimeNode, profile_file

# In onnxruntime's blocked layout a node is named after the tensor that it stands for, and a
# convolution's fourth input is a residual that it adds.
_BLOCKED_SUFFIX = "_nchwc"
_RESIDUAL_INPUT = 3


class Kernel(NamedTuple):
    """One of onnxruntime's nodes, and those of ours that it stands for, the dearest first."""

    op_type: str
    nodes: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Profile:
    kernels: tuple[Kernel, ...]  # the slowest first

    @property
    def total_seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    @cached_property
    def seconds(self) -> dict[str, float]:
        """By node. A fused kernel's time goes to its dearest node."""
        return {kernel.nodes[0]: kernel.seconds for kernel in self.kernels if kernel.nodes}

    def kernel_of(self, node: str) -> Kernel | None:
        return next((kernel for kernel in self.kernels if node in kernel.nodes), None)

    def by_operator(self) -> list[tuple[str, float]]:
        return _ranked((kernel.op_type, kernel.seconds) for kernel in self.kernels)

    def by_block(self, blocks: Mapping[str, Sequence[str]]) -> list[tuple[str, float]]:
        """`blocks` gives those around each node."""
        times = self.seconds.items()
        return _ranked((block, t) for node, t in times for block in blocks.get(node, ()))

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"operator": kernel.op_type, "nodes": list(kernel.nodes), "ms": 1e3 * kernel.seconds}
            for kernel in self.kernels
        ]


def _ranked(times: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    """The sum for each name, the largest first."""
    totals: dict[str, float] = {}
    for name, seconds in times:
        totals[name] = totals.get(name, 0) + seconds
    return sorted(totals.items(), key=lambda entry: -entry[1])


def profile_model(
    model: ir.Model,
    inputs: Mapping[str, Any],
    flops: Mapping[str, int | None],
    threads: int | None = None,
    progress: Progress = lambda share: None,
) -> Profile:
    """`flops`, by node, tell which node of a fused kernel is the dearest."""
    if not has_onnxruntime():
        raise RunError(f"A profile needs onnxruntime: {install_command('onnxruntime')}")
    with as_files([Subject("the model", model, inputs)], threads, progress) as (entrant,):
        ran = call_in_worker(profile_file, entrant, threads, progress=progress)
    kernels = []
    for runtime_node, nodes, seconds in _traced(model.graph, ran):
        names = sorted((str(node.name) for node in nodes), key=lambda name: -(flops.get(name) or 0))
        kernels.append(Kernel(runtime_node.op_type, tuple(names), seconds))
    return Profile(tuple(sorted(kernels, key=lambda kernel: -kernel.seconds)))


def _traced(
    graph: ir.Graph, ran: Sequence[RuntimeNode]
) -> Iterable[tuple[RuntimeNode, list[ir.Node], float]]:
    """onnxruntime keeps the names of the tensors between its nodes, so those mark the borders."""
    ours = {str(value.name): value for node in graph for value in node.outputs if value.name}
    ends: dict[ir.Value, int] = {}
    for position, node in enumerate(ran):
        for name in (*node.outputs, node.name.removesuffix(_BLOCKED_SUFFIX)):
            if name in ours and (name in node.outputs or name != node.name):
                ends.setdefault(ours[name], position)
    for value, position in list(ends.items()):
        node = ran[position]
        if node.name.endswith(_BLOCKED_SUFFIX) and len(node.inputs) > _RESIDUAL_INPUT:
            ends |= dict.fromkeys(_elementwise_after(value, ends), position)
    # What it has folded into weights takes no time in any kernel.
    borders = {ours[name] for node in ran for name in node.inputs if name in ours} | ends.keys()
    members = _members(graph, ends, borders)
    # A node of its own making, such as a change of layout, counts with the one that it serves.
    seconds = [node.seconds for node in ran]
    reader = {name: position for position, node in enumerate(ran) for name in node.inputs}
    for position, node in enumerate(ran):
        served = next((reader[name] for name in node.outputs if name in reader), None)
        if position in members or served is None:
            yield node, members.get(position, []), seconds[position]
        else:
            seconds[served] += seconds[position]


def _elementwise_after(value: ir.Value, ends: Mapping[ir.Value, int]) -> Iterable[ir.Value]:
    while len(readers := value.consumers()) == 1 and is_kind(readers[0], Trait.ELEMENTWISE):
        if (value := readers[0].outputs[0]) in ends:
            return
        yield value


def _members(
    graph: ir.Graph, ends: Mapping[ir.Value, int], borders: set[ir.Value]
) -> dict[int, list[ir.Node]]:
    """Our nodes that compute on the inputs, by the position of the kernel that they end up in."""
    varying = {value for value in graph.inputs if not value.is_initializer()}
    for node in graph:
        if not varying.isdisjoint(node.inputs) and not is_kind(node, Trait.MEASURES):
            varying.update(node.outputs)
    owner: dict[ir.Node, int] = {}
    for node in reversed(graph):
        inner = (v for v in node.outputs if v in varying and v not in borders)
        found = [ends[value] for value in node.outputs if value in ends]
        found += [owner[n] for value in inner for n in value.consumers() if n in owner]
        if found:
            owner[node] = found[0]
    members: dict[int, list[ir.Node]] = {}
    for node, position in reversed(owner.items()):
        members.setdefault(position, []).append(node)
    return members
