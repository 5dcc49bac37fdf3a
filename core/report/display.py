"""How results print, and how a notebook shows them. Nothing is drawn until one is displayed."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

import onnx_ir as ir

from ..model import weight_bytes
from ..model.given import title_of
from ..rewrite import PipelineRun, Stage, notices
from ..rewrite.counting import count_shown_operators, describe_change
from ..shapes import Bounds
from ..support.cache import Cache
from ..support.files import PathLike
from ..support.text import format_bytes, format_change, plural

if TYPE_CHECKING:
    from ..check import Check


@dataclass(frozen=True, repr=False, eq=False)
class Shown:
    """A model, or its diff from the one before."""

    model: ir.Model
    before: ir.Model | None
    bounds: Bounds

    def page(self) -> str:
        from ..workspace.workspace import Workspace
        from .pages import diff_page, model_page

        workspace = Workspace(Stage(self.before or self.model), Cache())
        if self.before is None:
            return model_page(self._title, workspace, self.bounds)
        return diff_page(self._title, workspace, Stage(self.model), self.bounds)

    @property
    def _title(self) -> str:
        return " → ".join(dict.fromkeys(map(title_of, (self.before or self.model, self.model))))

    def __repr__(self) -> str:
        return f"{self._title}: {_sizes(self.before or self.model, self.model)}"

    def _repr_html_(self) -> str:
        return in_a_frame(self.page())


def is_page(path: PathLike) -> bool:
    return PurePath(path).suffix.lower() in (".html", ".htm")


def in_a_frame(page: str) -> str:
    """With no origin, so that it can reach neither the notebook nor another cell's page."""
    from .markup import tag

    style = "width: 100%; height: 600px; border: 1px solid #8884; box-sizing: border-box"
    rights = {"sandbox": "allow-scripts", "allow": "fullscreen *"}
    return str(tag("iframe", title="Passlens", style=style, **rights, srcdoc=page))


def result_summary(run: PipelineRun, check: "Check") -> str:
    changing = plural(sum(bool(row.rewrites) for row in run.rows), "pass")
    work = f"{plural(len(run.log), 'rewrite')} by {changing}"
    sizes = _sizes(run.original.model, run.final.model)
    cautions = [*notices.assumptions(run), *notices.generated_ranges(run)]
    lines = [
        *(f"FAILED: {failure.sentence}" for failure in notices.failures(run)),
        f"{sizes}. {work if run.log else 'No pass changed anything'}.",
        f"{notices.check_title(run, 'Check')}: {check.verdict}. {check.reason}",
        *(notice.sentence for notice in cautions),
        *notices.warnings(run),
    ]
    return "\n".join(lines)


def _sizes(before: ir.Model, after: ir.Model) -> str:
    operators = describe_change(*(count_shown_operators(m).total() for m in (before, after)))
    weights = format_change(weight_bytes(before), weight_bytes(after), format_bytes)
    return f"{operators}, {weights} of weights"
