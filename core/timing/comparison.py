"""The time of one model against that of another, and of each stage against the one before."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx_ir as ir

from ..backends.worker import Progress, call_in_worker
from ..inputs import describe_inputs
from ..model.history import History
from ..ops.onnxruntime_schemas import has_onnxruntime
from ..rewrite import PipelineRun
from ..support.errors import InputError, install_command
from ..support.text import format_seconds, plural
from .files import Subject, as_files
from .in_worker import race_files
from .profile import Profile
from .race import Verdict, ratio_of
from .workload import inputs_like

if TYPE_CHECKING:
    from .tradeoffs import Tradeoffs

SECONDS = 4.0  # of rounds, for one comparison
_STAGE_SECONDS = 1.5


@dataclass(frozen=True)
class Timing:
    """Medians of interleaved runs. The verdict is `same` when the ratio is within the noise."""

    before_ms: float
    after_ms: float
    verdict: Verdict
    ratio: float  # after over before, from the rounds in pairs
    noise: float  # as a share
    rounds: int
    runtime: str  # "onnxruntime" or "numpy"
    threads: int | None  # None: the runtime's own choice
    shapes: Mapping[str, tuple[int, ...]]  # of the inputs
    _inputs_text: str
    stages: tuple[tuple[str, "Timing"], ...] = ()  # if asked for, by the pass's name
    profile: Profile | None = None  # if asked for, of the model after
    blocks: tuple[tuple[str, float], ...] = ()  # with the profile: seconds, the slowest first
    precisions: "Tradeoffs | None" = None  # if asked for

    @property
    def change(self) -> str:
        return " → ".join(format_seconds(ms / 1e3) for ms in (self.before_ms, self.after_ms))

    @property
    def outcome(self) -> str:
        if self.verdict == "same":
            return f"the same, within the noise of {self.noise:.0%}"
        return (
            f"{abs(self.ratio - 1):.0%} {'less' if self.ratio < 1 else 'more'} time: {self.verdict}"
        )

    @property
    def setting(self) -> str:
        where = "onnxruntime with its optimiser on"
        if self.runtime == "numpy":
            where = (
                f"the NumPy runtime, which says little of others ({install_command('onnxruntime')})"
            )
        elif self.threads:
            where += f", {plural(self.threads, 'thread')}"
        return f"On {where}, at {self._inputs_text}. Medians of {self.rounds} interleaved rounds."

    def __repr__(self) -> str:
        return f"{self.change}, {self.outcome}.\n{self.setting}"

    def to_json(self) -> dict[str, Any]:
        names = ("before_ms", "after_ms", "verdict", "ratio", "noise", "rounds", "runtime")
        fields = {name: getattr(self, name) for name in (*names, "threads")}
        fields["shapes"] = {name: list(shape) for name, shape in self.shapes.items()}
        if self.stages:
            fields["stages"] = [{"pass": name, **each.to_json()} for name, each in self.stages]
        if self.profile is not None:
            fields["profile"] = self.profile.to_json()
            fields["blocks"] = [{"block": name, "ms": 1e3 * t} for name, t in self.blocks]
        if self.precisions is not None:
            fields["precisions"] = self.precisions.to_json()
        return fields


def compare_times(
    before: ir.Model,
    after: ir.Model,
    inputs: Mapping[str, Any],
    threads: int | None = None,
    progress: Progress = lambda share: None,
    seconds: float = SECONDS,
) -> Timing:
    """`inputs` are those of `before`. `progress` cancels by raising."""
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be 1 or more, not {threads}.")
    on_numpy = not has_onnxruntime()
    later, setting = inputs_like(after, inputs, before), describe_inputs(inputs)
    if History.between(before, after).batched():
        setting += f" before, and with the new batch at {describe_inputs(later)} after"
    subjects = [
        Subject("the model before", before, inputs),
        Subject("the model after", after, later),
    ]
    with as_files(subjects, threads, progress) as (first, second):
        entrants = [first, second, first]
        old, new, twin = call_in_worker(
            race_files, entrants, on_numpy, threads, seconds, progress=progress
        )
    ratio = ratio_of(old, new, twin)
    return Timing(
        1e3 * statistics.median(old + twin),
        1e3 * statistics.median(new),
        ratio.verdict,
        ratio.value,
        ratio.noise,
        len(new),
        "numpy" if on_numpy else "onnxruntime",
        None if on_numpy else threads,
        {name: x.shape for name, x in inputs.items() if isinstance(x, np.ndarray)},
        setting,
    )


def time_stages(
    run: PipelineRun,
    inputs: Mapping[str, Any],
    threads: int | None = None,
    progress: Progress = lambda share: None,
) -> list[tuple[str, Timing]]:
    """Each step that changed the model, by its pass's name. The run must have kept its stages."""
    steps = [step for step in run.steps if step.report.rewrites]
    timings, fed = [], run.original.model
    for done, step in enumerate(steps):

        def overall(share: float, done: int = done) -> None:
            progress((done + min(share, 1)) / len(steps))

        inputs, fed = inputs_like(step.before.model, inputs, fed), step.before.model
        models = step.before.model, step.after.model
        timing = compare_times(*models, inputs, threads, overall, _STAGE_SECONDS)
        again = any(earlier.slot == step.slot for earlier in steps[:done])
        timings.append((run.pipeline.name_of(step.slot) + ", again" * again, timing))
    return timings
