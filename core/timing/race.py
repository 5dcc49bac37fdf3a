"""Timing runners against each other, and telling a difference from noise."""

import math
import statistics
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Literal, NamedTuple

Runner = Callable[[], object]
Samples = list[list[float]]  # for each runner, the seconds of one run in each round
Verdict = Literal["faster", "slower", "same"]

_WARM_UPS = 2
_FEWEST_ROUNDS, _MOST_ROUNDS = 12, 600
_FEWEST_WHEN_SLOW = 6
_PATIENCE = 6
_SMALL_NOISE = 0.04
_SAMPLE_SECONDS = 0.01  # quicker runs are timed in bursts
_Z = 2.58  # for 99% confidence
_LEAST_NOISE = 0.02  # as two sessions of one model differ by where their memory lies


def race(
    runners: Sequence[Runner],
    seconds: float,
    progress: Callable[[float], object] = lambda share: None,
    is_settled: Callable[[Samples], bool] = lambda samples: True,
) -> Samples:
    """Rounds for about `seconds`, and a few times as long while the result is not settled."""
    bursts = [_burst_length(runner) for runner in runners]
    samples: Samples = [[] for _ in runners]
    # Each runner takes each place, and follows each neighbour.
    places = list(range(len(runners)))
    orders = [row[n:] + row[:n] for row in (places, places[::-1]) for n in places]
    start = perf_counter()
    for rounds in range(1, _MOST_ROUNDS + 1):
        for index in orders[rounds % len(orders)]:
            samples[index].append(_sample(runners[index], bursts[index]))
        spent = perf_counter() - start
        share = min(spent / seconds, rounds / _FEWEST_ROUNDS)
        progress(min(share, 1))
        is_late = spent > _PATIENCE * seconds and rounds >= _FEWEST_WHEN_SLOW
        if is_late or (share >= 1 and is_settled(samples)):
            break
    return samples


def _burst_length(runner: Runner) -> int:
    quickest = min(_sample(runner, 1) for _ in range(_WARM_UPS))
    return max(round(_SAMPLE_SECONDS / quickest), 1)


def _sample(runner: Runner, burst: int) -> float:
    if burst > 1:
        runner()  # a small model's weights are back in the processor's cache, as in steady use
    start = perf_counter()
    for _ in range(burst):
        runner()
    return (perf_counter() - start) / burst


class Ratio(NamedTuple):
    """The later time over the earlier one, and the share by which that may be off."""

    value: float
    noise: float

    @property
    def is_settled(self) -> bool:
        """More rounds would tell little: the noise is small, or the difference is far beyond it."""
        return self.noise <= _SMALL_NOISE or abs(math.log(self.value)) > 2 * math.log1p(self.noise)

    @property
    def verdict(self) -> Verdict:
        if abs(math.log(self.value)) <= math.log1p(self.noise):
            return "same"
        return "faster" if self.value < 1 else "slower"


def ratio_of(before: Sequence[float], after: Sequence[float], twin: Sequence[float]) -> Ratio:
    """`twin` is a second session of `before`. What it differs by is noise, as is the scatter."""
    rounds = list(zip(before, twin, after, strict=True))
    logs = sorted(math.log(new / math.sqrt(old * same)) for old, same, new in rounds)
    drift = statistics.median(math.log(same / old) for old, same, _ in rounds)
    # The median's confidence interval, which needs no bell curve: a busy machine gives none.
    outer = max(int((len(logs) - _Z * math.sqrt(len(logs))) / 2), 0)
    middle = statistics.median(logs)
    scatter = middle - logs[outer] if middle > 0 else logs[-1 - outer] - middle  # towards "same"
    return Ratio(math.exp(middle), max(math.expm1(scatter + abs(drift)), _LEAST_NOISE))
