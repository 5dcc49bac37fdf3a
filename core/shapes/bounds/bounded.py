"""A model's shapes under a user's bounds. Nothing here infers again."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from ...model import dtype_name, tensor_keys
from ...model.axes import axes_named
from ...model.graphs import defined_values
from ...model.maps import map_name
from ...support.text import format_bytes, format_count, or_unbounded, plural
from ...symbolic.expr import Expr
from ..inference.empty_inputs import Widened, widened_sizes
from ..inference.findings import Constraint, Problem
from ..inference.info import TensorInfo, dim_of
from ..inference.whole_model import Shapes
from .chosen import Bounds, dimensions_named
from .costs import Work, count_flops, work_in
from .decoding import Decoding
from .maxima import Basis, Kind, Maxima, SymbolBound, equal_groups, largest_that_fits
from .memory import Schedule, is_weight
from .parameters import count_parameters, total_parameters
from .quantization import Quantization, quantization_of
from .roofline import Machine, Roofline, roofline_of

if TYPE_CHECKING:
    from .arena import Arena


@dataclass(frozen=True)
class DimBound:
    expr: str
    exact: bool  # the formula is over the input symbols alone, and the size equals it
    max: int | None
    kind: Kind
    assumed: bool = False
    lost_at: str | None = None

    def to_json(self) -> dict[str, Any]:
        fields = {"expr": self.expr, "exact": self.exact, "max": self.max, "kind": str(self.kind)}
        return fields | ({"assumed": True} if self.assumed else {})


@dataclass(frozen=True)
class ContainerBound:
    """A sequence, an optional or a map."""

    type: str  # `sequence of map(int64, float32)`
    lengths: tuple[DimBound, ...]  # its own, and those of the containers in it
    items: str  # what the last length counts: "tensors" or "entries"


@dataclass(frozen=True)
class TensorBound:
    dtype: ir.DataType | None
    dims: tuple[DimBound, ...] | None
    bytes: int | None
    is_weight: bool
    quantization: Quantization | None
    lost_at: str | None  # the id of the node at which the bound was lost
    container: ContainerBound | None = None

    @property
    def type_name(self) -> str:
        """Empty if it is unknown."""
        if self.container is not None:
            return self.container.type
        return dtype_name(self.dtype) if self.dtype else ""

    @property
    def is_bounded(self) -> bool:
        if self.dims is None:
            return self.bytes is not None  # a container
        return all(dim.max is not None for dim in self.dims)

    def to_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "dtype": dtype_name(self.dtype) if self.dtype else None,
            "dims": None if self.dims is None else [dim.to_json() for dim in self.dims],
        }
        if self.container is not None:
            fields["type"] = self.container.type
            fields["lengths"] = [length.to_json() for length in self.container.lengths]
        if self.quantization is not None:
            fields |= self.quantization.to_json()
        return fields | ({"lost_at": self.lost_at} if self.lost_at else {})


def bound_shapes(model: ir.Model, shapes: Shapes, bounds: Bounds) -> BoundShapes:
    """`shapes` must be `infer_shapes(model, bounds.hints)`, and serves for all other bounds."""
    return BoundShapes(model, shapes, bounds)


class BoundShapes:
    """Maxima, memory and costs. Each part is worked out when it is first read."""

    def __init__(self, model: ir.Model, shapes: Shapes, bounds: Bounds) -> None:
        if shapes.visit is None:
            raise ValueError("Shapes inferred with assume=False are for passes, not for bounds.")
        self.model, self.shapes, self.bounds, self._visit = model, shapes, bounds, shapes.visit
        values = defined_values(model.graph) if shapes.hints else []
        self._hinted = [v for v in values if v.name in shapes.hints and not is_weight(v)]
        self._maxima = Maxima(shapes, bounds, {v.name or "": shapes[v] for v in self._hinted})
        self._dims: dict[tuple[Widened, bool], DimBound] = {}
        self._tensors: dict[ir.Value, TensorBound] = {}
        self._alike: dict[Hashable, TensorBound] = {}

    def __repr__(self) -> str:
        bounded = sum(tensor.is_bounded for tensor in self.tensors.values())
        return (
            f"{bounded:,} of {plural(len(self.tensors), 'tensor')} bounded. "
            f"Peak memory: {or_unbounded(self.peak_bytes, format_bytes)}. "
            f"FLOPs: {or_unbounded(self.flops, format_count)}."
        )

    @property
    def symbols(self) -> dict[str, SymbolBound]:
        return self._maxima.symbols

    def maximum(self, expr: Expr) -> int | None:
        return self._maxima.of(expr)

    def __getitem__(self, value: ir.Value) -> TensorBound:
        if value not in self._tensors:
            self._tensors[value] = self._tensor(value)
        return self._tensors[value]

    def _tensor(self, value: ir.Value) -> TensorBound:
        info, caveats = self.shapes[value], self.shapes.caveats(value)
        is_narrow = info.dtype not in (ir.DataType.FLOAT, ir.DataType.INT64)
        quantization = quantization_of(value) if is_narrow else None
        if caveats.nonempty or quantization:
            return self._measured(value, quantization)
        # Thousands of tensors share a few shapes.
        key = info.dtype, info.sizes, info.contents, caveats, is_weight(value)
        if (tensor := self._alike.get(key)) is None:
            tensor = self._alike[key] = self._measured(value, None)
        return tensor

    def _measured(self, value: ir.Value, quantization: Quantization | None) -> TensorBound:
        info, caveats = self.shapes[value], self.shapes.caveats(value)
        dims, container, lost_at = None, None, caveats.lost_at
        if info.sizes is not None:
            sizes = widened_sizes(self.model, self.shapes, value)
            dims = tuple(self._dim(size, caveats.assumed) for size in sizes)
            lost_at = next((dim.lost_at for dim in dims if dim.lost_at), None)
        elif info.contents is not None:
            container = self._container(info, caveats.assumed)
            lost_at = next((dim.lost_at for dim in container.lengths if dim.lost_at), None)
        size = self._maxima.bytes(info)
        return TensorBound(
            info.dtype, dims, size, is_weight(value), quantization, lost_at, container
        )

    def _container(self, info: TensorInfo, assumed: bool) -> ContainerBound:
        words, lengths = [], []
        while (contents := info.contents) is not None:
            lengths.append(self._dim(Widened(contents.length), assumed))
            info = contents.item
            if contents.key is not None:
                words.append(map_name(contents.key, info.dtype))
                return ContainerBound(" ".join(words), tuple(lengths), "entries")
            words.append("optional" if contents.is_optional else "sequence of")
        words.append(dtype_name(info.dtype) if info.dtype else "?")
        return ContainerBound(" ".join(words), tuple(lengths), "tensors")

    def _dim(self, widened: Widened, assumed: bool) -> DimBound:
        if (widened, assumed) not in self._dims:
            dim, bound = dim_of(widened.size), self._maxima.derive(widened.size)
            is_plain = all(self.shapes.symbols[name].is_input for name in widened.size.symbols)
            self._dims[widened, assumed] = DimBound(
                str(dim.expr),
                dim.exact and widened.exact and is_plain,
                bound.max,
                bound.kind,
                assumed or widened.assumed or bound.assumed,
                bound.lost_at,
            )
        return self._dims[widened, assumed]

    @cached_property
    def tensors(self) -> dict[str, TensorBound]:
        """Every tensor, by the keys of `tensor_keys`."""
        return {key: self[value] for value, key in tensor_keys(self.model).items()}

    # Memory

    def bytes_of(self, info: TensorInfo) -> int | None:
        return self._maxima.bytes(info)

    @property
    def schedule(self) -> Schedule:
        if self.shapes.schedule is None:
            caches = self.shapes.decoder.caches if self.shapes.decoder else ()
            self.shapes.schedule = Schedule(self._visit, held=[cache.given for cache in caches])
        return self.shapes.schedule

    @cached_property
    def timeline(self) -> list[tuple[str, int | None]]:
        """For each node of the main graph but the Constants: its id, and the live bytes."""
        live = self.schedule.timeline(self._maxima.bytes)
        return [(n.name or "", size) for n, size in zip(self.schedule.nodes, live, strict=False)]

    @cached_property
    def peak_bytes(self) -> int | None:
        return self.schedule.peak(self._maxima.bytes)

    @property
    def _peak_step(self) -> int | None:
        live = [size for _, size in self.timeline]
        return None if self.peak_bytes is None or not live else live.index(self.peak_bytes)

    @property
    def peak_node(self) -> str | None:
        return None if (step := self._peak_step) is None else self.timeline[step][0]

    @property
    def peak_tensors(self) -> list[ir.Value]:
        """The main graph's tensors that are live at the peak, the largest first."""
        live = [] if (step := self._peak_step) is None else self.schedule.live_at(step)
        return sorted(live, key=lambda value: -(self._maxima.bytes(self.shapes[value]) or 0))

    @cached_property
    def arena(self) -> Arena | None:
        """A place for each tensor in one block of memory. None if any is unbounded."""
        from .arena import plan_arena  # kept out of start-up

        return None if self.peak_bytes is None else plan_arena(self)

    def peak_by_batch(self, batches: Iterable[int]) -> list[int | None]:
        return [self._varied(Basis.B, batch).peak_bytes for batch in batches]

    def peak_by_seq(self, lengths: Iterable[int]) -> list[int | None]:
        return [self._varied(Basis.S, length).peak_bytes for length in lengths]

    def largest_batch(self, budget_bytes: int) -> int | None:
        """The largest batch whose peak fits, or 0. None if the peak is unknown, or any would."""
        return largest_that_fits(lambda size: self._varied(Basis.B, size).peak_bytes, budget_bytes)

    def what_fits(self, budget_bytes: int) -> dict[str, int | None]:
        """The largest batch, and for a decoder the longest context and prompt."""
        fits = {"largest_batch": self.largest_batch(budget_bytes)}
        if (decoding := self.decoding) is not None:
            fits["longest_context"] = decoding.longest_that_fits(budget_bytes)
            fits["longest_prompt"] = decoding.longest_that_fits(budget_bytes, as_prompt=True)
        return fits

    def axes_on(self, basis: Basis) -> set[str]:
        """The input symbols that grow with B or with S, when the peak is held against that.

        They are those that it bounds, and those as long as one of them. If bounds of their own hold
        all the axes that it would bound, they are all of those.
        """
        free = Maxima(self.shapes, replace(self.bounds, named=()), {}).symbols
        would = {name for name in self.shapes.input_symbols if free[name].basis == basis}
        does = {name for name in self.shapes.input_symbols if self.symbols[name].basis == basis}
        groups = ({record.name for record in group} for group in equal_groups(self.shapes))
        return does.union(*(group for group in groups if group & does)) or would

    def _varied(self, basis: Basis, size: int) -> BoundShapes:
        """With another B or S, which the axes that grow with it take in place of their own."""
        named = dict(self.bounds.named)
        growing = self.axes_on(basis) if named else set()
        for name in list(named):
            symbols = {size.as_symbol() or "" for size in dimensions_named(name, self.shapes)}
            if symbols & growing:
                limit = named.pop(name)
                named = dict.fromkeys(symbols - growing, limit) | named
        batch = size if basis is Basis.B else self.bounds.max_batch
        seq = size if basis is Basis.S else self.bounds.max_seq
        return self.under(Bounds(batch, seq, named, self.bounds.hints))

    def under(self, bounds: Bounds) -> BoundShapes:
        """The same model under other bounds, with the same hints."""
        return BoundShapes(self.model, self.shapes, bounds)

    @cached_property
    def decoding(self) -> Decoding | None:
        """None unless the model is a decoder with a cache."""
        return Decoding(self, self.shapes.decoder) if self.shapes.decoder else None

    def at_step(self, name: str) -> BoundShapes:
        """A decoder's "prompt" or "token". Where there is no such step, these bounds."""
        return self.decoding.steps().get(name, self) if self.decoding else self

    # Costs

    @cached_property
    def _flops(self) -> tuple[dict[str, int | None], int | None]:
        by_node: dict[str, int | None] = {}
        return by_node, count_flops(self._visit, self._maxima, by_node)

    @property
    def node_flops(self) -> dict[str, int | None]:
        return self._flops[0]

    @property
    def flops(self) -> int | None:
        return self._flops[1]

    @cached_property
    def _work(self) -> list[tuple[str, Work | None]]:
        return list(work_in(self._visit, self._maxima))

    def roofline(
        self, gflops: float = Machine.gflops, bandwidth: float = Machine.bandwidth
    ) -> Roofline:
        """Each node's FLOPs and bytes against a machine's two limits. `bandwidth` is in GB/s."""
        return roofline_of(self._work, Machine(gflops, bandwidth))

    @cached_property
    def _parameters(self) -> tuple[dict[str, int], dict[ir.Value, int]]:
        return count_parameters(self.model, self.shapes)

    @property
    def node_parameters(self) -> dict[str, int]:
        return self._parameters[0]

    @cached_property
    def parameters(self) -> int:
        return total_parameters(self._parameters[1], self.shapes)

    @property
    def assumption(self) -> str | None:
        """What the figures rest on: names that mean one length, and the size of a string."""
        sentences = []
        if names := list(self.shapes.tied):
            sentences.append(f"The {axes_named(names)} are taken to be equally long.")
        if any(info.holds_strings for info in self._visit.facts.values()):
            sentences.append("A string counts as 8 bytes, without its characters.")
        return " ".join(sentences) or None

    # What does not fit

    @cached_property
    def problems(self) -> list[Problem]:
        """Those of inference, then hints in conflict, then bounds that the model cannot take."""
        found = [
            *map(self._hint_conflict, self._hinted),
            *map(self._breach, self.shapes.constraints),
        ]
        return self.shapes.problems + [problem for problem in found if problem]

    def problems_at(self, node: str) -> list[Problem]:
        return self._problems_by_node.get(node, [])

    @cached_property
    def _problems_by_node(self) -> dict[str | None, list[Problem]]:
        found: dict[str | None, list[Problem]] = {}
        for problem in self.problems:
            found.setdefault(problem.node, []).append(problem)
        return found

    def _hint_conflict(self, value: ir.Value) -> Problem | None:
        hint, dims = self.shapes.hints[value.name or ""], self[value].dims or ()
        pairs = zip(dims, hint.sizes, strict=False)
        if len(dims) != len(hint.sizes) or all(dim.max in (None, size) for dim, size in pairs):
            return None
        node = value.producer()
        return hint.conflict(
            f"up to {[dim.max for dim in dims]}", node.name if node else None, "they differ"
        )

    def _breach(self, constraint: Constraint) -> Problem | None:
        most, edge = self.maximum(constraint.left), constraint.right.as_int()
        if most is None or edge is None or constraint.or_one or constraint.advised:
            return None
        if constraint.branch:
            if constraint.kind != "at_least" or most >= edge:
                return None
            message = (
                f"The model needs {constraint}, but the bounds allow only {most}. So that subgraph "
                "cannot run, and its sizes mean nothing: some may read ≤0."
            )
            return Problem("bound", constraint.node, message)
        is_plain = all(atom.name for atom in constraint.left.atoms())
        if constraint.kind == "at_most" and most > edge and is_plain:
            message = f"The model needs {constraint}, but the bounds allow {most}."
        elif constraint.kind in ("at_least", "equal") and most < edge:
            message = f"The model needs {constraint}, but the bounds allow only {most}."
        else:
            return None
        return Problem("bound", constraint.node, message)

    def to_json(self) -> dict[str, Any]:
        arena = self.arena
        return {
            "tensors": {key: tensor.to_json() for key, tensor in self.tensors.items()},
            "peak_bytes": self.peak_bytes,
            "arena": {"bytes": arena and arena.bytes, "offsets": arena.offsets if arena else {}},
            "flops": self.flops,
            "constraints": [str(constraint) for constraint in self.shapes.constraints],
            "assumes_equal": sorted(self.shapes.tied),
            "problems": [
                {"kind": problem.kind, "node": problem.node, "message": problem.message}
                for problem in self.problems
            ],
            "parameters": self.parameters,
        } | ({"decoder": self.decoding.to_json()} if self.decoding else {})
