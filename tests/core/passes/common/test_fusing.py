"""Seeded chains of fusable operators, through the fusions in random orders."""

import random
import re

import numpy as np
import pytest

from passlens.core.runtime import Plan
from support import assert_same_outputs, ort_run, signed
from support.rewriting import rewrite

PASSES = [
    *("fuse-hard-swish", "fuse-gelu", "fuse-layer-norm", "fuse-pad", "fuse-gemm", "fuse-conv-bn"),
    *("unflatten-gemm", "fold-scales", "merge-clips", "fuse-activation", "inline-functions"),
    *("upgrade-opset", "default"),
]
# Each keeps the shape [n, 4, 4]. X is its input, Y its output, and T and U are its own.
STEPS = [
    *(f"Y = {op}(X, {c})" for op in ("Add", "Sub", "Mul", "Div") for c in ("k", "last", "channel")),
    *("Y = Sub(channel, X)", "Y = Mul(full, X)", "Y = Add(X, x)", "Y = MatMul(X, full)"),
    *("Y = Relu(X)", "Y = Clip(X, k)", 'Y = Clip(X, "", six)', "Y = Tanh(X)", "Y = Softmax(X)"),
    *("Y = Conv(X, point, last)", "Y = Conv(X, point)", "Y = ConvTranspose<group=2>(X, grouped)"),
    "Y = BatchNormalization(X, last, last, last, last)",
    "T = Pad(X, pads) Y = Conv<group=2>(T, wide)",
    "T = Add(X, three) U = Clip(T, zero, six) Y = Mul(X, U)",
    "T = Add(X, three) U = Clip(T, zero, six) Y = Div(U, six)",
    "T = Reshape(X, rows) U = Gemm(T, full, last) Y = Reshape(U, back)",
    "T = Reshape(X, rows) U = MatMul(T, full) Ub = Add(U, last) Y = Reshape(Ub, back)",
]
WEIGHTS = {
    "last": np.abs(signed(4)) + 0.5,
    "channel": np.abs(signed(4, 1)) + 0.5,
    "full": signed(4, 4),
    "point": signed(4, 4, 1),
    "grouped": signed(4, 2, 1),
    "wide": signed(4, 2, 3),
    "pads": np.array([0, 0, 2, 0, 0, 0]),
    "rows": np.array([-1, 4]),
    "back": np.array([-1, 4, 4]),
    **{name: np.float32(n) for name, n in {"k": -0.7, "zero": 0, "three": 3, "six": 6}.items()},
}


def random_chain(rng):
    names, lines = ["x", *(f"v{i}" for i in range(7)), "y"], []
    for index, step in enumerate(rng.choices(STEPS, k=8)):
        own = {"X": names[index], "Y": names[index + 1], "T": f"t{index}", "U": f"u{index}"}
        for letter, name in own.items():
            step = re.sub(rf"\b{letter}(?=b?\b)", name, step)
        lines.append(step)
    outputs = f"float[n,4,4] y, float[n,4,4] {rng.choice(names[1:-1])}"
    return f"g (float[n,4,4] x) => ({outputs}) {{ {' '.join(lines)} }}"


@pytest.mark.parametrize("seed", range(60))
def test_any_order_of_fusions_keeps_the_outputs(seed):
    rng = random.Random(seed)
    text, pipeline = random_chain(rng), ",".join(rng.sample(PASSES, 7))
    result = rewrite(pipeline, text, rng.choice([11, 13, 17]), **WEIGHTS)
    inputs = {"x": signed(3, 4, 4)}
    result.assert_same_outputs(**inputs)
    assert_same_outputs(Plan(result.model).run(inputs), ort_run(result.before, inputs))
