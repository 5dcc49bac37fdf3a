"""A screen of a lesson, worked out: its model, the run of its passes, and its bounds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from ..model import load_text
from ..model.scopes import ModelIndex
from ..rewrite import Pipeline, PipelineRun, Stage
from ..rewrite.registry import NO_DATA
from ..shapes import Bounds, BoundShapes
from ..shapes.bounds.roofline import Roofline
from ..support.cache import Cache
from ..support.errors import PasslensError, suggestion
from ..support.text import listing
from ..workspace.examples import examples
from ..workspace.workspace import Workspace
from .lesson import Screen

Models = Mapping[str, Workspace]  # those that a lesson can name


@dataclass(frozen=True)
class Staged:
    workspace: Workspace
    run: PipelineRun
    bounds: Bounds  # with defaults
    chosen_bounds: Bounds
    stage: Stage  # the one that a view of a single model shows
    screen: Screen

    @property
    def index(self) -> ModelIndex:
        return self.workspace.index(self.stage)

    @property
    def bound(self) -> BoundShapes:
        return self.workspace.bound(self.stage, self.bounds)

    def at(self, stage: str) -> "Staged":
        """With the "original" or the "optimised" model as its stage."""
        return replace(self, stage=self.run.original if stage == "original" else self.run.final)

    def roofline(self) -> Roofline:
        """As the Shapes view has it."""
        given = (key for key in ("gflops", "bandwidth") if self.screen.get(key))
        try:
            limits = {key: float(self.screen.get(key)) for key in given}
        except ValueError:
            raise PasslensError("'gflops' and 'bandwidth' must be numbers.") from None
        return self.bound.at_step(self.screen.get("reading", "token")).roofline(**limits)

    def node(self, name: str) -> ir.Node:
        require("node", name, self.index.nodes)
        return self.index.nodes[name]

    def tensor(self, name: str) -> ir.Value:
        require("tensor", name, self.index.tensors)
        return self.index.tensors[name]


def example_models() -> dict[str, Workspace]:
    cache = Cache()
    return {name: Workspace(example.stage, cache) for name, example in examples().items()}


def stage_screen(screen: Screen, models: Models) -> Staged:
    if screen.model is None:
        workspace = Workspace(Stage(load_text(screen.get("text"))), Cache())
    else:
        require("model", screen.model, models)
        workspace = models[screen.model]
    batch, seq = screen.get("max_batch") or None, screen.get("max_seq") or None
    named, hint = screen.all("bound"), screen.get("hint")
    sizes = {name.strip(): size for name, _, size in (text.rpartition("=") for text in named)}
    asked = workspace.with_defaults(Bounds(batch, seq, sizes, hint))  # type: ignore[arg-type]
    run = workspace.run(Pipeline.parse(screen.passes), replace(NO_DATA, bounds=asked))
    chosen = workspace.bounds(run, batch, seq, named, hint)
    bounds = workspace.with_defaults(chosen)
    return Staged(workspace, run, bounds, chosen, run.final, screen).at(screen.get("stage"))


def require(noun: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        others = f" There are {listing(list(known), 20)}." if known else ""
        raise PasslensError(f"There is no {noun} '{name}'.{suggestion(name, known) or others}")
