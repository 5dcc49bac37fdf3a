"""Running a model with NumPy.

A tensor is an ndarray (strings are object arrays of `str`), a sequence is a list, a map is a dict,
and an empty optional is None. Results may be read-only views of inputs or weights: copy before
writing.
"""

from ..support.discovery import import_submodules
from .compiler import borrowed_note, how_it_runs
from .plan import Plan, evaluate_node
from .registry import KERNELS, kernel
from .state import Hook, NodeRun
from .steps import NodeError

__all__ = [
    "KERNELS",
    "Hook",
    "NodeError",
    "NodeRun",
    "Plan",
    "borrowed_note",
    "evaluate_node",
    "how_it_runs",
    "kernel",
]

import_submodules(f"{__name__}.kernels")
