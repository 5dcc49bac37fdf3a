"""The pages that Passlens writes, each as one self-contained HTML text."""

from ..check import Checker
from ..diff.text_diff import text_diff
from ..drawing.view import ViewOptions
from ..rewrite import PipelineRun, Stage
from ..shapes import Bounds
from ..workspace.workspace import Workspace
from .atlas import Atlas
from .contents import CheckedRun, diff_report, model_report, run_report
from .document import document
from .exhibits import diff_exhibit, model_exhibit, run_exhibit


def run_page(
    name: str, workspace: Workspace, run: PipelineRun, bounds: Bounds, checker: Checker | None
) -> str:
    """The run must have kept its stages. Without a checker, every verdict is "not checked"."""
    atlas, checked = Atlas(), CheckedRun.of(workspace, run, bounds, checker)
    exhibit = run_exhibit(atlas, name, checked, ViewOptions())
    return document(f"{name}: Passlens report", run_report(name, checked), atlas, exhibit=exhibit)


def model_page(name: str, workspace: Workspace, bounds: Bounds) -> str:
    atlas = Atlas()
    exhibit = model_exhibit(atlas, name, workspace, bounds)
    report = model_report(name, workspace, bounds)
    return document(f"{name}: Passlens", report, atlas, exhibit=exhibit)


def diff_page(name: str, workspace: Workspace, other: Stage, bounds: Bounds) -> str:
    """From the workspace's model to the other."""
    atlas, diff = Atlas(), workspace.model_diff(workspace.original, other)
    text = text_diff(workspace.original.model, other.model, diff)
    exhibit = diff_exhibit(atlas, name, workspace, other, bounds, text)
    return document(f"{name}: Passlens diff", diff_report(name, diff, text), atlas, exhibit=exhibit)
