"""The engine: what a pass is, the rewriter that logs its edits, and pipelines with their stages."""

from .edit import Edit
from .log import Decline, Remark, Report, Rewrite
from .options import option
from .pipeline import Pipeline
from .registry import Pass, PassData, Phase, all_passes, register
from .rewriter import Rewriter
from .runner import run_pipeline
from .snapshots import Stage
from .stages import PassRow, PipelineRun, Step

__all__ = [
    "Decline",
    "Edit",
    "Pass",
    "PassData",
    "PassRow",
    "Phase",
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
