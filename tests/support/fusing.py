"""Small graphs for the tests of fusions."""

import numpy as np

from support import signed
from support.rewriting import rewrite

_TEXT_TYPES = {"float32": "float", "float64": "double"}


def fused(passes, body, x, *, rank=None, opset=17, outputs="", tolerance=1e-4, **weights):
    """Run passes on nodes from `x` to `y`, and check the result in onnxruntime.

    `x` is an array or a shape. Python floats among the weights take its type.
    """
    x = signed(*x) * 3 if isinstance(x, tuple) else x
    kind = _TEXT_TYPES.get(x.dtype.name, x.dtype.name)
    given, made = ",".join(map(str, x.shape)), ",".join("?" * (rank or x.ndim))
    text = f"g ({kind}[{given}] x) => ({kind}[{made}] y {outputs}) {{ {body} }}"
    weights = {
        name: np.array(value, x.dtype) if isinstance(value, float) else value
        for name, value in weights.items()
    }
    result = rewrite(passes, text, opset, **weights)
    if result.run.log:
        result.assert_same_outputs(tolerance, x=x)
    return result


def assert_declined(result, reason):
    assert result.run.log == []
    assert reason in result.remarks
