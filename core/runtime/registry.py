"""The table of kernels, filled by the `@kernel` decorator."""

import functools
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import ml_dtypes
import numpy as np

from ..ops import OperatorTable
from .state import converted

Function = TypeVar("Function", bound=Callable[..., Any])

HALF_TYPES = frozenset({np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)})


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    since: int
    copies: int
    parameters: frozenset[str]
    takes_any_attribute: bool  # it has `**attributes`
    packed: Collection[int] = ()


KERNELS = OperatorTable[list[Kernel]]("kernel")  # newest version first


def kernel(
    op_types: str,
    *,
    domain: str = "",
    since: int = 1,
    copies: int = 1,
    widen: bool = False,
    packed: Collection[int] = (),
) -> Callable[[Function], Function]:
    """Register a function as the kernel of some operators, from the opset `since` on.

    The node's inputs arrive by position (None where omitted) and its attributes by name, so one
    parameter can serve an attribute that later became an input. A kernel that has a parameter
    named `outputs`, `opset` or `node_id` is given the node's output count, opset or id. It returns
    one value or a tuple of them, and never writes to an input.

    Args:
        copies: How many arrays the size of its first input the kernel allocates; the memory limit
            is checked for them first. Use 0 for a view, or when it calls `reserve` itself.
        widen: Compute float16 and bfloat16 in float32, and round each result once.
        packed: The inputs at which it can take a 4-bit weight as `Packed`, to save memory.
    """

    def register(function: Function) -> Function:
        spec = inspect.getfullargspec(function)
        parameters = frozenset([*spec.args, *spec.kwonlyargs])
        run = _widened(function) if widen else function
        entry = Kernel(run, since, copies, parameters, spec.varkw is not None, packed)
        for op_type in op_types.split():
            versions = KERNELS.setdefault(domain, op_type, [])
            if any(other.since == since for other in versions):
                raise ValueError(f"{op_type} already has a kernel for opset {since}")
            versions.append(entry)
            versions.sort(key=lambda version: -version.since)
        return function

    return register


def _is_half(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype in HALF_TYPES


def widened(value: Any) -> Any:
    """A float16 or bfloat16 array as float32, and anything else as it is."""
    return converted(value, np.float32) if _is_half(value) else value


def _widened(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*inputs: Any, **attributes: Any) -> Any:
        if not any(map(_is_half, inputs)):
            return function(*inputs, **attributes)
        result = function(*map(widened, inputs), **attributes)
        if not _is_half(inputs[0]):
            return result
        results = result if isinstance(result, tuple) else (result,)
        half = inputs[0].dtype
        return tuple(r.astype(half) if r.dtype == np.float32 else r for r in results)

    return run


def find_kernel(
    domain: str, op_type: str, opset: int, attributes: Collection[str]
) -> Kernel | None:
    """The kernel for this opset, unless the node has an attribute that it would ignore."""
    for version in KERNELS.get(domain, op_type) or ():
        if version.since <= opset:
            fits = version.takes_any_attribute or version.parameters.issuperset(attributes)
            return version if fits else None
    return None
