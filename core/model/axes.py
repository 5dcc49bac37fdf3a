"""What the declared sizes of a graph's inputs mean."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from ..support.text import listing
from .graphs import required_inputs

DECLARED_ZERO_ADVICE = (
    'Some exporters write 0 for "any size", but ONNX reads it as "empty". To make such axes '
    "dynamic, save the model after the pass set-input-types{unpin-zeros}, and use that copy."
)
_UNKNOWN = "none|null|nil|nan|na|unk|unknown|undefined|unspecified|dyn|dynamic|any|var|variable"
_AXIS = "dim|dimension|axis|axes|size|shape|len|length"
# Matched without case, space and punctuation. A number makes a name of its own: `unk__3`.
_PLACEHOLDER = re.compile(f"({_AXIS})?({_UNKNOWN})({_AXIS})?|")


class NamedAxis(NamedTuple):
    name: str
    input: str
    axis: int


def is_placeholder(name: str | None) -> bool:
    """Whether an axis's name only says "unknown", so that two axes with it need not be equal."""
    text = (name or "").strip().casefold()
    return text in ("-1", "0") or _PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", text)) is not None


def axes_by_name(graph: ir.Graph) -> dict[str, list[NamedAxis]]:
    """The inputs' axes under each name that the file gives, placeholders included."""
    found: dict[str, list[NamedAxis]] = {}
    for value in graph.inputs:
        for axis, dim in enumerate(value.shape or ()):
            if not isinstance(dim, int) and (name := dim.value):
                found.setdefault(name, []).append(NamedAxis(name, value.name or "", axis))
    return found


def shared_names(graph: ir.Graph) -> dict[str, list[NamedAxis]]:
    """The real names that several axes have. No runtime holds those axes to one length."""
    named = axes_by_name(graph).items()
    return {name: axes for name, axes in named if len(axes) > 1 and not is_placeholder(name)}


def axes_named(names: Sequence[str]) -> str:
    """Worded so that two names are not read as equal to each other."""
    if len(names) == 1:
        return f"input axes named {names[0]}"
    return f"input axes that share a name ({', '.join(names)})"


def is_declared_empty(value: ir.Value) -> bool:
    return not value.is_initializer() and any(dim == 0 for dim in value.shape or ())


def why_no_data(model: ir.Model) -> str | None:
    """A sentence, if the declarations empty the first input's batch, or all inputs but scalars."""
    data = [value for value in required_inputs(model) if value.shape is None or len(value.shape)]
    empty = [f"'{value.name}'" for value in data if is_declared_empty(value)]
    first = list(data[0].shape or ()) if data else []
    if not empty or not (len(empty) == len(data) or (len(first) > 1 and first[0] == 0)):
        return None
    cause = f"A size of {listing(empty)} is declared as 0, so every run is on empty tensors."
    return f"{cause} {DECLARED_ZERO_ADVICE}"
