"""Forms of GELU."""

from ...ops import Trait, declare
from ...runtime import kernel
from ...runtime.kernels.activations import gelu, swish
from ...runtime.kernels.common import check_same_type
from ...runtime.values import Array
from ...shapes import TensorInfo, shape_rule
from ...shapes.inference.op import Op
from . import DOMAIN
from .common import check_shape, demand_sizes

declare("Gelu QuickGelu", "activation", Trait.ELEMENTWISE, domain=DOMAIN)
# Their bias does not broadcast: it must be as long as the last axis.
declare("BiasGelu FastGelu", "activation", Trait.ROUNDS, domain=DOMAIN)


@shape_rule("Gelu QuickGelu BiasGelu FastGelu", domain=DOMAIN)
def _activated_shape(op: Op) -> TensorInfo:
    demand_sizes(op, 1, "widths", *(op[0].sizes or [None])[-1:])
    return op[0].without_values()


def _biased(x: Array, bias: Array | None) -> Array:
    check_same_type(x, bias)
    check_shape("bias", bias, *x.shape[-1:])
    return x if bias is None else x + bias


@kernel("Gelu BiasGelu", domain=DOMAIN, copies=3, widen=True)
def bias_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(_biased(x, bias))


@kernel("FastGelu", domain=DOMAIN, copies=4, widen=True)
def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return gelu(_biased(x, bias), approximate="tanh")


@kernel("QuickGelu", domain=DOMAIN, copies=3, widen=True)
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return swish(x, alpha=alpha)
