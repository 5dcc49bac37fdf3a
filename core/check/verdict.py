"""The result of a check."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..quantization.accuracy import Accuracy
from ..quantization.measured import DataKind
from ..rewrite import Rewrite, Step
from ..runtime.comparing import Difference, json_number
from .budget import Budget

Verdict = Literal["match", "differs", "lossy", "not checked"]


@dataclass(frozen=True)
class Fault:
    """The first rewrite after which the outputs differ. `step.replay(index + 1)` shows it."""

    step: Step = field(repr=False)
    index: int  # in `step.report.rewrites`

    @property
    def rewrite(self) -> Rewrite:
        return self.step.report.rewrites[self.index]

    def to_json(self) -> dict[str, Any]:
        rewrite = self.rewrite
        return {
            "pass": rewrite.pass_name,
            "round": self.step.round,
            "index": self.index,
            "rule": rewrite.rule,
            "node": rewrite.node,
            "sentence": rewrite.sentence,
        }


@dataclass(frozen=True)
class Check:
    verdict: Verdict
    reason: str
    outputs: tuple[Difference, ...] = ()  # for each output, the worst over all the runs
    sizes: tuple[dict[str, int], ...] = ()  # by symbol, for each input set that was run
    fault: Fault | None = None
    # The rest is for a lossy result, and for two models compared by their outputs.
    accuracy: Accuracy | None = None
    data: DataKind | None = None  # on which the accuracy was measured
    measured_on: str = ""  # the same in words
    budget: Budget | None = None
    rows: str = ""  # the part of the reason that tells of a check row by row

    @property
    def objection(self) -> str | None:
        """Why a strict gate refuses the result, if it does."""
        if self.verdict == "differs":
            return "The outputs differ."
        if self.verdict == "not checked":
            return "The outputs were not checked."
        if self.verdict == "lossy" and self.budget is None:
            return "The result is lossy, and has no budget such as a tolerance or min-cosine."
        return self.budget.overrun if self.budget else None

    @property
    def largest_error(self) -> float | None:
        """Relative. None when nothing ran, and infinite for a change of shape or a new NaN."""
        return max((output.relative for output in self.outputs), default=None)

    def __repr__(self) -> str:
        return f"{self.verdict}. {self.reason}"

    def to_json(self) -> dict[str, Any]:
        data = {"data": self.data, "measured_on": self.measured_on}
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "accuracy": self.accuracy and data | self.accuracy.to_json(),
            "budget": self.budget and self.budget.to_json(),
            "largest_error": json_number(self.largest_error),
            "outputs": [output.to_json() for output in self.outputs],
            "sizes": list(self.sizes),
            "fault": self.fault and self.fault.to_json(),
        }
