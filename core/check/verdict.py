"""The result of a check."""

from dataclasses import dataclass
from typing import Any, Literal

from ..rewrite import Rewrite, Step
from ..runtime.comparing import Difference, json_number

Verdict = Literal["match", "differs", "lossy", "not checked"]


@dataclass(frozen=True)
class Fault:
    """The first rewrite after which the outputs differ. `step.replay(index + 1)` shows it."""

    step: Step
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

    @property
    def largest_error(self) -> float | None:
        """Relative. None when nothing ran, and infinite for a change of shape or a new NaN."""
        return max((output.relative for output in self.outputs), default=None)

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "largest_error": json_number(self.largest_error),
            "outputs": [output.to_json() for output in self.outputs],
            "sizes": list(self.sizes),
            "fault": self.fault and self.fault.to_json(),
        }
