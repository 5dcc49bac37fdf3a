"""A control for each of a model's symbols, shape hints, and example inputs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import streamlit as st

from passlens.components.messages import plain
from passlens.core.inputs import describe_inputs
from passlens.core.shapes import BoundShapes
from passlens.core.support.text import listing
from passlens.core.workspace.default_bounds import describe_bound

from ..state.bringing import add_inputs, input_origins
from ..state.choices import with_sizes
from ..state.page import Page
from ..state.references import name_of
from ..state.visitor import Visitor
from ..state.widgets import size_field, text_field
from .file_fields import OnFiles, file_list, upload_field
from .preparation_field import preparation_field

_MOST_CONTROLS = 40


def batch_and_sequence_fields(page: Page) -> None:
    """An empty field shows the default in grey."""
    fields = {"max_batch": "Max batch", "max_seq": "Max sequence"}

    def choose(field: str, size: int | None) -> None:
        page.visitor.choose(**{field: size})

    for column, (field, label) in zip(st.columns(2), fields.items(), strict=True):
        size, default = getattr(page.choices, field), f"{getattr(page.bounds, field)} (default)"
        with column:
            size_field(label, field, size, partial(choose, field), placeholder=default)


def bounds_menu(page: Page, bound: BoundShapes) -> None:
    chosen = page.workspace.bounds_at(page.stage, page.chosen_bounds)
    named, earlier_name = dict(chosen.named), page.workspace.history(page.stage).backwards().axis

    def set_bound(name: str, size: int | None) -> None:
        # The others as the page spells them, since a link may have `x[1]` for `seq`.
        page.visitor.choose(
            bound=with_sizes((), {**dict(page.chosen_bounds.named), earlier_name(name): size})
        )

    symbols = [
        (name, symbol)
        for name, symbol in bound.shapes.symbols.items()
        if symbol.is_input or (symbol.is_data_dependent and (symbol.limit is None or name in named))
    ]
    for name, symbol in symbols[:_MOST_CONTROLS]:
        limit = bound.symbols[name]
        source = describe_bound(name, bound, chosen)
        origin = ", ".join(f"{value}[{axis}]" for value, axis in symbol.axes[:3]) or symbol.node
        size_field(
            plain(name),
            f"bound {name}",
            named.get(name),
            partial(set_bound, name),
            placeholder="unbounded" if limit.max is None else f"{limit.max}, {source}",
            help=plain(f"The size of {origin}"),
            width=380,
        )
    if not symbols:
        st.caption("This model has no dynamic dimension.")

    def set_hints(text: str) -> None:
        page.visitor.choose(hint=text)

    text_field(
        "Shape hints", "hint", page.choices.hint, set_hints, placeholder="name,d0,d1#other,d0"
    )
    example_inputs_field(page, "Take the bounds from example inputs", partial(_take_bounds, page))


def _take_bounds(page: Page, visitor: Visitor, references: Sequence[str]) -> None:
    """The axes of the given inputs get their sizes as bounds, and other bounds stay."""
    add_inputs(visitor, references)
    inputs, origins = visitor.data.inputs or {}, input_origins(visitor, visitor.choices.inputs)
    given = [name for name, origin in origins.items() if origin in references]
    arrays = {name: inputs[name] for name in given if isinstance(inputs.get(name), np.ndarray)}
    sizes = {
        name: max(lengths)
        for name, symbol in page.workspace.shapes(
            page.run.original, page.bounds.hints
        ).symbols.items()
        if (
            lengths := [arrays[value].shape[axis] for value, axis in symbol.axes if value in arrays]
        )
    }
    visitor.choose(bound=with_sizes((), {**dict(page.chosen_bounds.named), **sizes}))


def example_inputs_field(page: Page, label: str, on_files: OnFiles = add_inputs) -> None:
    """The visitor's own inputs. Runs, checks and `set-input-types` all use them."""
    forms = (
        "A .txt file with one sample a line, images, or arrays (.npz, .npy, .pb, .json). Files of "
        "arrays add up, and inputs that they lack are generated."
    )
    upload_field("inputs", label, on_files, help=forms)
    references, data = page.choices.inputs, page.run.data
    preparation_field(page, "inputs", data.all_inputs)
    if data.inputs is None:
        return
    if data.all_inputs and not data.all_inputs.is_one_set:
        first = f"A run takes the first batch: {describe_inputs(data.inputs)}"
        st.caption(plain(f"Using {data.all_inputs.describe()}. {first}."), width=380)
        file_list("inputs", {each: name_of(each) for each in references}, "Forget these inputs")
        return
    key = "input origins", data.key, references
    origins = page.workspace.cache.get(
        key, lambda: input_origins(page.visitor, references), lambda found: 256 * len(found)
    )
    st.caption(plain(f"Using {describe_inputs(data.inputs)}."))
    if generated := [name for name in data.inputs if name not in origins]:
        st.caption(plain(f"Generated: {listing(generated)}."))
    gives = {each: [name for name in origins if origins[name] == each] for each in references}
    labels = {each: f"{name_of(each)}: {listing(gives[each]) or 'replaced'}" for each in references}
    file_list("inputs", labels, "Forget these inputs")
