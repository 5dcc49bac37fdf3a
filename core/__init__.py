"""The Python API of Passlens.

These names, and those of `passlens.core.runtime.backend`, keep working from release to release. So
do the names that a plug-in pass needs, which docs/extending.md lists. All else is internal.
"""

from typing import TYPE_CHECKING

from .support.deferring import defer_sympy
from .support.errors import PasslensError

if TYPE_CHECKING:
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
else:
    # So that importing one part of the core does not load all of it.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        from importlib import import_module

        home = {"Bounds": ".shapes", "load_model": ".model"}.get(name, ".api")
        return getattr(import_module(home, __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


defer_sympy()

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
