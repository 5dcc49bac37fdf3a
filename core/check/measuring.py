"""Measuring the error between two stages that need not match."""

import math
from dataclasses import replace

from ..quantization.accuracy import AccuracyMeter
from ..quantization.measured import MeasuredOn
from ..rewrite import Stage
from ..runtime import borrowed_note
from ..runtime.comparing import Difference, worst_of_each
from .budget import Budget
from .pair import NOTHING_TOLD, Comparer
from .verdict import Check


def measure(
    comparer: Comparer, before: Stage, after: Stage, data: MeasuredOn, min_cosine: float | None
) -> Check:
    """It is "lossy", or "differs" beyond a stated tolerance. One batch is held at a time."""
    meter = AccuracyMeter.for_model(before.model)
    differences: tuple[Difference, ...] = ()
    sizes, tells = [], False
    for batch in data.samples:
        case = comparer.runs.given(before, batch.inputs)
        comparison = comparer.compare(before, after, [case], exact=False)
        if comparison.failure is not None:
            return comparison.check("differs", comparison.failure)
        meter.add(batch, comparison.traces[0].outputs, comparison.later_traces[0].outputs)
        differences = worst_of_each([*differences, *comparison.differences])
        sizes.append(case.sizes)
        tells |= bool(comparison.traces[0].telling_outputs)
    check = Check("not checked", NOTHING_TOLD, differences, tuple(sizes))
    if not tells:
        return check
    accuracy = meter.result()
    budget = Budget.judged(comparer.tolerance, min_cosine, accuracy, differences)
    check = replace(check, accuracy=accuracy, data=data.kind, measured_on=data.description)
    worst = max(differences, key=lambda entry: (entry.relative, not entry.matches))
    lead = [f"'{answer.name}' has {answer}" for answer in accuracy.answers[:1]]
    if math.isinf(worst.relative) and lead and accuracy.answers[0].name == worst.name:
        lead = []  # a cosine across two shapes says nothing
    error = worst if worst.mismatch else f"the largest error is {worst.relative:.2g}"
    sentences = [
        f"On {data.description}, {'; '.join([*lead, str(error)])}.",
        (budget.overrun or "That is within the budget.") if budget else None,
        borrowed_note(before.model, after.model),
        data.note,
    ]
    is_beyond = comparer.tolerance is not None and not all(d.matches for d in differences)
    reason = " ".join(filter(None, sentences))
    return replace(check, verdict="differs" if is_beyond else "lossy", reason=reason, budget=budget)
