"""The Python API of Passlens.

These names, and those of `passlens.core.runtime.backend`, keep working from release to release. So
do the names that a plug-in pass needs, which docs/extending.md lists. All else is internal.
"""

from .api import (
    Optimized,
    compare_outputs,
    diff_models,
    infer_bounds,
    optimize,
    query_model,
    render,
    render_lesson,
    run_model,
    save_model,
    show,
    time_model,
)
from .model import load_model
from .shapes import Bounds
from .support.errors import PasslensError

__all__ = [
    "Bounds",
    "Optimized",
    "PasslensError",
    "compare_outputs",
    "diff_models",
    "infer_bounds",
    "load_model",
    "optimize",
    "query_model",
    "render",
    "render_lesson",
    "run_model",
    "save_model",
    "show",
    "time_model",
]
