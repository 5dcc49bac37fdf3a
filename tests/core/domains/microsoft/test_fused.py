"""The fused layers and the forms of GELU, against onnxruntime."""

import numpy as np
import pytest

from passlens.core import PasslensError
from support import signed
from support.contrib import (
    assert_agrees,
    assert_not_implemented,
    assert_refused,
    each_float32_draw,
    one_node,
    ours,
)


@each_float32_draw
def test_gelus(draw):
    x, bias = 3 * draw.floats(*draw.pick((5,), (2, 3, 5))), draw.floats(5)
    op_type, inputs = draw.pick(
        ("Gelu", [x]),
        ("QuickGelu", [x]),
        ("BiasGelu", [x, bias]),
        ("FastGelu", [x, draw.maybe(bias)]),
    )
    attributes = draw.some(alpha=1.0) if op_type == "QuickGelu" else {}
    assert_agrees(*one_node(op_type, inputs, **attributes))


def test_a_bias_does_not_broadcast():
    assert_refused(
        *one_node("BiasGelu", [signed(2, 5), signed(1)]), "1 and 5 differ|bias must be 5"
    )


def test_an_attribute_of_a_later_version_is_refused_by_name():
    with pytest.raises(PasslensError, match=r"QuickGelu with 'beta' \(1 node: 'it'\)"):
        ours(*one_node("QuickGelu", [signed(3)], alpha=1.0, beta=2.0))


CONV_ACTIVATIONS = {"Relu": [], "Tanh": [], "Sigmoid": [], "HardSwish": [], "LeakyRelu": [0.2]}
CONV_ACTIVATIONS |= {"Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]}


@each_float32_draw
def test_fused_conv(draw):
    rank, group = draw.pick(1, 2), draw.pick(1, 2)
    attributes = draw.some(strides=[2] * rank, dilations=[2] * rank, kernel_shape=[3] * rank)
    attributes |= draw.pick({}, {"pads": [1] * 2 * rank}) | {"group": group}
    inputs = [draw.floats(2, 4, *[7] * rank), draw.floats(6, 4 // group, *[3] * rank)]
    inputs.append(draw.maybe(draw.floats(6)))
    size = 7 + 2 * ("pads" in attributes) - (5 if "dilations" in attributes else 3)
    size = size // (2 if "strides" in attributes else 1) + 1
    inputs.append(draw.maybe(draw.floats(2, 6, *[size] * rank)))
    if name := draw.pick(None, *CONV_ACTIVATIONS):
        attributes |= {"activation": name, "activation_params": CONV_ACTIVATIONS[name] or None}
    assert_agrees(*one_node("FusedConv", inputs, **attributes))


GEMM_ACTIVATIONS = dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"], "")
GEMM_ACTIVATIONS |= dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], "alpha")
GEMM_ACTIVATIONS |= {"HardSigmoid": "alpha beta", "Selu": "alpha gamma"}


@each_float32_draw
def test_fused_gemm(draw):
    attributes = draw.some(alpha=0.5, beta=2.0, transA=1, transB=1)
    a, b = draw.floats(3, 4), draw.floats(4, 5)
    inputs = [a.T if "transA" in attributes else a, b.T if "transB" in attributes else b]
    inputs.append(draw.maybe(draw.floats(*draw.pick((5,), (3, 1), (3, 5)))))
    name = draw.pick(*GEMM_ACTIVATIONS)
    attributes |= {f"activation_{p}": draw.rng.random() for p in GEMM_ACTIVATIONS[name].split()}
    assert_agrees(*one_node("FusedGemm", inputs, activation=name, **attributes))


def test_an_unknown_activation_is_refused_by_name():
    inputs = [signed(3, 4), signed(4, 5)]
    assert_not_implemented(*one_node("FusedGemm", inputs, activation="ScaledTanh"), "activation")


@each_float32_draw
def test_fused_matmul(draw):
    shapes = draw.pick(
        ((4,), (4, 5)), ((2, 3, 4), (4,)), ((2, 3, 4), (4, 5)), *[((2, 6, 3, 4), (2, 6, 4, 5))] * 2
    )
    attributes, inputs = draw.some(alpha=0.5, transA=1, transB=1), []
    if len(shapes[1]) == 1:
        attributes.pop("transA", None)  # before a vector, onnxruntime only reshapes a batch
    if len(shapes[1]) > 2:
        attributes |= draw.some(transBatchA=1, transBatchB=1)
    for letter, shape in zip("AB", shapes, strict=True):
        x = draw.floats(*shape)
        x = x.mT if f"trans{letter}" in attributes and x.ndim > 1 else x
        inputs.append(np.moveaxis(x, -2, 0) if f"transBatch{letter}" in attributes else x)
    assert_agrees(*one_node("FusedMatMul", inputs, **attributes))
