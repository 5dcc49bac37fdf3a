"""A tensor's bound shape in a few characters, and a model's costs in a few lines."""

import re
from collections.abc import Callable, Iterable

from ...support.advice import GIVE_BATCH, GIVE_BOTH, GIVE_BOUND, GIVE_SEQUENCE
from ...support.text import (
    format_bytes,
    format_count,
    format_seconds,
    format_shape,
    listing,
    or_unbounded,
    plural,
)
from .. import BoundShapes, DimBound, TensorBound
from .decoding import Decoding
from .maxima import Basis
from .roofline import Roofline

_LONGEST_FORMULA = 16
_LONGEST_FACTOR = 20


def dim_label(dim: DimBound) -> str:
    """`384` when it is fixed, `≤128` when it has a bound, and otherwise its formula."""
    if dim.max is not None:
        return str(dim.max) if dim.exact and dim.expr == str(dim.max) else f"≤{dim.max}"
    return dim.expr if dim.exact and len(dim.expr) <= _LONGEST_FORMULA else "?"


def dim_formula(dim: DimBound) -> str:
    """As a factor: `seq` or `(2*seq)`. Where there is no short, exact formula, the bound."""
    if not dim.exact or len(dim.expr) > _LONGEST_FACTOR:
        return dim_label(dim)
    return dim.expr if re.fullmatch(r"[\w.]+(\([^()]*\)|\[\d+\])?", dim.expr) else f"({dim.expr})"


def shape_label(tensor: TensorBound, write: Callable[[DimBound], str] = dim_label) -> str:
    if (container := tensor.container) is not None:
        label = f"{format_shape(map(write, container.lengths))} {container.items}"
    elif tensor.dims is None:
        return "?"
    else:
        label = format_shape(map(write, tensor.dims))
    return label if label.isprintable() else "?"


def formula_label(tensor: TensorBound) -> str:
    if (container := tensor.container) is not None:
        return f"{_formulas(container.lengths)} {container.items}"
    return "unknown" if tensor.dims is None else _formulas(tensor.dims)


def _formulas(dims: Iterable[DimBound]) -> str:
    return f"[{', '.join(dim.expr if dim.exact else f'≤{dim.expr}' for dim in dims)}]"


def sizes_label(bound: BoundShapes) -> str:
    """The bounds that a figure rests on: `with batch ≤ 8 and seq ≤ 128`."""
    sizes = [
        f"{name} ≤ {limit.max}"
        for name, limit in bound.symbols.items()
        if limit.max is not None and bound.shapes.symbols[name].limit is None
    ]
    return f"with {listing(sizes, 6)}" if sizes else "at the model's fixed sizes"


def why_unbounded(bound: BoundShapes) -> str:
    """For a model of which some tensor has no bound: the cause, and what would mend it."""
    records = bound.shapes.symbols
    free = {name: limit.basis for name, limit in bound.symbols.items() if limit.max is None}
    if inputs := [name for name in free if records[name].is_input]:
        bases = {free[name] for name in inputs}
        advice = {Basis.B: GIVE_BATCH, Basis.S: GIVE_SEQUENCE}.get(bases.pop(), GIVE_BOTH)
        return f"nothing bounds {listing(inputs)}, so {GIVE_BOTH if bases else advice}"
    if lost := [name for name in free if records[name].limit is None]:
        return f"only a run settles {listing(lost)}, so {GIVE_BOUND.format(lost[0])}"
    unknown = [key for key, tensor in bound.tensors.items() if tensor.bytes is None]
    return f"the size of {listing(unknown, 3)} is not known"


def step_label(bound: BoundShapes, name: str) -> str:
    """What `bound.at_step(name)` stands for."""
    if (decoding := bound.decoding) is None or name not in decoding.steps():
        return sizes_label(bound)
    what = "a prompt of" if name == "prompt" else "one token at a context of"
    return f"for {what} {decoding.context:,}, batch {decoding.batch:,}"


def arena_facts(bound: BoundShapes) -> list[tuple[str, str]]:
    if (arena := bound.arena) is None or (peak := bound.peak_bytes) is None:
        return [("Arena", "unbounded")]
    excess = arena.bytes / (peak or 1) - 1
    above = f", {excess:.1%} above the peak" if excess >= 0.0005 else ""
    return [
        ("Arena", format_bytes(arena.bytes) + above),
        ("Without reuse", format_bytes(arena.without_reuse)),
    ]


def intensity_label(nodes: Roofline) -> str:
    """Their FLOPs per byte, to three digits."""
    return f"{float(f'{nodes.flops_per_byte:.3g}'):,g}"


def roofline_facts(before: Roofline, after: Roofline) -> list[tuple[str, str]]:
    """Each figure reads `before → after`, unless the two are the same."""
    writers: dict[str, Callable[[Roofline], str]] = {
        "Bytes moved": lambda each: format_bytes(each.bytes),
        "FLOPs per byte": intensity_label,
        "Modelled time": lambda each: format_seconds(each.seconds),
        "Bound by memory": lambda each: f"{each.memory_share:.0%}",
    }
    facts = {
        title: " → ".join(dict.fromkeys([write(before), write(after)]))
        for title, write in writers.items()
    }
    facts["Bound by memory"] += " of the time"
    return list(facts.items())


def decoder_facts(decoding: Decoding) -> list[tuple[str, str]]:
    """The cache, and the cost of each kind of step, as labelled lines."""
    per_token = or_unbounded(decoding.bytes_per_token, format_bytes)
    lines = [("Cache", f"{per_token} a token, in {plural(len(decoding.decoder.caches), 'tensor')}")]
    if decoding.limit is not None:
        lines.append(("Context", f"at most {decoding.limit:,} tokens"))
    batch = f", batch {decoding.batch:,}" * (decoding.batch > 1)
    for name, step in decoding.steps().items():
        title = "Prompt of" if name == "prompt" else "One token at"
        memory, flops = (
            or_unbounded(step.peak_bytes, format_bytes),
            or_unbounded(step.flops, format_count),
        )
        lines.append((f"{title} {decoding.context:,}{batch}", f"{memory}, {flops} FLOPs"))
    return lines
