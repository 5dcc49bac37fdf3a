"""downgrade-opset on random graphs, ONNX's node cases and real models. Run with -s for counts."""

import dataclasses
import random
import re
from collections import Counter

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from optimizer_inputs import inputs_for

import models
from passlens.core.inputs import generate_inputs
from passlens.core.model import from_proto, to_bytes, to_proto
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.runtime import Plan
from passlens.core.support.errors import PipelineError
from support import assert_same_outputs, ort_run, ort_session, real_model
from support.conformance import check_case, node_cases
from support.random_graphs import check_seed


def lowest_named(error):
    return int(re.search(r"lowest that works is downgrade-opset\{to=(\d+)\}", str(error))[1])


def check_random_graph(seed):
    draw = random.Random(seed)
    before = draw.choice(["upgrade-opset{to=23}", "upgrade-opset,default", "upgrade-opset{to=25}"])
    after = draw.choice(["", ",default"])
    try:
        check_seed(seed, f"{before},downgrade-opset{{to={draw.randint(7, 20)}}}{after}")
    except PipelineError as error:
        check_seed(seed, f"{before},downgrade-opset{{to={lowest_named(error)}}}{after}")


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(seed):
    check_random_graph(seed)


def lowered(model, to):
    run = run_pipeline(Stage(model), Pipeline.parse(f"downgrade-opset{{to={to}}}"))
    assert run.rows[0].error is None
    assert run.final.model.opset_imports[""] == to
    return run.final.model


def with_constant_operands(case):
    """The cases feed even axes and pads as inputs, where real models have constants."""
    (inputs, outputs), *others = case.data_sets
    if others or len(inputs) < 2 or not all(isinstance(x, np.ndarray) for x in inputs[1:]):
        return None
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.ir_version = max(model.ir_version, 4)
    for declared, array in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
    del model.graph.input[1:]
    data = [(inputs[:1], outputs)]
    return dataclasses.replace(case, name=f"{case.name} (constants)", model=model, data_sets=data)


def feeds_of(model, inputs):
    """IR version 3 lists the weights too, after the inputs."""
    return {value.name: given for value, given in zip(model.graph.input, inputs, strict=False)}


def on_onnxruntime(model, inputs):
    return ort_session(model).run(None, feeds_of(model, inputs))


def on_our_runtime(model, inputs):
    return list(Plan(from_proto(model)).run(feeds_of(model, inputs)).values())


def passes(case, run):
    try:
        onnx.checker.check_model(case.model, full_check=True)
        check_case(case, run)
    except Exception:
        return False
    return True


def judge(case, to):
    """By onnxruntime wherever it passes the original and has kernels for the result."""
    try:
        after = dataclasses.replace(case, model=to_proto(lowered(from_proto(case.model), to)))
    except PipelineError as error:
        lowered(from_proto(case.model), lowest_named(error))
        return "refused"
    if passes(after, on_onnxruntime):
        return "onnxruntime"
    if passes(case, on_onnxruntime):
        with pytest.raises(NoKernel):
            check_case(after, on_onnxruntime)
    elif not passes(case, on_our_runtime):
        return "no oracle"
    onnx.checker.check_model(after.model, full_check=True)
    check_case(after, on_our_runtime)
    return "our runtime"


@pytest.mark.real_models
@pytest.mark.parametrize("to", [21, 17, 13, 11, 9, 7])
def test_node_cases(to):
    """An expanded case is its operator's body, which the plain case goes through already."""
    plain = [case for name, case in node_cases().items() if "_expanded" not in name]
    counts = Counter()
    for case in (*plain, *filter(None, map(with_constant_operands, plain))):
        opsets = {opset.domain: opset.version for opset in case.model.opset_import}
        if opsets.keys() == {""} and opsets[""] > to:
            try:
                counts[judge(case, to)] += 1
            except BaseException as error:
                error.add_note(case.name)
                raise
    print(f"\nopset {to}: {counts.total()} cases, {dict(counts)}")
    assert counts["onnxruntime"] > counts.total() / 4


@pytest.mark.real_models
@pytest.mark.parametrize("first", ["none", "default", "upgrade-opset,default"])
@pytest.mark.parametrize("name", sorted(models.SOURCES))
def test_real_models(name, first):
    original = real_model(name)
    inputs = generate_inputs(original)
    if name == "piper":  # without its random noise
        inputs = {**inputs, "scales": np.float32([0, 1, 0])}
    if name == "ocr_det":  # in noise it finds no text, and its output is only rounding
        inputs = inputs_for(name)[0]
    expected = ort_run(original, inputs)
    model = run_pipeline(Stage(original), Pipeline.parse(first), keep_stages=False).final.model
    try:
        lowered(model, lowest := 7)
    except PipelineError as error:
        lowest = lowest_named(error)
    print(f"\n{name} after {first}: from opset {model.opset_imports['']} to {lowest}")
    assert lowest <= 11 or name not in ("bert", "minilm", "resnet50", "gpt2")
    for to in {to for to in (13, 11, lowest) if lowest <= to <= model.opset_imports[""]}:
        result = to_bytes(lowered(model, to))
        if not name.startswith("smollm_") or name == "smollm_dynamo":  # or ONNX lacks operators
            onnx.checker.check_model(result, full_check=True)
        # A rounding before a quantizer can move its result by a step.
        assert_same_outputs(ort_run(result, inputs), expected, 0.1 if "int8" in name else 1e-3)
