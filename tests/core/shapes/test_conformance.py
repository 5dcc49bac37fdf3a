"""Every case of ONNX's node suite, with its sizes fixed and with them symbolic."""

import numpy as np
import onnx
import pytest

from passlens.core.model import from_proto
from passlens.core.runtime import KERNELS
from passlens.core.shapes import RULES
from support.conformance import node_cases
from support.soundness import Auditor, audit


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return list(map(as_value, value))
    return None if value is None else np.asarray(value)


def variant(case, symbolic, constant):
    """The case's model and inputs, with each size a symbol, or small operands made constant."""
    proto = onnx.ModelProto()
    proto.CopyFrom(case.model)
    graph, inputs, values = proto.graph, {}, case.data_sets[0][0]
    for index, (declared, value) in enumerate(zip(list(graph.input), values, strict=True)):
        value = as_value(value)
        is_tensor = declared.type.HasField("tensor_type")
        is_small = is_tensor and value.ndim <= 1 and value.dtype.kind in "if" and value.size <= 8
        if constant and is_small and (index or not symbolic or value.dtype.kind == "i"):
            graph.input.remove(declared)
            graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
            continue
        inputs[declared.name] = value
        for axis, dim in enumerate(declared.type.tensor_type.shape.dim if symbolic else ()):
            dim.dim_param = f"in{index}_{axis}"
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    proto.ir_version = max(proto.ir_version, 4)
    return from_proto(proto), inputs


def audit_case(case, symbolic, constant):
    model, inputs = variant(case, symbolic, constant)
    auditor = Auditor(model, inputs)
    assert not [str(p) for p in auditor.shapes.problems if p.kind == "error"]
    for value, expected in zip(model.graph.outputs, case.data_sets[0][1], strict=True):
        auditor.check(value, as_value(expected))
    auditor.check_constraints()
    return auditor


def failures_of(check, cases):
    failures = {}
    for name, case in cases.items():
        try:
            check(case)
        except AssertionError as error:
            failures[name] = str(error)[:200]
    return failures


@pytest.mark.parametrize(
    ("symbolic", "constant", "least_bounded", "least_tight"),
    [(False, False, 0.94, 0.88), (False, True, 0.99, 0.97), (True, True, 0.96, 0.925)],
)
def test_expected_outputs_agree_with_the_facts(symbolic, constant, least_bounded, least_tight):
    auditors = []
    failures = failures_of(
        lambda case: auditors.append(audit_case(case, symbolic, constant)), node_cases()
    )
    assert failures == {}
    checked = sum(auditor.checked for auditor in auditors)
    assert sum(auditor.bounded for auditor in auditors) / checked >= least_bounded
    assert sum(auditor.tight for auditor in auditors) / checked >= least_tight


def test_values_inside_subgraphs_and_expanded_functions_agree_with_the_facts():
    def has_bodies(case):
        return any(a.HasField("g") for node in case.model.graph.node for a in node.attribute)

    expanded = [name for name in node_cases() if "_expanded" in name][::8]
    cases = {n: case for n, case in node_cases().items() if has_bodies(case) or n in expanded}
    assert len(cases) > 50
    assert failures_of(lambda case: audit(*variant(case, True, True)), cases) == {}


def test_every_operator_with_a_kernel_has_a_rule():
    assert KERNELS.operators() - RULES.operators() == set()
