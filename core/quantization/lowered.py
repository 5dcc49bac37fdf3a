"""The step of a pipeline that lowers precision, and the changes that a user makes to it."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from ..inputs import NO_SAMPLES, Samples, input_sets
from ..inputs.own import own_inputs
from ..model import all_nodes
from ..rewrite import Pass, PassData, PipelineRun, Stage, Step
from ..rewrite.blocklist import Blocklist, entry_for
from ..rewrite.log import originals_of_copies
from ..rewrite.pipeline import UNUSED, Slot
from ..rewrite.switchboard import Switchboard
from ..support.errors import InputError
from .budget import Search
from .measured import GENERATED, MeasuredOn, first_batches, real_data, usual_data
from .noise import RUNS_PER_BATCH, NoiseReport, measure_noise
from .products import SMOOTH_RULE

_HALVING_PASSES = ("fake-fp16", "convert-fp16")
# What the page and the tables call each.
FLOAT = "Float"
LOWERING_PASSES = {
    "convert-fp16": "fp16",
    "fake-fp16": "Fake fp16",
    "quantize": "int8",
    "quantize-dynamic": "Dynamic int8",
    "quantize-weights": "4-bit",
}


@dataclass(frozen=True)
class Lowered:
    step: Step
    exact: Stage  # the float model that it is measured against
    blocklist: tuple[str, ...]

    @property
    def is_half(self) -> bool:
        return self.step.pass_.name in _HALVING_PASSES

    @property
    def search(self) -> Search | None:
        """What `min-cosine` tried, and chose."""
        return self.step.kept if isinstance(self.step.kept, Search) else None

    def spared(self) -> list[str]:
        """The ids of the blocklisted nodes."""
        model = self.step.before.model
        blocked = Blocklist(whole_blocklist(self.step), model)
        ids = [str(node.name) for node in all_nodes(model) if node in blocked]
        return ids + [copy for copy, original in self._originals().items() if original in ids]

    def can_spare(self) -> set[str]:
        """The ids that a blocklist can name. The nodes that smoothing adds are not among them."""
        return {str(node.name) for node in all_nodes(self.step.before.model)} | {*self._originals()}

    def entry(self, node: str) -> str:
        return entry_for(self._originals().get(node, node), self.step.before.model)

    def _originals(self) -> dict[str, str]:
        return originals_of_copies(self.step.report.rewrites)

    def measure(self, data: PassData, progress: Callable[[float], None]) -> NoiseReport:
        """On the data that `describe_data` names. `progress` may raise to cancel."""
        exact, lowered = self.exact.model, self.step.after.model
        samples = self.samples(data)
        nodes = len(exact.graph) + (RUNS_PER_BATCH - 1) * len(lowered.graph)
        total, done = max(nodes * len(samples), 1), itertools.count()
        return measure_noise(
            exact,
            lowered,
            samples,
            half=self.is_half,
            on_node=lambda: progress(next(done) / total),
        )

    def samples(self, data: PassData) -> Samples:
        """The start of the output check's, so that the two agree."""
        model = self.step.before.model
        return (self._real_data(data) or usual_data(model, input_sets(model))).samples

    def describe_data(self, data: PassData) -> str:
        try:
            return real.description if (real := self._real_data(data)) else GENERATED
        except InputError:  # `measure` says why
            return "no data"

    def _real_data(self, data: PassData) -> MeasuredOn | None:
        return few_batches(self.exact.model, data, self.step.pass_.cosine_budget() is not None)


def few_batches(model: ir.Model, data: PassData, held_out: bool = False) -> MeasuredOn | None:
    """The start of the user's data, if there is any."""
    inputs = own_inputs(model, data.all_inputs or data.inputs)
    real = real_data(model, inputs, data.calibration or NO_SAMPLES, held_out)
    return real and first_batches(real)


def with_changes(lowering: Pass, **options: Any) -> Pass:
    """For options that only a lowering pass has."""
    return replace(lowering, **options)


def without_search(lowering: Pass, blocklist: Iterable[str]) -> Pass:
    return with_changes(lowering, blocklist=tuple(blocklist), min_cosine=None)


def whole_blocklist(step: Step) -> list[str]:
    """The step's own, and what its budget added."""
    found = step.kept.chosen.spared if isinstance(step.kept, Search) else ()
    return [*getattr(step.pass_, "blocklist", ()), *found]


def found_blocklists(run: PipelineRun) -> dict[str, list[str]]:
    searched = (step for step in run.steps if isinstance(step.kept, Search))
    return {run.pipeline.name_of(step.slot): whole_blocklist(step) for step in searched}


def find_lowered(
    run: PipelineRun, replay: Callable[[Step, int], Stage] = Step.replay
) -> Lowered | None:
    """The last such step. `replay` may cache."""
    for position, step in reversed(list(enumerate(run.steps))):
        if step.pass_.name in LOWERING_PASSES:
            earlier = run.steps[max(position - 1, 0)]
            start = earlier if earlier.pass_.name == "insert-observers" else step
            # With its functions inlined, so that layers are measured, and not whole groups.
            rewrites = enumerate(start.report.rewrites, start=1)
            # And smoothed, so that weights and inputs are held against what was rounded.
            exact = (count for count, each in rewrites if each.copies or each.rule == SMOOTH_RULE)
            return Lowered(
                step, replay(start, max(exact, default=0)), getattr(step.pass_, "blocklist", ())
            )
    return None


def with_lowering(board: Switchboard, name: str | None) -> Switchboard:
    """With the last lowering pass switched off, and `name` on with the options that it last had.

    The blocklist carries over.
    """
    blocklist: tuple[str, ...] = ()
    if held := [each for each in board.switches() if each.on and each.slot.name in LOWERING_PASSES]:
        blocklist = getattr(held[-1].held, "blocklist", ())
        board = board.switched(held[-1].id, False)
    if name is None:
        return board
    slot = Slot(UNUSED, name)
    carried: dict[str, Any] = {"blocklist": blocklist} if blocklist else {}
    return board.with_options(slot, replace(board.options_at(slot), **carried))
