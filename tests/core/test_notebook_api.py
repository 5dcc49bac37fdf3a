"""The public functions as a notebook uses them: with protos and paths, and printed."""

from functools import partial
from importlib.resources import files

import numpy as np
import onnx
import pytest

from passlens import core
from passlens.core.model import to_bytes
from passlens.core.timing import comparison
from support import assert_same_outputs, ort_run, signed

PATH = files("passlens.assets") / "examples" / "convnet.onnx"
WRONG = 'rewrite-rule{rule="Sigmoid(%x) => Tanh(%x)"}'


def answers(model, folder):
    """What each function that takes a model makes of it."""
    core.save_model(model, folder / "saved.onnx")
    core.render(model, folder / "drawn.dot", before=model)
    return [
        to_bytes(core.optimize(model, verify=False).model),
        core.infer_bounds(model).to_json(),
        {name: array.tolist() for name, array in core.run_model(model).items()},
        core.query_model(model, "Relu(*)"),
        core.diff_models(model, model).to_json(),
        core.compare_outputs(model, model).to_json(),
        repr(core.show(model, before=model)).partition(": ")[2],
        (folder / "saved.onnx").read_bytes(),
        (folder / "drawn.dot").read_bytes(),
    ]


def test_a_proto_and_a_path_give_what_a_loaded_model_does(tmp_path):
    expected, proto = answers(core.load_model(PATH), tmp_path), onnx.load(PATH)
    for form in (proto, PATH, str(PATH)):
        assert answers(form, tmp_path) == expected
    assert proto == onnx.load(PATH)


def test_a_result_gives_a_proto_that_others_can_run():
    proto = onnx.load(PATH)
    result = core.optimize(proto)
    smaller = result.to_proto()
    onnx.checker.check_model(smaller, full_check=True)
    assert len(smaller.graph.node) == len(result.model.graph) < len(proto.graph.node)
    (given,) = proto.graph.input
    sizes = [dim.dim_value or 2 for dim in given.type.tensor_type.shape.dim]
    inputs = {given.name: signed(*sizes)}
    assert_same_outputs(ort_run(smaller, inputs), ort_run(proto, inputs))


def test_what_is_no_model_is_refused_by_name(tmp_path):
    result = core.optimize(PATH, "none")
    for given, words in [
        (np.zeros(2), "of the type ndarray"),
        (onnx.load(PATH).graph, "of the type GraphProto"),
        (result, "Give its `.model`"),
        (onnx.ModelProto(), "holds no graph"),
        (tmp_path / "absent.onnx", "Cannot open .*absent.onnx"),
    ]:
        with pytest.raises(core.PasslensError, match=words):
            core.show(given)


def test_results_print_as_a_few_lines(monkeypatch):
    monkeypatch.setattr(
        comparison, "compare_times", partial(comparison.compare_times, seconds=0.02)
    )
    result, wrong = core.optimize(PATH), core.optimize(PATH, WRONG)
    timing = core.time_model(onnx.load(PATH), str(PATH))
    for thing, words in [
        (result, "21 → 15 operators"),
        (result, "Check: match"),
        (wrong, "Check: differs"),
        (wrong.check, "differs"),
        (wrong.check.fault, "Fault"),
        (core.optimize(PATH, verify=False), "Check: not checked"),
        (core.diff_models(PATH, result.model), "× Conv+BatchNormalization"),
        (core.show(PATH), "convnet.onnx: 21 operators"),
        (core.infer_bounds(PATH, core.Bounds(4)), "tensors bounded. Peak memory"),
        (timing, "rounds"),
    ]:
        assert words in repr(thing) == str(thing)
        assert len(repr(thing)) < 600
