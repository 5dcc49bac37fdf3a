"""The built-in passes, a folder for each purpose. Every module in them is found by itself.

The names here are public. A package that adds passes needs `Pass`, `register`, `option`, `Rewriter`
and `Decline`.
"""

from ..rewrite import (
    Decline,
    Pass,
    PassData,
    PassRow,
    Pipeline,
    PipelineRun,
    Remark,
    Report,
    Rewrite,
    Rewriter,
    Stage,
    Step,
    all_passes,
    option,
    register,
    run_pipeline,
)

__all__ = [
    "Decline",
    "Pass",
    "PassData",
    "PassRow",
    "Pipeline",
    "PipelineRun",
    "Remark",
    "Report",
    "Rewrite",
    "Rewriter",
    "Stage",
    "Step",
    "all_passes",
    "option",
    "register",
    "run_pipeline",
]
