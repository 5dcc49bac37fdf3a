"""What a question can ask for. To add one, write a function here and a row in docs/teaching.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ..check import Check, Checker
from ..model import dtype_name, weight_bytes
from ..model.tensors import constant_array
from ..quantization.lowered import find_lowered
from ..query import find_matches, parse_query
from ..rewrite import PassRow
from ..rewrite.counting import count_shown_operators
from ..shapes.bounds.decoding import Decoding
from ..shapes.bounds.roofline import Roofline
from ..support.errors import PasslensError
from .lesson import QuestionType
from .staging import Staged, require

# A "count" must be met exactly. "bytes" and a "figure" may be rounded.
Kind = Literal["count", "bytes", "figure", "shape", "word", "nodes"]
Compute = Callable[[Staged, str], Any]  # None if the model does not settle it
C = TypeVar("C", bound=Compute)

_TYPES: dict[Kind, tuple[QuestionType, ...]] = {
    "shape": ("shape", "choice"),
    "word": ("choice",),
    "nodes": ("node", "number"),  # the number of them
}


@dataclass(frozen=True)
class Quantity:
    compute: Compute
    kind: Kind
    of: str  # what its subject is, in words; empty if it takes none
    needs_subject: bool

    @property
    def types(self) -> tuple[QuestionType, ...]:
        return _TYPES.get(self.kind, ("number", "choice"))


QUANTITIES: dict[str, Quantity] = {}


def quantity(name: str, kind: Kind, of: str = "", *, optional: bool = False) -> Callable[[C], C]:
    def register(compute: C) -> C:
        QUANTITIES[name] = Quantity(compute, kind, of, bool(of) and not optional)
        return compute

    return register


# Of a model


@quantity("operators", "count", "an operator", optional=True)
def _operators(staged: Staged, operator: str) -> int:
    counts = count_shown_operators(staged.stage.model)
    if not operator:
        return counts.total()
    stages = (staged.run.original, *(step.after for step in staged.run.steps))
    known = {name for stage in set(stages) for name in count_shown_operators(stage.model)}
    require("operator", operator, sorted(known))
    return counts[operator]


@quantity("weight-bytes", "bytes")
def _weight_bytes(staged: Staged, _: str) -> int:
    return weight_bytes(staged.stage.model)


@quantity("parameters", "figure")
def _parameters(staged: Staged, _: str) -> int:
    return staged.bound.parameters


@quantity("flops", "figure", "a node", optional=True)
def _flops(staged: Staged, node: str) -> int | None:
    return staged.bound.node_flops.get(str(staged.node(node).name)) if node else staged.bound.flops


@quantity("peak-bytes", "bytes")
def _peak_bytes(staged: Staged, _: str) -> int | None:
    return staged.bound.peak_bytes


@quantity("live-bytes", "bytes", "a node")
def _live_bytes(staged: Staged, node: str) -> int | None:
    return dict(staged.bound.timeline).get(str(staged.node(node).name))


@quantity("arena-bytes", "bytes")
def _arena_bytes(staged: Staged, _: str) -> int | None:
    return arena.bytes if (arena := staged.bound.arena) else None


@quantity("bytes-moved", "bytes", "a node", optional=True)
def _bytes_moved(staged: Staged, node: str) -> int:
    return _roofline(staged, node).bytes


@quantity("flops-per-byte", "figure", "a node", optional=True)
def _flops_per_byte(staged: Staged, node: str) -> float:
    return _roofline(staged, node).flops_per_byte


@quantity("modelled-time", "figure", "a node", optional=True)
def _modelled_microseconds(staged: Staged, node: str) -> float:
    return _roofline(staged, node).seconds * 1e6


def _roofline(staged: Staged, node: str) -> Roofline:
    """Of one node or of all."""
    whole = staged.roofline()
    if unknown := [name for name in whole.left_out if node in ("", name)]:
        raise PasslensError(f"The costs of '{unknown[0]}' are not known.")
    if node:
        require("node on the roofline", node, [work.node for work in whole.nodes])
    return whole.of(work for work in whole.nodes if node in ("", work.node))


@quantity("cache-bytes-per-token", "bytes")
def _cache_bytes_per_token(staged: Staged, _: str) -> int | None:
    return _decoding(staged).bytes_per_token


def _decoding(staged: Staged) -> Decoding:
    if staged.bound.decoding is None:
        raise PasslensError("The model is no decoder with a cache.")
    return staged.bound.decoding


# Of a tensor


@quantity("shape", "shape", "a tensor")
def _shape(staged: Staged, tensor: str) -> list[str] | None:
    dims = staged.bound[staged.tensor(tensor)].dims
    if dims is None or not all(dim.exact for dim in dims):
        return None
    # A longer formula can be written in too many ways to recognise them all.
    if formulas := [d.expr for d in dims if not (d.expr.isdecimal() or d.expr.isidentifier())]:
        raise PasslensError(f"'{tensor}' has the size {formulas[0]}. Ask for its 'bound'.")
    return [dim.expr for dim in dims]


@quantity("bound", "shape", "a tensor")
def _bound(staged: Staged, tensor: str) -> list[str] | None:
    bound = staged.bound[staged.tensor(tensor)]
    return (
        [str(dim.max) for dim in bound.dims]
        if bound.dims is not None and bound.is_bounded
        else None
    )


@quantity("bytes", "bytes", "a tensor")
def _bytes(staged: Staged, tensor: str) -> int | None:
    return staged.bound[staged.tensor(tensor)].bytes


@quantity("dtype", "word", "a tensor")
def _dtype(staged: Staged, tensor: str) -> str | None:
    dtype = staged.bound[staged.tensor(tensor)].dtype
    return None if dtype is None else dtype_name(dtype)


@quantity("value", "figure", "a weight, or one element of it as `NAME[0, 2]`")
def _value(staged: Staged, element: str) -> float:
    name, place = element, ""
    if element not in staged.index.tensors and element.endswith("]"):
        name, _, place = element[:-1].rpartition("[")
    if (array := constant_array(staged.tensor(name))) is None:
        raise PasslensError(f"'{name}' is no weight.")
    try:
        return float(array.item(*(int(part) for part in place.split(",") if place)))
    except (ValueError, IndexError, TypeError):
        shape = list(array.shape)
        raise PasslensError(f"'{element}' is not one number: '{name}' is {shape}.") from None


# Of the passes


@quantity("rewrites", "count", "a pass", optional=True)
def _rewrites(staged: Staged, name: str) -> int:
    return sum(len(row.rewrites) for row in _rows(staged, name))


@quantity("removed", "nodes", "a pass", optional=True)
def _removed(staged: Staged, name: str) -> list[str]:
    """Those of the original model: nobody can predict what comes and goes between two passes."""
    original = staged.at("original").index.nodes
    rewrites = (rewrite for row in _rows(staged, name) for rewrite in row.rewrites)
    return [node for rewrite in rewrites for node in rewrite.removed if node in original]


@quantity("declined", "nodes", "a pass", optional=True)
def _declined(staged: Staged, name: str) -> list[str]:
    return [remark.node for row in _rows(staged, name) for remark in row.remarks]


def _rows(staged: Staged, name: str) -> list[PassRow]:
    if name:
        require("running pass", name, [row.slot.name for row in staged.run.rows])
    return [row for row in staged.run.rows if name in ("", row.slot.name)]


@quantity("verdict", "word")
def _verdict(staged: Staged, _: str) -> str:
    return _check(staged).verdict


@quantity("first-wrong", "nodes")
def _first_wrong(staged: Staged, _: str) -> list[str]:
    return [fault.rewrite.node] if (fault := _check(staged).fault) else []


@quantity("snr", "figure")
def _snr(staged: Staged, _: str) -> float | None:
    accuracy = _check(staged).accuracy
    return accuracy.answers[0].snr_db if accuracy and accuracy.outputs else None


@quantity("noisiest", "nodes")
def _noisiest(staged: Staged, _: str) -> list[str]:
    if (lowered := find_lowered(staged.run, staged.workspace.replay)) is None:
        raise PasslensError("No pass of this step lowers the precision.")
    ranked = lowered.measure(staged.run.data, lambda _: None).ranked()
    return [str(tensor.node) for tensor in ranked[:1]]


def _check(staged: Staged) -> Check:
    return Checker(staged.run.original, cache=staged.workspace.cache).check_run(staged.run)


# Of a query


@quantity("matches", "count", "a query")
def _matches(staged: Staged, query: str) -> int:
    return len(find_matches(staged.stage.model, parse_query(query)))


@quantity("matched", "nodes", "a query")
def _matched(staged: Staged, query: str) -> list[str]:
    """The last node of each match, which is the query's outermost operator."""
    matches = find_matches(staged.stage.model, parse_query(query))
    return [node for match in matches for node in match.nodes[-1:]]
