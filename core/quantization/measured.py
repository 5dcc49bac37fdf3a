"""The data on which the error of a lossy pass is measured."""

from contextlib import suppress
from typing import Literal, NamedTuple

import onnx_ir as ir

from ..inputs import InputSet, Samples
from ..inputs.generate import savings_note
from ..inputs.own import OWN_INPUTS
from ..support.errors import InputError

DataKind = Literal["inputs", "held out", "calibration", "generated"]

# Of calibration data, of which there may be much. The user's own inputs are measured whole.
MEASURED_BATCHES = 4
GENERATED = "generated inputs"


class MeasuredOn(NamedTuple):
    kind: DataKind
    samples: Samples
    description: str
    note: str | None = None  # a sentence on how the samples were chosen


def usual_data(model: ir.Model, cases: list[InputSet]) -> MeasuredOn:
    """Of generated sets, those that stand for real inputs."""
    usual = [case for case in cases if case.purpose == "usual"]
    samples = Samples.of_arrays(model, [case.inputs for case in usual], GENERATED)
    return MeasuredOn("generated", samples, GENERATED, savings_note(usual))


def real_data(
    model: ir.Model, inputs: Samples, calibration: Samples, held_out: bool = False
) -> MeasuredOn | None:
    """The user's inputs, or else calibration data. `held_out` is for a pass that splits that."""
    inputs, calibration = inputs.for_model(model), calibration.for_model(model)
    with suppress(InputError):  # a pass has changed the model's inputs
        if inputs and inputs[0]:
            own = OWN_INPUTS if inputs.is_one_set else f"your {inputs.describe()}"
            return MeasuredOn("inputs", inputs, own)
    if not calibration:
        return None
    if held_out:
        with suppress(InputError):
            held = calibration.split()[1]
            return MeasuredOn("held out", held, held.describe("held-out"))
    whole = MeasuredOn("calibration", calibration, calibration.describe("calibration"))
    return first_batches(whole)


def first_batches(data: MeasuredOn) -> MeasuredOn:
    if len(data.samples) <= MEASURED_BATCHES:
        return data
    first = data.samples.first(MEASURED_BATCHES)
    count = first.describe().split()[0]
    return MeasuredOn(data.kind, first, f"the first {count} of {data.description}")
