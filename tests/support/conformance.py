"""ONNX's backend node suite, for the tests and the benchmark."""

import functools
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner


@functools.cache
def node_cases():
    """The cases by name. ONNX builds them on import, which takes some seconds."""
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def _as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def _flattened(values):
    """ONNX's comparison cannot take an empty optional, or a scalar inside a sequence."""
    for value in values:
        if isinstance(value, list):
            yield np.array(f"a sequence of {len(value)}", object)
            yield from _flattened(value)
        else:
            yield np.array("nothing", object) if value is None else _as_value(value)


def check_case(case, run):
    """Compare `run(model, inputs)` with the case's outputs, at the suite's own tolerances."""
    for inputs, outputs in case.data_sets:
        results = run(case.model, list(map(_as_value, inputs)))
        expected, actual = list(_flattened(outputs)), list(_flattened(results))
        Runner.assert_similar_outputs(expected, actual, case.rtol, case.atol)
