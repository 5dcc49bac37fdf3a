"""What a pipeline's partitions predict of backends that cannot run here, worded once."""

from collections import Counter
from dataclasses import dataclass

import onnx_ir as ir

from ..domains.groups import assumptions_of, group_calls
from ..rewrite import PipelineRun, Report
from ..support.text import plural
from .base import is_predicted

_MOST_REASONS = 10


def disclaimer(backend: str) -> str:
    return (
        f"This is a prediction from onnxruntime's table of operators for {backend}. "
        "Nothing was tried on a device, and the groups run on NumPy."
    )


def kept_sentence(node: str, reason: str) -> str:
    return f"Kept {node} on NumPy: {reason}."


def reasons_in(report: Report) -> dict[str, str]:
    """Why a partition left each node, by the node's id."""
    return {
        remark.node: remark.sentence.removeprefix(kept_sentence(remark.node, "")[:-1])[:-1]
        for remark in report.remarks
    }


@dataclass(frozen=True)
class Prediction:
    backend: str
    groups: int
    taken: int  # operators
    refusals: dict[str, int]  # how many operators stay for each reason, the commonest first
    assumptions: list[str]

    def lines(self) -> list[str]:
        total = plural(self.taken + sum(self.refusals.values()), "operator")
        reasons = [f"  {count:,} left: {reason}." for reason, count in self.refusals.items()]
        if (more := len(reasons) - _MOST_REASONS) > 0:
            reasons[_MOST_REASONS:] = [f"  And {plural(more, 'more reason')}, in the JSON."]
        return [
            f"Predicted for {self.backend}: {self.taken:,} of {total}, "
            f"in {plural(self.groups, 'group')}.",
            *reasons,
            *(f"  Assumes that {assumption}." for assumption in self.assumptions),
            f"  {disclaimer(self.backend)}",
        ]


def predictions(run: PipelineRun) -> list[Prediction]:
    """One for each partition that names a predicted backend."""
    found = []
    for step in run.steps:
        if is_predicted(backend := getattr(step.pass_, "backend", "")) and not step.report.error:
            found.append(_prediction(backend, step.report, run.final.model))
    return found


def _prediction(backend: str, report: Report, model: ir.Model) -> Prediction:
    made = {node for rewrite in report.rewrites for node in rewrite.added}
    calls = [call for call in group_calls(model) if call.name in made]
    assumed = dict.fromkeys(each for call in calls for each in assumptions_of(call))
    refusals = dict(Counter(reasons_in(report).values()).most_common())
    taken = report.body_delta.total()
    return Prediction(backend, len(report.rewrites), taken, refusals, list(assumed))
