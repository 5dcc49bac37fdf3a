"""A control for each of a model's symbols, shape hints, and example inputs."""

from functools import partial

import numpy as np
import streamlit as st

from passlens.components.messages import plain
from passlens.core.inputs import describe_inputs, generate_inputs, read_inputs
from passlens.core.shapes import BoundShapes
from passlens.core.workspace.default_bounds import describe_bound

from ..state.choices import LARGEST_BOUND
from ..state.page import Page
from ..state.widgets import choosing, reporting_errors, showing

_MOST_CONTROLS = 40


def batch_and_sequence_fields(page: Page) -> None:
    """An empty field shows the default in grey."""
    fields = {"max_batch": "Max batch", "max_seq": "Max sequence"}
    for column, (field, label) in zip(st.columns(2), fields.items(), strict=True):
        default = f"{getattr(page.bounds, field)} (default)"
        column.number_input(
            label, 0, LARGEST_BOUND, placeholder=default, **choosing(field, typed=True)
        )


def bounds_menu(page: Page, bound: BoundShapes) -> None:
    named = dict(page.chosen_bounds.named)

    def set_bound(name: str, size: int | None) -> None:
        changed = (named | {name: size}).items()
        page.visitor.choose(bound=tuple(f"{n}={most}" for n, most in changed if most is not None))

    symbols = [
        (name, symbol)
        for name, symbol in bound.shapes.symbols.items()
        if symbol.is_input or (symbol.is_data_dependent and (symbol.limit is None or name in named))
    ]
    for name, symbol in symbols[:_MOST_CONTROLS]:
        limit = bound.symbols[name]
        source = describe_bound(name, bound, page.chosen_bounds)
        origin = ", ".join(f"{value}[{axis}]" for value, axis in symbol.axes[:3]) or symbol.node
        st.number_input(
            plain(name),
            0,
            LARGEST_BOUND,
            placeholder="unbounded" if limit.max is None else f"{limit.max}, {source}",
            help=plain(f"The size of {origin}"),
            width=380,
            **showing(
                f"bound {name}", _shown(named.get(name)), partial(set_bound, name), typed=True
            ),
        )
    if not symbols:
        st.caption("This model has no dynamic dimension.")
    st.text_input("Shape hints", placeholder="name,d0,d1#other,d0", **choosing("hint", typed=True))
    example_inputs_field(page, "Take the bounds from example inputs", set_bounds=True)


def _shown(size: int | None) -> int | None:
    return None if size is None else min(size, LARGEST_BOUND)


def example_inputs_field(page: Page, label: str, set_bounds: bool = False) -> None:
    """The visitor's own inputs. Runs, checks and `set-input-types` all use them."""
    visitor, model = page.visitor, page.run.original.model
    key = f"inputs_{visitor.uploads}"

    def uploaded() -> None:
        files = [(file.name, file.getvalue()) for file in st.session_state[key]]
        if not files:
            return
        visitor.uploads += 1
        with reporting_errors():
            given = read_inputs(model, files, partial=True)
            inputs = generate_inputs(model, given=given, bounds=page.bounds)
            visitor.data = visitor.data.with_files(inputs=inputs)
            shapes = page.workspace.shapes(page.run.original, page.bounds.hints)
            arrays = {name: v for name, v in given.items() if isinstance(v, np.ndarray)}
            sizes = [
                f"{name}={max(lengths)}"
                for name, symbol in shapes.symbols.items()
                if (lengths := [arrays[v].shape[axis] for v, axis in symbol.axes if v in arrays])
            ]
            visitor.choose(bound=tuple(sizes) if set_bounds else visitor.choices.bound)

    st.file_uploader(
        label,
        accept_multiple_files=True,
        key=key,
        on_change=uploaded,
        help=".npz, .npy, .pb, .json or an image. Inputs that the files lack are generated.",
    )
    if visitor.data.inputs is not None:
        st.caption(plain(f"Using {describe_inputs(visitor.data.inputs)}."))

        def forget() -> None:
            visitor.data = visitor.data.with_files(inputs=None)

        st.button("Forget these inputs", on_click=forget)
