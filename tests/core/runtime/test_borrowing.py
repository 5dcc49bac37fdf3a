import platform

import numpy as np
import pytest

from passlens import core
from passlens.core.model import to_bytes
from passlens.core.ops import onnxruntime_schemas
from passlens.core.ops.schemas import documentation_of, input_name
from passlens.core.runtime import how_it_runs
from passlens.core.runtime.sessions import Session
from passlens.core.support.errors import RunError
from support import parse, signed


def model_with(call):
    return parse(f"""<ir_version: 10, opset_import: ["": 17, "com.microsoft": 1]>
        g (float[n,3,3] x) => (float[n,3,3] y)
        {{ a = Identity(x) [it] b = {call}(a) y = Neg(b) }}""")


def test_an_operator_that_only_onnxruntime_has_runs_there_and_says_so():
    model = model_with("com.microsoft.Inverse")
    assert how_it_runs(model.graph[1], model) == "onnxruntime"
    x = signed(2, 3, 3)
    np.testing.assert_allclose(core.run_model(model, [x])["y"], -np.linalg.inv(x), rtol=1e-3)
    check = core.optimize(model).check
    assert check.verdict == "match"
    assert "com.microsoft.Inverse ran on onnxruntime" in check.reason


def test_its_schema_documents_it():
    assert documentation_of("com.microsoft", "Trilu", 1).doc
    assert input_name("com.microsoft", "MatMulNBits", 1, 2) == "scales"


def test_what_onnxruntime_refuses_names_the_node():
    with pytest.raises(RunError, match=r"Node 'it' .* onnxruntime says"):
        core.run_model(model_with("com.microsoft.ExpandDims"), [signed(2, 3, 3)])


def test_an_attribute_that_our_kernel_lacks_is_refused_by_name():
    with pytest.raises(RunError, match=r"QuickGelu with 'gamma' \(1 node: 'it'\)"):
        core.run_model(model_with("com.microsoft.QuickGelu<gamma=2.0>"))


def test_what_nothing_can_run_is_not_checked(monkeypatch):
    assert core.optimize(model_with("com.microsoft.Nonesuch")).check.verdict == "not checked"
    monkeypatch.setattr(onnxruntime_schemas, "_listed", lambda getter: [])  # as without the extra
    onnxruntime_schemas.runs_on_onnxruntime.cache_clear()
    try:
        assert core.optimize(model_with("com.microsoft.Inverse")).check.verdict == "not checked"
    finally:
        onnxruntime_schemas.runs_on_onnxruntime.cache_clear()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there does this division trap")
def test_a_crash_in_onnxruntime_is_an_error_and_the_next_session_works():
    division = to_bytes(parse("g (int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }"))
    with pytest.raises(RunError, match=r"crashed.*Floating point"):
        Session(division, 1).run({"a": np.int32([-(2**31)]), "b": np.int32([-1])})
    assert Session(division, 1).run({"a": np.int32([6]), "b": np.int32([2])})[0] == 3
