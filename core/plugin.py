"""What another package needs to add an operator. docs/extending.md has an example.

These names keep working from release to release.
"""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from . import ops, runtime, shapes
from .ops import OWN_DOMAIN, Trait
from .ops.costs import SizedNode
from .ops.operators import DECLARED
from .runtime.values import Array
from .shapes import Expr, TensorInfo
from .shapes.inference.op import Op, ShapeError
from .support.discovery import import_submodules

__all__ = [
    "Array",
    "Expr",
    "Op",
    "ShapeError",
    "SizedNode",
    "TensorInfo",
    "Trait",
    "declare",
    "kernel",
    "shape_rule",
]

P = ParamSpec("P")
R = TypeVar("R")

import_submodules("passlens.core.domains")
_BUILT_IN = frozenset(DECLARED.entries)


def _for_new_operators(
    register: Callable[Concatenate[str, P], R],
) -> Callable[Concatenate[str, P], R]:
    """A plug-in that changed a built-in operator would change what every check means."""

    @functools.wraps(register)
    def guarded(op_types: str, /, *args: P.args, **options: P.kwargs) -> R:
        domain = str(options.get("domain", ""))
        if domain in ("", OWN_DOMAIN) or domain.split(".")[:2] == ["ai", "onnx"]:
            raise ValueError(f"{op_types} needs a domain of its own, as in domain='com.example'.")
        if taken := [name for name in op_types.split() if (domain, name) in _BUILT_IN]:
            raise ValueError(f"{domain}.{taken[0]} is built in, and cannot be replaced.")
        return register(op_types, *args, **options)

    return guarded


declare = _for_new_operators(ops.declare)
shape_rule = _for_new_operators(shapes.shape_rule)
kernel = _for_new_operators(runtime.kernel)
