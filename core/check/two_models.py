"""Checking two models against each other, with no log between them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from ..inputs import NO_SAMPLES, InputSet, Samples, bind_inputs
from ..model.axes import why_no_data
from ..quantization.measured import real_data, usual_data
from ..rewrite import Stage
from ..runtime import Hook
from ..support.cache import Cache
from ..support.errors import InputError
from .coverage import unseen_nodes
from .interfaces import interface_change
from .measuring import measure
from .pair import Comparer
from .runs import CannotCheckError, Runs
from .verdict import Check


def compare_models(
    first: ir.Model | Stage,
    second: ir.Model | Stage,
    *,
    inputs: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    cache: Cache | None = None,
    on_node: Hook | None = None,
) -> Check:
    """Whether two models with the same inputs and outputs, by name, compute the same.

    Where one takes fewer sizes than the other, they are compared on those. The keywords are those
    of `Checker`.
    """
    before, after = (each if isinstance(each, Stage) else Stage(each) for each in (first, second))
    runs = Runs(cache or Cache(), on_node)
    comparer = Comparer(runs, tolerance)
    if change := interface_change(before.model, after.model, strict=False):
        return Check("not checked", f"The second model has another interface. {change}")
    try:
        cases = _shared_cases(runs, before, after, inputs)
        comparison = comparer.compare(before, after, cases)
    except CannotCheckError as reason:
        return Check("not checked", str(reason))
    unchecked = None
    if comparison.failure is None:
        if vacuous := why_no_data(before.model):
            return comparison.check("not checked", vacuous)
        for stage, traces in ((after, comparison.later_traces), (before, comparison.traces)):
            for node, cause in list(unseen_nodes(stage.model, traces).items())[:1]:
                unchecked = f"The node '{node}' was not checked: {cause}."
    return comparison.conclusion(unchecked)


def measure_models(
    first: ir.Model,
    second: ir.Model,
    inputs: Samples,
    tolerance: float | None = None,
    min_cosine: float | None = None,
) -> Check:
    """As `compare_models`, with the accuracy. Given `min_cosine`, they need not match."""
    if min_cosine is not None and not -1 <= min_cosine <= 1:
        raise InputError(f"The least cosine must be from -1 to 1, not {min_cosine}.")
    before, after, cache = Stage(first), Stage(second), Cache()
    examples, runs = inputs[0].inputs if inputs else None, Runs(cache, None)
    exact = compare_models(before, after, inputs=examples, tolerance=tolerance, cache=cache)
    if not exact.outputs:  # nothing ran on both
        return exact
    try:
        real = real_data(first, inputs, NO_SAMPLES)
        data = real or usual_data(before.model, _shared_cases(runs, before, after, None))
        check = measure(Comparer(runs, tolerance), before, after, data, min_cosine)
    except CannotCheckError as reason:
        return Check("not checked", str(reason))
    if check.accuracy is None:
        return exact if check.verdict == "not checked" else check
    # The comparison above saw only the first of the user's batches.
    if exact.verdict != "differs" and (len(inputs) < 2 or all(o.matches for o in check.outputs)):
        return replace(check, verdict=exact.verdict, reason=f"{exact.reason} {check.reason}")
    if min_cosine is not None:
        return replace(check, verdict="differs") if check.objection else check
    cause = exact.reason if exact.verdict == "differs" and check.verdict != "differs" else ""
    return replace(check, verdict="differs", reason=f"{check.reason} {cause}".strip(), budget=None)


def _shared_cases(
    runs: Runs, before: Stage, after: Stage, inputs: Mapping[str, Any] | None
) -> list[InputSet]:
    """The sets of both models, since each has its own branches, that fit both declarations."""

    def fits_both(case: InputSet) -> bool:
        try:
            for stage in (before, after):
                bind_inputs(stage.model, case.inputs)
        except InputError:
            return False
        return True

    cases = runs.sets(before, inputs)
    with suppress(CannotCheckError):  # the comparison finds out whose fault that is
        cases = cases + runs.sets(after, inputs)
    shared = {case.key: case for case in cases if fits_both(case)}
    if not shared:
        raise CannotCheckError("No inputs were found that fit the types of both models.")
    return list(shared.values())
