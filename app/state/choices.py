"""Everything that a visitor has chosen, as one value. The screen and the URL are made from it.

The field names are the URL's parameters, so links in the wild depend on them.
"""

import dataclasses
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from passlens.core.drawing.view import ViewOptions
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.shapes import Bounds
from passlens.core.shapes.bounds.roofline import LIMITS, Machine

TYPED = "typed.onnxtxt"  # the model whose text is in the choices
MAIN_GRAPH = "/"
LARGEST_BOUND = 10**9 - 1
FILE_LISTS = ("weights", "inputs", "calibration", "tokenizer", "preprocessor")
# These go with a model. What neither they nor _GENERAL list starts afresh with each one.
_OF_A_MODEL = (*FILE_LISTS, "text", "bound", "hint", "size", "image")
_GENERAL = (
    *("gflops", "bandwidth"),
    *("passes", "off", "max_batch", "max_seq", "view", "hide_shape_arithmetic", "quant_badges"),
    *("diff", "sizes", "inspector", "other", "other_weights", "lesson", "step", "resume"),
    *("answered", "guess", "projector"),
)


@dataclass(frozen=True)
class Choices:
    model: str = ""  # one of the library, TYPED, or a reference as references.py has them
    text: str = ""  # of the typed model
    weights: tuple[str, ...] = ()  # references to its weights files, or to their folder
    inputs: tuple[str, ...] = ()  # references, of which a later one replaces an earlier's inputs
    calibration: tuple[str, ...] = ()
    tokenizer: tuple[str, ...] = ()  # one reference, or none for the one that lies with the model
    preprocessor: tuple[str, ...] = ()  # likewise
    image: tuple[str, ...] = ()  # the --image flags, each as NAME=VALUE
    passes: str = "default"
    off: tuple[str, ...] = ()  # what is kept of the passes that were switched off
    mistyped: str = ""  # a pipeline string that could not be run, for the visitor to mend
    hide_idle: bool = False  # in old links only: passes that changed nothing are always folded
    max_batch: int | None = None  # None leaves it to the default for the model
    max_seq: int | None = None
    bound: tuple[str, ...] = ()  # as for --bound
    hint: str = ""
    view: str = "diff"
    stage: Literal["optimised", "original"] = "optimised"  # in the views of one model

    show: str = ""  # the pass whose diff is shown, or "" for the whole pipeline
    rewrite: int = 0  # 0 is the first, or in the whole diff of a large model none yet
    alone: bool = False  # the diff of that one rewrite

    scope: str = ""  # a subgraph, a function or MAIN_GRAPH; "" follows the view
    reveal: str = ""  # a node whose blocks are open
    blocks: Literal["overview", "open", "closed"] = "overview"
    opened: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()
    hide_shape_arithmetic: bool = False
    quant_badges: bool = False
    changes_only: bool = False
    diff: Literal["auto", "merged", "panes"] = "auto"  # merged where the panes would be narrow
    sizes: Literal["formulas", "bounds"] = "formulas"  # on the edges
    inspector: bool = True
    around: str = ""
    colour: Literal["operator", "flops", "parameters", "bytes", "time"] = "operator"
    error: Literal["own", "accumulated"] = "own"  # which colours the Precision view

    kind: Literal["node", "tensor", "block"] = "node"  # of what is selected
    select: tuple[str, ...] = ()
    pane: int = 1  # in a diff, the side on which it was clicked

    axis: int = -1  # of the selected tensor, whose origin is highlighted
    slice: int = 0  # of the selected tensor, in its heat map

    chart: Literal["", "timeline", "scaling", "arena", "roofline"] = ""  # of the Shapes view
    gflops: float = Machine.gflops  # the roofline's two limits
    bandwidth: float = Machine.bandwidth
    reading: Literal["token", "prompt"] = "token"  # which step of a decoder is on the roofline
    filter: str = ""  # of its table
    list_weights: bool = False
    memory: int = 1024  # MiB, for the largest batch or the longest context that fits
    seed: int = 0  # of the Run view's generated inputs
    size: tuple[str, ...] = ()  # theirs, each as NAME=N
    list_operands: bool = False  # in the Precision view's table
    tradeoffs: bool = False  # its plot, in place of that table

    other: str = ""  # a reference to the second model of the Compare view
    other_weights: tuple[str, ...] = ()
    change: int = 1  # between two models
    query: str = ""
    match: int = 1

    lesson: str = ""
    step: int = 1
    answered: tuple[str, ...] = ()  # the steps whose questions are settled
    guess: str = ""  # the last answer given to this step's question
    projector: bool = False
    resume: str = ""  # stands for the choices from before the lesson, which the server keeps

    def for_another_model(self, model: str, its_own: "Choices | None" = None) -> "Choices":
        """Keeps only what names nothing in the old model. `its_own` were last made with the new."""
        general = {name: getattr(self, name) for name in _GENERAL}
        own = {name: getattr(its_own, name) for name in _OF_A_MODEL if its_own}
        return Choices(model=model, **general, **own)

    def model_files(self) -> tuple[str, ...]:
        """All that decides which model is open."""
        return self.model, self.text, *self.weights

    def files(self) -> list[str]:
        """The references without which the page cannot be made."""
        return [self.model, *(each for name in FILE_LISTS for each in getattr(self, name))]

    def with_files(self, change: Callable[[str], str]) -> "Choices":
        """With each of `files` changed. One that becomes empty is left out."""
        lists: dict[str, Any] = {
            name: tuple(filter(None, map(change, getattr(self, name)))) for name in FILE_LISTS
        }
        return dataclasses.replace(self, model=change(self.model), **lists)

    def switchboard(self) -> Switchboard:
        return Switchboard.parse(self.passes, self.off)

    def with_switchboard(self, board: Switchboard) -> "Choices":
        off = tuple(map(str, board.kept))
        return dataclasses.replace(self, passes=str(board.pipeline), off=off, mistyped="")

    def bounds(self) -> Bounds:
        """As chosen, and not yet held against a model."""
        return Bounds(self.max_batch, self.max_seq, sizes_in(self.bound), self.hint)  # type: ignore[arg-type]

    def with_bounds(self, bounds: Bounds) -> "Choices":
        return dataclasses.replace(
            self,
            max_batch=_or_else(bounds.max_batch, self.max_batch),
            max_seq=_or_else(bounds.max_seq, self.max_seq),
            bound=tuple(f"{name}={size}" for name, size in bounds.named),
            hint=bounds.hints,
        )

    def view_options(self, scope: str, reveal: Sequence[str]) -> ViewOptions:
        return ViewOptions(
            scope,
            self.blocks,
            frozenset(self.opened),
            frozenset(self.closed),
            frozenset(filter(None, (*reveal, self.reveal))),
            self.hide_shape_arithmetic,
            self.quant_badges,
            self.changes_only,
            self.around,
            self.sizes,
        )

    def to_url(self) -> dict[str, list[str]]:
        """The parameters that differ from their defaults."""
        return {
            field.name: list(value) if isinstance(value, tuple) else [_write(value)]
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) != field.default
        }

    def with_url(self, parameters: Mapping[str, Sequence[str]]) -> tuple["Choices", list[str]]:
        """These choices as a link changes them, and the parameters that made no sense."""
        types = typing.get_type_hints(Choices)
        values = {name: _read(types.get(name), texts) for name, texts in parameters.items()}
        understood = {name: value for name, value in values.items() if value is not None}
        ignored = [name for name in values if name not in understood]
        return dataclasses.replace(self, **understood), ignored


def sizes_in(texts: Sequence[str]) -> dict[str, str]:
    """Each text reads NAME=N."""
    return {name.strip(): size for name, _, size in (text.rpartition("=") for text in texts)}


def with_sizes(texts: Sequence[str], sizes: Mapping[str, int | None]) -> tuple[str, ...]:
    """The other names keep theirs. None clears one."""
    changed: dict[str, object] = {**sizes_in(texts), **sizes}
    return tuple(f"{name}={size}" for name, size in changed.items() if size is not None)


def _or_else(size: int | None, otherwise: int | None) -> int | None:
    return otherwise if size is None else min(size, LARGEST_BOUND)


def _write(value: object) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)


def _read(kind: Any, texts: Sequence[str]) -> Any:
    if kind == tuple[str, ...]:
        return tuple(texts)
    text = texts[-1]
    if kind is bool:
        return {"1": True, "0": False}.get(text)
    if kind in (int, int | None):
        return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
    if kind is float:  # a machine's limit
        is_number = re.fullmatch(r"[0-9]{1,10}(\.[0-9]*)?", text)
        return float(text) if is_number and LIMITS[0] <= float(text) <= LIMITS[1] else None
    return text if kind is str or text in typing.get_args(kind) else None
