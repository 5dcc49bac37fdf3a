"""Finding the fewest nodes to keep in float, so that the outputs stay within a budget."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import onnx_ir as ir

from ..inputs import Samples
from ..model.tensors import weight_bytes
from ..runtime import Plan
from ..support.errors import BudgetError, InputError, RunError
from ..support.text import plural
from .accuracy import Accuracy, AccuracyMeter, format_cosine
from .calibration import Progress

Lower = Callable[[Sequence[str]], ir.Model]  # the model lowered, but for these blocklist entries
# What was measured before. With it, a search that was stopped, or has a new budget, goes on.
Known = dict[Any, Any]

_RANKING_SAMPLES = 16
_MOST_GROUPS = 100  # beyond this many nodes, neighbours are ranked and spared together
_RANKING_SHARE = 0.7  # of the progress bar


class Trial(NamedTuple):
    spared: tuple[str, ...]
    cosine: float  # on the held-out samples
    weight_bytes: int


@dataclass(frozen=True)
class Search:
    chosen: Trial
    trials: tuple[Trial, ...]  # from the fewest spared
    harms: dict[str, float]  # 1 − cosine with only this entry's group lowered, the worst first


class Judge:
    """Measures lowered models against the float one, whose outputs it keeps."""

    def __init__(self, model: ir.Model, samples: Samples) -> None:
        self._model, self._meter = model, AccuracyMeter.for_model(model)
        self._batches = list(samples)
        self._expected: list[dict[str, Any]] = []

    def accuracy(self, lowered: ir.Model, tick: Callable[[], None]) -> Accuracy:
        meter = self._meter.fresh()
        try:
            plan = Plan(lowered)
            for number, batch in enumerate(self._batches):
                tick()
                if number == len(self._expected):
                    self._expected.append(Plan(self._model).run(batch.inputs))
                meter.add(batch, self._expected[number], plan.run(batch.inputs))
        except RunError as error:
            raise InputError(
                f"The cosine needs a run of the model, which failed. {error}"
            ) from error
        return meter.result()

    def cosine(self, lowered: ir.Model, tick: Callable[[], None]) -> float:
        if (cosine := self.accuracy(lowered, tick).cosine) is None:
            raise InputError("The cosine needs an output of floats, and this model has none.")
        return cosine


def search_blocklist(
    model: ir.Model,
    entries: Sequence[str],
    lower: Lower,
    budget: float,
    samples: Samples,
    progress: Progress,
    known: Known,
) -> Search:
    """`entries` name the nodes that can be lowered, in their order.

    They are ranked on calibration samples, and each choice is judged on those held out.
    Raises BudgetError if only a model with nothing lowered would do.
    """
    calibration, held_out = samples.split()
    judge = Judge(model, held_out)
    trials: dict[tuple[str, ...], Trial] = {}

    def trial(spared: Sequence[str], share: float) -> Trial:
        if ("trial", key := tuple(spared)) not in known:
            tick = partial(progress, f"Trying it with {plural(len(key), 'node')} spared", share)
            lowered = lower(key)
            known["trial", key] = Trial(key, judge.cosine(lowered, tick), weight_bytes(lowered))
        trials[key] = known["trial", key]
        return trials[key]

    if (plain := trial((), 0)).cosine >= budget:
        return Search(plain, (plain,), {})
    ranked = _by_harm(Judge(model, _first_few(calibration)), entries, lower, progress, known)

    def with_worst(count: int) -> Trial:
        done = len(trials) / (len(ranked).bit_length() + 1)
        spared = [entry for _, group in ranked[:count] for entry in group]
        return trial(spared, _RANKING_SHARE + (1 - _RANKING_SHARE) * done)

    counts = range(len(ranked))
    count = bisect.bisect_left(counts, True, lo=1, key=lambda n: with_worst(n).cosine >= budget)
    if count not in counts:
        best = max(each.cosine for each in trials.values())
        raise BudgetError(
            f"The budget min-cosine={budget} cannot be met unless every node stays in float. The "
            f"best that was tried gives {format_cosine(best)} on {held_out.describe('held-out')}."
        )
    by_size = sorted(trials.values(), key=lambda each: len(each.spared))
    harms = {entry: harm for harm, group in ranked for entry in group}
    return Search(with_worst(count), tuple(by_size), harms)


def worth_sparing(
    model: ir.Model,
    entries: Sequence[str],
    lower: Lower,
    samples: Samples,
    progress: Progress,
    known: Known,
) -> Sequence[str]:
    """The most harmful group whose sparing makes the outputs better, or else nothing.

    Errors can cancel, and a spared node can move a rounding elsewhere, so each is tried.
    """
    ranked = _by_harm(Judge(model, _first_few(samples)), entries, lower, progress, known)
    judge = Judge(model, samples)

    def accuracy(spared: Sequence[str], done: int) -> Accuracy:
        share = _RANKING_SHARE + (1 - _RANKING_SHARE) * done / (len(ranked) + 1)
        return judge.accuracy(lower(spared), partial(progress, "Trying the worst", share))

    now = accuracy((), 0)
    for done, (_, group) in enumerate(ranked, start=1):
        if _is_better(accuracy(group, done), now):
            return group
    return ()


def _is_better(new: Accuracy, old: Accuracy) -> bool:
    """In the lowest cosine or the lowest SNR of the outputs, and worse in neither."""

    def figures(accuracy: Accuracy) -> tuple[float, float]:
        ratios = [each.snr_db for each in accuracy.answers if each.snr_db is not None]
        return accuracy.cosine or 0, min(ratios, default=0)

    (cosine, snr), (old_cosine, old_snr) = figures(new), figures(old)
    return cosine >= old_cosine and snr >= old_snr and (cosine, snr) != (old_cosine, old_snr)


def _first_few(samples: Samples) -> Samples:
    starts = map(samples.first, range(1, len(samples)))
    return next((each for each in starts if each.sample_count >= _RANKING_SAMPLES), samples)


def _by_harm(
    judge: Judge, entries: Sequence[str], lower: Lower, progress: Progress, known: Known
) -> list[tuple[float, Sequence[str]]]:
    """Each group, with what the outputs lose when it alone is lowered. The worst comes first."""
    size = math.ceil(len(entries) / _MOST_GROUPS) or 1
    groups = [entries[start : start + size] for start in range(0, len(entries), size)]
    harms = []
    for done, group in enumerate(groups):
        task = f"Measuring each node's harm, {done + 1} of {len(groups)}"
        tick = partial(progress, task, _RANKING_SHARE * done / len(groups))
        if (key := ("harm", *group)) not in known:
            others = [each for each in entries if each not in group]
            known[key] = 1 - judge.cosine(lower(others), tick)
        harms.append(known[key])
    return sorted(zip(harms, groups, strict=True), key=lambda pair: -pair[0])
