import pytest

import models
from passlens.core.inputs import generate_inputs
from support import real_model
from support.faulty import Scale, check

pytestmark = pytest.mark.real_models


@pytest.mark.parametrize("name", models.SOURCES)
def test_default_matches(name):
    # onnxruntime-genai leaves `default` nothing to do, and the check needs a change to look at.
    is_fused = name in ("smollm_genai", "smollm_int4")
    result = check(real_model(name), "for-onnxruntime" if is_fused else "default")
    assert result.verdict == "match", result.reason


def test_a_last_bit_in_a_quantized_model_matches_and_a_real_error_does_not():
    model = real_model("minilm_int8")
    long = generate_inputs(model, sizes={"sequence_length": 128})
    flipped = check(model, Scale(op="Softmax", factor=1 + 2**-23), inputs=long)
    assert flipped.verdict == "match"
    assert "rounding flips a step" in flipped.reason
    wrong = check(model, Scale(op="Softmax", factor=1.002))
    assert (wrong.verdict, wrong.fault.index) == ("differs", 0)


def test_a_wrong_rewrite_in_either_branch_of_silero_is_found():
    model = real_model("silero_vad")
    outputs = [n.outputs[0].name for n in model.graph.all_nodes() if n.op_type == "Sqrt"]
    assert len(outputs) == 2
    for output in outputs:
        assert check(model, Scale(op="Sqrt", giving=(output,))).verdict == "differs"
