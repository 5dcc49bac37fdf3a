"""Declaring an operator, and asking what a node's operator is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeGuard, get_args

import onnx
import onnx_ir as ir

from . import costs
from .parameters import Parameters, every_element
from .tables import OperatorTable
from .traffic import only_outputs, picked, whole_tensors
from .traits import Trait, with_implied

OWN_DOMAIN = "passlens"  # of the functions that passes define
BACKEND_ATTRIBUTE = "backend"  # of those among them that are groups for a backend

# What a card's colour stands for.
Family = Literal[
    "layer",
    "activation",
    "normalization",
    "pooling",
    "math",
    "shape",
    "data",
    "quantization",
    "control",
    "other",
]

# A node's attributes by name: lists are tuples, and `np.asarray` reads a tensor.
Attributes = Mapping[str, Any]
# A few named figures that stand for long attributes on a card, such as a forest's depth.
Summary = Callable[[Attributes], Mapping[str, int]]
# The categories, words or keys that a node recognises in its first input.
Vocabulary = Callable[[Attributes], Sequence[Any]]


@dataclass(frozen=True)
class Operator:
    family: Family
    traits: frozenset[Trait] = frozenset()
    flops: costs.Cost | None = None  # None is unknown
    is_known: bool = True  # False if neither ONNX nor a declaration tells what it does
    weight: int | None = None  # the input that is a product's second factor
    neutral: int | None = None  # as the second input, it gives back the first
    pole: int | None = None  # the input at which 0 gives an infinity
    parameters: Parameters = every_element  # how many a weight at one of its inputs stands for
    summary: Summary | None = None
    vocabulary: Vocabulary | None = None
    traffic: costs.Cost = whole_tensors  # the bytes that it reads and writes


DECLARED = OperatorTable[Operator]("declaration")
_FREE = {Trait.MOVES, Trait.ASSEMBLES, Trait.CONVERTS, Trait.MEASURES}
_TRAFFIC = {Trait.RESHAPES: costs.free, Trait.MEASURES: only_outputs, Trait.PICKS: picked}


def declare(
    op_types: str,
    family: Family,
    *traits: Trait,
    domain: str = "",
    flops: costs.Cost | None = None,
    traffic: costs.Cost | None = None,
    weight: int | None = None,
    neutral: int | None = None,
    pole: int | None = None,
    parameters: Parameters = every_element,
    summary: Summary | None = None,
    vocabulary: Vocabulary | None = None,
) -> None:
    """Say what some operators are, named with spaces between. See `Operator` for the keywords.

    Without `flops`, moving data is free and anything else costs one FLOP for each element. Without
    `traffic`, it reads and writes whole tensors, unless it reshapes, measures or picks.
    """
    if family not in get_args(Family):
        raise ValueError(f"The family '{family}' is none of {', '.join(get_args(Family))}.")
    if strays := [trait for trait in traits if not isinstance(trait, Trait)]:
        raise TypeError(f"{strays[0]!r} is no Trait.")
    held = with_implied(*traits, *([] if neutral is None else [Trait.HAS_NEUTRAL]))
    flops = flops or (costs.free if held & _FREE else costs.per_element)
    traffic = traffic or next((_TRAFFIC[t] for t in _TRAFFIC if t in held), whole_tensors)
    operator = Operator(
        family, held, flops, True, weight, neutral, pole, parameters, summary, vocabulary, traffic
    )
    for op_type in op_types.split():
        DECLARED.add(domain, op_type, operator)


def find_operator(domain: str, op_type: str) -> Operator:
    """An operator that nobody has declared has no traits."""
    if (declared := DECLARED.get(domain, op_type)) is not None:
        return declared
    is_known = onnx.defs.has(op_type, domain)
    flops = costs.per_element if is_known and not domain else None
    return Operator(_guessed_family(domain, op_type), flops=flops, is_known=is_known)


def operator_of(node: ir.Node) -> Operator:
    return find_operator(node.domain, node.op_type)


def is_fused(node: ir.Node) -> bool:
    """Whether it stands for one kernel, which keeps no tensor between the parts of its body."""
    return node.domain == OWN_DOMAIN and BACKEND_ATTRIBUTE not in node.attributes


def is_kind(node: ir.Node | None, *kinds: str) -> TypeGuard[ir.Node]:
    """Whether the node is any of these. Each is a `Trait`, or the name of a standard operator."""
    if node is None:
        return False
    domain, op_type = node.domain, node.op_type
    if not domain and op_type in kinds:
        return True
    declared = DECLARED.entries.get((domain, op_type)) or DECLARED.get(domain, op_type)
    return declared is not None and not declared.traits.isdisjoint(kinds)


_FAMILY_BY_WORD: dict[Family, tuple[str, ...]] = {
    "quantization": ("Quant", "quant", "QLinear", "Integer", "Int8"),
    "normalization": ("Normalization",),
    "pooling": ("Pool",),
    "layer": ("Conv", "Gemm"),
    "data": ("Gather", "Scatter", "Sequence"),
}


def _guessed_family(domain: str, op_type: str) -> Family:
    """Only a colour hangs on this, so the name may decide."""
    if (namesake := DECLARED.get("", op_type)) is not None:
        return namesake.family
    for family, words in _FAMILY_BY_WORD.items():
        if any(word in op_type for word in words):
            return family
    return "other" if domain else "math"
