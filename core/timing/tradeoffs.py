"""The accuracy, size and time of a pipeline in each precision."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..backends.worker import Progress
from ..inputs import describe_inputs, input_sets
from ..model import weight_bytes
from ..ops.onnxruntime_schemas import has_onnxruntime
from ..quantization.accuracy import format_cosine
from ..quantization.budget import Judge, Search
from ..quantization.lowered import FLOAT, LOWERING_PASSES, few_batches, without_search
from ..quantization.measured import usual_data
from ..rewrite import Pass, Pipeline, PipelineRun, all_passes, run_pipeline
from ..support.cache import Cache
from ..support.errors import PasslensError
from ..support.text import format_bytes, format_seconds
from .comparison import compare_times
from .workload import inputs_like

_SECONDS = 0.5  # of rounds, for each choice
_NOT_SHIPPED = "fake-fp16"  # it only imitates a precision
_ACCURACY_SHARE = 0.5  # of one choice's progress


class Point(NamedTuple):
    label: str
    form: str  # the precision, which the steps of a search share
    passes: str
    cosine: float | None = None
    weight_bytes: int | None = None
    ms: float | None = None
    note: str = ""  # why a figure is missing

    def figures(self) -> tuple[str, str, str]:
        return (
            "" if self.cosine is None else format_cosine(self.cosine),
            "" if self.weight_bytes is None else format_bytes(self.weight_bytes),
            "" if self.ms is None else format_seconds(self.ms / 1e3),
        )


@dataclass(frozen=True)
class Tradeoffs:
    points: tuple[Point, ...] = ()  # the float model's is the first
    setting: str = ""  # the data, the runtime and the sizes

    def table(self) -> list[tuple[str, ...]]:
        rows = [(point.label, *point.figures(), point.passes) for point in self.points]
        return [("PRECISION", "COSINE", "WEIGHTS", "TIME", "PASSES"), *rows]

    def notes(self) -> list[str]:
        return [f"{point.label}: {point.note}" for point in self.points if point.note]

    def to_json(self) -> dict[str, Any]:
        return {"setting": self.setting, "points": [point._asdict() for point in self.points]}


def in_float(pipeline: Pipeline) -> Pipeline:
    return Pipeline(tuple(each for each in pipeline.entries if each.name not in LOWERING_PASSES))


def choices_for(run: PipelineRun) -> list[Point]:
    """Yet to be measured: float, each plain form, the run's own, and the steps of its search."""
    base = in_float(run.pipeline)
    points = [Point(FLOAT, FLOAT, str(base))]
    for name in LOWERING_PASSES:
        if name != _NOT_SHIPPED:
            plain = all_passes()[name]()
            points.append(_point(plain, base.added(plain)))
    for step in [step for step in run.steps if step.pass_.name in LOWERING_PASSES][-1:]:
        points.append(_point(step.pass_, run.pipeline))
        if isinstance(search := step.kept, Search):
            own = getattr(step.pass_, "blocklist", ())
            for trial in (each for each in search.trials if each != search.chosen):
                tried = without_search(step.pass_, (*own, *trial.spared))
                points.append(_point(tried, run.pipeline.configured(step.slot, tried)))
    return list(dict.fromkeys(points))


def _point(lowering: Pass, pipeline: Pipeline) -> Point:
    bits = getattr(lowering, "bits", None)
    label = form = f"{bits}-bit" if bits else LOWERING_PASSES[lowering.name]
    if (budget := lowering.cosine_budget()) is not None:
        label += f" ≥ {budget:g}"
    elif blocklist := getattr(lowering, "blocklist", ()):
        label += f", {len(blocklist)} kept"
    elif lowering != type(lowering)():
        label += ", your options"
    return Point(label, form, str(pipeline))


def measure_tradeoffs(
    run: PipelineRun,
    choices: Sequence[Point],
    inputs: Mapping[str, Any],
    cache: Cache,
    threads: int | None = None,
    progress: Progress = lambda share: None,
    earlier: Sequence[Point] = (),
) -> Iterator[Tradeoffs]:
    """Yields the table after each choice. `inputs` are the original's, and are only timed.

    `earlier` points are kept. Without them, the first choice must be the float model.
    """

    def tick() -> None:
        progress(0)

    bench = _Bench(run, inputs, cache, threads, tick)
    points = list(earlier)
    for done, choice in enumerate(choices):

        def overall(share: float, done: int = done) -> None:
            progress((done + min(share, 1)) / len(choices))

        points.append(bench.measured(choice, points[0].ms if points else None, overall))
        yield Tradeoffs(tuple(points), bench.setting)


class _Bench:
    """Holds each choice against the float model."""

    def __init__(
        self,
        run: PipelineRun,
        inputs: Mapping[str, Any],
        cache: Cache,
        threads: int | None,
        tick: Callable[[], None],
    ) -> None:
        self._run, self._cache, self._threads = run, cache, threads
        self._float = self._result(in_float(run.pipeline), tick).final
        model = self._float.model
        data = few_batches(model, run.data) or usual_data(
            model, input_sets(model, on_node=lambda _: tick())
        )
        self._judge = Judge(model, data.samples)
        self._inputs = inputs_like(model, inputs, run.original.model)
        runtime = "onnxruntime" if has_onnxruntime() else "the NumPy runtime"
        self.setting = (
            f"Cosine on {data.description}. Time on {runtime}, at {describe_inputs(self._inputs)}."
        )

    def _result(self, pipeline: Pipeline, tick: Callable[[], None]) -> PipelineRun:
        def progress(task: str, share: float) -> None:
            tick()

        data = replace(self._run.data, progress=progress)
        return run_pipeline(self._run.original, pipeline, data=data, cache=self._cache)

    def measured(self, point: Point, float_ms: float | None, progress: Progress) -> Point:
        """What was measured before a failure stays."""

        def tick() -> None:
            progress(0)

        def timing_progress(share: float) -> None:
            progress(_ACCURACY_SHARE + (1 - _ACCURACY_SHARE) * share)

        try:
            result = self._result(Pipeline.parse(point.passes), tick)
            for row in result.rows:
                if row.error and row.pass_.name in LOWERING_PASSES:
                    return point._replace(note=row.error)
            model = result.final.model
            point = point._replace(weight_bytes=weight_bytes(model))
            point = point._replace(cosine=self._judge.accuracy(model, tick).cosine)
            timing = compare_times(
                self._float.model, model, self._inputs, self._threads, timing_progress, _SECONDS
            )
        except PasslensError as error:
            return point._replace(note=str(error))
        # By its ratio to the float model in the same rounds, since the machine's load drifts.
        return point._replace(ms=float_ms * timing.ratio if float_ms else timing.after_ms)
