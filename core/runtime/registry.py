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
    widen: bool = False
    reuses: bool = False

    def bound(self, keywords: dict[str, Any]) -> Callable[..., Any]:
        """The function for one node, which takes its inputs alone."""
        function = functools.partial(self.function, **keywords) if keywords else self.function
        return _widened(function) if self.widen else function


KERNELS = OperatorTable[list[Kernel]]("kernel")  # newest version first


def kernel(
    op_types: str,
    *,
    domain: str = "",
    since: int = 1,
    copies: int = 1,
    widen: bool = False,
    packed: Collection[int] = (),
    reuses: bool = False,
) -> Callable[[Function], Function]:
    """Register a function as the kernel of some operators, from the opset `since` on.

    The node's inputs arrive by position (None where omitted) and its attributes by name, so one
    parameter can serve an attribute that later became an input. A kernel that has a parameter
    named `outputs`, `opset` or `node_id` is given the node's output count, opset or id. It returns
    one value or a tuple of them, and never writes to an input, unless it `reuses` one.

    Args:
        copies: How many arrays the size of its first input the kernel allocates; the memory limit
            is checked for them first. Use 0 for a view, or when it calls `reserve` itself.
        widen: Compute float16 and bfloat16 in float32, and round each result once.
        packed: The inputs at which it can take a 4-bit weight as `Packed`, to save memory.
        reuses: It has a keyword `spare`. If that is given, it is one of the inputs: contiguous,
            and free to be overwritten with the result.
    """

    def register(function: Function) -> Function:
        spec = inspect.getfullargspec(function)
        parameters = frozenset([*spec.args, *spec.kwonlyargs])
        if reuses:
            parameters -= {"spare"}  # which is no attribute
        takes_any = spec.varkw is not None
        entry = Kernel(function, since, copies, parameters, takes_any, packed, widen, reuses)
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
    def run(*inputs: Any, spare: Any = None) -> Any:
        for value in inputs:
            if getattr(value, "dtype", None) in HALF_TYPES:
                break
        else:
            return function(*inputs) if spare is None else function(*inputs, spare=spare)
        result = function(*map(widened, inputs))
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
