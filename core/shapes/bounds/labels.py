"""A tensor's bound shape in a few characters, and a decoder's costs in a few lines."""

import re
from collections.abc import Callable, Iterable

from ...support.text import format_bytes, format_count, format_shape, or_unbounded, plural
from .. import DimBound, TensorBound
from .decoding import Decoding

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
