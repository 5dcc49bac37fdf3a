"""Comparing two stages on the same input sets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..inputs import InputSet, describe_inputs
from ..inputs.generate import savings_note
from ..inputs.trace import Trace
from ..model import required_inputs
from ..model.history import History
from ..rewrite import Stage
from ..runtime import borrowed_note
from ..runtime.comparing import Difference, compare_outputs, worst_of_each
from ..support.errors import InputError
from ..support.text import plural
from .rounding import explain_by_rounding
from .runs import CannotCheckError, Runs, with_same_draws
from .verdict import Check, Verdict

NOTHING_TOLD = "Every output was empty or without a finite value, which proves nothing."


@dataclass
class Comparison:
    """What the runs of two stages showed. It stops at the first set on which they differ."""

    cases: list[InputSet] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)  # of the earlier stage
    later_traces: list[Trace] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    failure: str | None = None  # how they differ on the last case
    explanation: str | None = None
    borrowed: str | None = None  # names the operators that ran on onnxruntime

    def check(self, verdict: Verdict, reason: str) -> Check:
        sizes = tuple(case.sizes for case in self.cases)
        return Check(
            verdict,
            " ".join(filter(None, [reason, self.borrowed, savings_note(self.cases)])),
            worst_of_each(self.differences),
            sizes,
        )

    def conclusion(self, unchecked: str | None = None) -> Check:
        """`unchecked` names what the runs did not reach, if anything."""
        if self.failure is not None:
            return self.check("differs", self.failure)
        if not any(trace.telling_outputs for trace in self.traces):
            return self.check("not checked", NOTHING_TOLD)
        worst = max(self.differences, key=lambda entry: (entry.relative, not entry.matches))
        sets = plural(len(self.cases), "input set")
        if unchecked is not None:
            return self.check("not checked", unchecked)
        reason = f"The outputs match on {sets}; the largest error is {worst.relative:.2g}."
        return self.check("match", f"{reason} {self.explanation}" if self.explanation else reason)


@dataclass(frozen=True)
class Comparer:
    runs: Runs
    tolerance: float | None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise InputError(f"The tolerance must be a number, 0 or more, not {self.tolerance}.")

    def compare(
        self, before: Stage, after: Stage, cases: Sequence[InputSet], exact: bool = True
    ) -> Comparison:
        """Sets on which `before` fails are left out. Raises CannotCheckError if that is all."""
        comparison = Comparison(borrowed=borrowed_note(before.model, after.model))
        failure = "No input set suits the model."
        for case in cases:
            expected = self.runs.result(before, case)
            if isinstance(expected, str):
                failure = f"The model fails before this change. {expected}"
                continue
            comparison.cases.append(case)
            comparison.traces.append(expected)
            if problem := self._add(comparison, before, after, exact):
                comparison.failure = f"On {describe_inputs(case.inputs)}, {problem}"
                break
        if not comparison.cases:
            raise CannotCheckError(failure)
        return comparison

    def _add(self, comparison: Comparison, before: Stage, after: Stage, exact: bool) -> str | None:
        """Run `after` on the comparison's last case, and tell what is wrong, if anything."""
        case, expected = comparison.cases[-1], comparison.traces[-1]
        history = History.between(before.model, after.model)
        later_case = _case_for(after, case, expected, history)
        actual = self.runs.result(after, later_case)
        if isinstance(actual, Trace):
            first_try, after = actual, with_same_draws(after, actual, expected)
            actual = self.runs.result(after, later_case)
        if isinstance(actual, str):
            return f"the changed model fails. {actual}"
        earlier_name = history.backwards().tensor
        actual = replace(actual, outputs={earlier_name(n): v for n, v in actual.outputs.items()})
        comparison.later_traces.append(replace(actual, ran=first_try.ran))  # under its own ids
        wanted = {
            name: expected.outputs[name] for name in actual.outputs if name in expected.outputs
        }
        differences = compare_outputs(wanted, actual.outputs, self.tolerance)
        wrong = [entry for entry in differences if not entry.matches]
        if wrong and exact and later_case is case and not history:
            explanation = explain_by_rounding(self.runs, before, after, case, self.tolerance)
            if explanation is not None:
                comparison.differences += explanation.differences
                comparison.explanation = (
                    f"That is with the rewritten regions run on identical inputs. End to end "
                    f"{explanation.cause}, and {wrong[0]}."
                )
                return None
        comparison.differences += differences
        return f"{wrong[0]}." if wrong and exact else None


def _case_for(stage: Stage, case: InputSet, earlier: Trace, history: History) -> InputSet:
    """The case for a stage whose inputs may be fewer, renamed, or tensors of the earlier run."""
    names = {str(value.name) for value in stage.model.graph.inputs}
    required = {str(value.name) for value in required_inputs(stage.model)}
    inputs = {name: value for name, value in history.inputs(case.inputs).items() if name in names}
    inputs |= {
        name: earlier.outputs[name] for name in required & earlier.outputs.keys() - inputs.keys()
    }
    return (
        case
        if inputs.keys() == case.inputs.keys() and not history
        else replace(case, inputs=inputs)
    )
