"""Layers into which onnxruntime's optimiser has fused an activation, a transpose or a factor."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from ...ops import Trait, costs, declare
from ...runtime import kernel
from ...runtime.kernels import activations
from ...runtime.kernels.common import check_same_type
from ...runtime.kernels.convolution import conv
from ...runtime.kernels.linear import gemm, matmul
from ...runtime.state import reserve
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op, ShapeError
from ...shapes.rules import linear, windows
from . import DOMAIN
from .common import apply_rule, check_shape, demand_sizes


def _factor_axes(rank: int, transposed: int, batch_transposed: int) -> list[int]:
    """The order in which FusedMatMul takes a factor's axes. A vector stays as it is."""
    axes = list(range(rank))
    if batch_transposed and rank > 2:
        axes = [*axes[1:-1], 0, rank - 1]
    return axes[:-2] + axes[-2:][::-1] if transposed else axes


def _matmul_flops(node: costs.SizedNode) -> int:
    left = node.input(0)
    axes = _factor_axes(len(left), node.attr("transA"), node.attr("transBatchA"))
    return 2 * prod(node.output) * left[axes[-1]]


_LAYER: dict[str, Any] = {"domain": DOMAIN, "weight": 1}
declare("FusedConv", "layer", Trait.SUMS, Trait.WINDOWED, flops=costs.convolution, **_LAYER)
declare("FusedGemm", "layer", Trait.SUMS, flops=costs.matrix_product, **_LAYER)
declare("FusedMatMul", "layer", Trait.PRODUCT, flops=_matmul_flops, **_LAYER)

shape_rule("FusedGemm", domain=DOMAIN)(linear.gemm)


@shape_rule("FusedConv", domain=DOMAIN)
def _conv_shape(op: Op) -> TensorInfo:
    result = windows.conv(op)
    demand_sizes(op, 3, "sizes", *result.sizes or ())
    return result


@shape_rule("FusedMatMul", domain=DOMAIN)
def _matmul_shape(op: Op) -> TensorInfo:
    def factor(index: int, letter: str) -> TensorInfo:
        sizes = op.sizes(index)
        if op.attr(f"transBatch{letter}") and not len(op.sizes(0)) == len(op.sizes(1)) > 2:
            raise ShapeError(f"transBatch{letter} needs factors of one rank above 2")
        axes = _factor_axes(len(sizes), op.attr(f"trans{letter}"), op.attr(f"transBatch{letter}"))
        return op.tensor([sizes[axis] for axis in axes], op[index].dtype)

    return apply_rule(linear.matmul, op, factor(0, "A"), factor(1, "B"))


# Each activation's function, and its parameters in their order.
_ACTIVATIONS: Mapping[str, tuple[Callable[..., Array], tuple[str, ...]]] = {
    "": (lambda x: x, ()),
    "Clip": (activations.clip_by_attributes, ("min", "max")),
    "Elu": (activations.elu, ("alpha",)),
    "HardSigmoid": (activations.hard_sigmoid, ("alpha", "beta")),
    "HardSwish": (activations.hard_swish, ()),
    "LeakyRelu": (activations.leaky_relu, ("alpha",)),
    "Relu": (activations.relu, ()),
    "Selu": (activations.selu, ("alpha", "gamma")),
    "Sigmoid": (activations.sigmoid, ()),
    "Softplus": (activations.softplus, ()),
    "Softsign": (activations.softsign, ()),
    "Tanh": (np.tanh, ()),
    "ThresholdedRelu": (activations.thresholded_relu, ("alpha",)),
}


def _activation(name: str) -> tuple[Callable[..., Array], tuple[str, ...]]:
    if name not in _ACTIVATIONS:
        raise NotImplementedError(f"Passlens does not implement its 'activation' {name}")
    return _ACTIVATIONS[name]


@kernel("FusedConv", domain=DOMAIN, copies=0, widen=True)
def fused_conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    residual: Array | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **geometry: Any,
) -> Array:
    activate, names = _activation(activation)
    if len(activation_params) < len(names):
        raise ValueError(f"{activation} needs {len(names)} activation_params")
    check_same_type(x, residual)
    result = conv(x, w, bias, **geometry)
    check_shape("fourth input", residual, *result.shape)
    if residual is not None:
        result += residual
    reserve(result.shape, result.dtype, copies=3)
    return activate(result, **dict(zip(names, activation_params, strict=False)))


@kernel("FusedGemm", domain=DOMAIN, copies=0, widen=True)
def fused_gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    activate, names = _activation(activation)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    if missing := [name for name in names if given.get(name) is None]:
        raise ValueError(f"{activation} needs the attribute 'activation_{missing[0]}'")
    result = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB, opset=13)
    reserve(result.shape, result.dtype, copies=3)
    return activate(result, **{name: given[name] for name in names})


@kernel("FusedMatMul", domain=DOMAIN, copies=0, widen=True)
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    if (transBatchA or transBatchB) and not a.ndim == b.ndim > 2:
        raise ValueError("transBatchA and transBatchB need factors of one rank above 2")
    result = matmul(
        a.transpose(_factor_axes(a.ndim, transA, transBatchA)),
        b.transpose(_factor_axes(b.ndim, transB, transBatchB)),
    )
    if alpha != 1:
        result *= alpha
    return result
