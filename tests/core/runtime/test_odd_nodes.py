import numpy as np
import pytest

from passlens.core import PasslensError, run_model
from support import ort_run, parse, parse_proto, signed


def test_squeeze_with_an_empty_list_of_axes_agrees_with_onnxruntime():
    text = "g (float[1,2,1] x, int64[n] axes) => (float[] y) { y = Squeeze(x, axes) }"
    inputs = {"x": signed(1, 2, 1), "axes": np.zeros(0, np.int64)}
    expected = ort_run(parse_proto(text), inputs)["y"]
    assert run_model(parse(text), inputs)["y"].shape == expected.shape == (2,)


def test_a_missing_operand_is_named():
    model = parse("g (float[1,1,3] x) => (float[] y) { y = Conv(x) }")
    with pytest.raises(PasslensError, match="it lacks the input or attribute 'w'"):
        run_model(model, {"x": signed(1, 1, 3)})
