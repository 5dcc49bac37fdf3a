"""The roofline model: a node takes as long as its FLOPs or its bytes do, whichever is slower."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ...support.errors import InputError
from .costs import Work

Limit = Literal["memory", "compute"]
LIMITS = 1e-3, 1e9  # of either figure of a machine
CAVEAT = (
    "This is a model, not a measurement. It takes every byte to come from memory, with no cache, "
    "and every kernel to reach one of the two limits."
)


@dataclass(frozen=True)
class Machine:
    """The defaults are round figures for a laptop's processor in float32."""

    gflops: float = 500.0  # 10⁹ FLOPs a second
    bandwidth: float = 50.0  # 10⁹ bytes a second

    def __post_init__(self) -> None:
        for unit, limit in (("GFLOP/s", self.gflops), ("GB/s", self.bandwidth)):
            if not LIMITS[0] <= limit <= LIMITS[1]:
                raise InputError(f"A machine's {unit} must be from 0.001 to 10⁹, not {limit:g}.")

    @property
    def ridge(self) -> float:
        """The FLOPs per byte from which a node is bound by compute."""
        return self.gflops / self.bandwidth

    def limit(self, work: Work) -> Limit:
        return "compute" if work.flops >= self.ridge * work.bytes and work.flops else "memory"

    def seconds(self, work: Work) -> float:
        return max(work.flops / self.gflops, work.bytes / self.bandwidth) / 1e9

    def __str__(self) -> str:
        return f"{self.gflops:,.10g} GFLOP/s and {self.bandwidth:,.10g} GB/s"


@dataclass(frozen=True)
class Roofline:
    """What some nodes would cost on a machine, if they ran one after another."""

    machine: Machine
    nodes: list[Work]
    left_out: list[str]  # the ids of nodes whose FLOPs or bytes are not known

    @property
    def flops(self) -> int:
        return sum(work.flops for work in self.nodes)

    @property
    def bytes(self) -> int:
        return sum(work.bytes for work in self.nodes)

    @property
    def flops_per_byte(self) -> float:
        return self.flops / self.bytes if self.bytes else 0

    @property
    def seconds(self) -> float:
        return math.fsum(map(self.machine.seconds, self.nodes))

    @property
    def memory_share(self) -> float:
        """Of the time, that of the nodes that are bound by memory."""
        waiting = (work for work in self.nodes if self.machine.limit(work) == "memory")
        return self.of(waiting).seconds / (self.seconds or 1)

    def of(self, nodes: Iterable[Work]) -> Roofline:
        return Roofline(self.machine, list(nodes), [])

    def by_operator(self) -> dict[str, Roofline]:
        """The slowest first, and without those that cost nothing."""
        groups = defaultdict(list)
        for work in self.nodes:
            if work.flops or work.bytes:
                groups[work.operator].append(work)
        parts = {operator: self.of(nodes) for operator, nodes in groups.items()}
        return dict(sorted(parts.items(), key=lambda part: -part[1].seconds))

    def to_json(self) -> dict[str, Any]:
        machine = self.machine
        return {
            "flops": self.flops,
            "bytes": self.bytes,
            "seconds": self.seconds,
            "memory_share": self.memory_share,
            "left_out": self.left_out,
            "nodes": {
                work.node: {"flops": work.flops, "bytes": work.bytes, "limit": machine.limit(work)}
                for work in self.nodes
            },
        }


def roofline_of(run: Iterable[tuple[str, Work | None]], machine: Machine) -> Roofline:
    """A node of a function counts once, with the work of all its calls."""
    known: dict[str, Work] = {}
    left_out: dict[str, None] = {}
    for node, work in run:
        if work is None:
            left_out[node] = None
        elif (earlier := known.get(node)) is None:
            known[node] = work
        else:
            known[node] = work._replace(
                flops=earlier.flops + work.flops, bytes=earlier.bytes + work.bytes
            )
    return Roofline(machine, list(known.values()), list(left_out))
