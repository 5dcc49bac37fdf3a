"""What earlier passes left in a model: keeping it true, or warning that a later pass spoiled it.

All of it is read from the model, so it holds for a file that was exported and opened again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import onnx_ir as ir

from ..domains.groups import group_calls
from ..model import all_nodes, operator_name
from ..model.extras import forget_training
from ..model.graphs import nested_nodes
from ..ops import OWN_DOMAIN
from ..support.errors import PipelineError
from ..support.text import listing
from .draft import Draft
from .log import Remark, Report, Rewrite
from .registry import Pass, all_passes, imported_passes

ORDER_RULE = "order-of-passes"  # of the warnings made here
INLINE_RULE = "inline-call"
UPGRADE = "upgrade-opset"


def import_note_writers(model: ir.Model) -> None:
    """A pass keeps its notes true even where it is not in the pipeline, if it has been imported."""
    if any(key.startswith(OWN_DOMAIN) for node in all_nodes(model) for key in node.metadata_props):
        all_passes()


def refresh_notes(draft: Draft) -> None:
    for pass_type in imported_passes():
        pass_type.refresh_notes(draft.nodes())


def drop_training(model: ir.Model, cause: Rewrite) -> Remark:
    """Returns the warning that says so."""
    forget_training(model)
    sentence = (
        f"{cause.pass_name} changed the opset, a function or a tensor that the model's "
        "training_info relies on, so the result has no training_info."
    )
    return Remark(cause.pass_name, ORDER_RULE, cause.node, sentence, is_warning=True)


def own_calls(draft: Draft) -> dict[str, str]:
    """The id and the operator of each call of a function that a pass has made."""
    nodes = draft.nodes() if draft.model.functions else ()
    return {str(node.name): node.op_type for node in nodes if node.domain == OWN_DOMAIN}


def order_warnings(
    model: ir.Model, report: Report, calls: Mapping[str, str], earlier: Iterable[Rewrite]
) -> Iterator[Remark]:
    """`calls` are those before the step that `report` is of, and `earlier` is the log till then."""
    if not (calls and report.rewrites):
        return
    name = report.rewrites[0].pass_name
    makers = {node: rewrite.pass_name for rewrite in earlier for node in rewrite.added}
    undone = defaultdict(list)
    for rewrite in report.rewrites:
        if rewrite.rule == INLINE_RULE and rewrite.node in calls:
            undone[makers.get(rewrite.node)].append(rewrite.node)
    for maker, nodes in undone.items():
        operators = listing(list(dict.fromkeys(calls[node] for node in nodes)), 3)
        advice = f"Put {maker} after {name}." if maker else f"Make them again after {name}."
        sentence = (
            f"{name} inlined the calls of {operators} that "
            f"{f'{maker} had made' if maker else 'the file held'}, so the result lacks them."
        )
        yield Remark(name, ORDER_RULE, nodes[0], f"{sentence} {advice}", is_warning=True)

    added = {node for rewrite in report.rewrites for node in rewrite.added}
    unasked = {
        node.op_type: call
        for call in group_calls(model)
        for node in nested_nodes(model.functions[call.op_identifier()].graph)
        if node.name in added and report.operator_delta[operator_name(node)] > 0
    }
    if unasked:
        groups = list(dict.fromkeys(str(call.name) for call in unasked.values()))
        sentence = (
            f"{name} put {listing(list(unasked), 3)} into {listing(groups, 3)} after the cut, "
            f"without asking whether the backend takes that. Run {name} before partition."
        )
        yield Remark(name, ORDER_RULE, groups[0], sentence, is_warning=True)


class Versions(NamedTuple):
    opset: int
    ir_version: int

    @classmethod
    def of(cls, model: ir.Model) -> "Versions":
        return cls(model.opset_imports.get("", 0), model.ir_version)


class VersionLimits:
    """Holds each step to the opset and IR version that an earlier one lowered the model to."""

    def __init__(self) -> None:
        self._lowered_by: str | None = None
        self._opset = self._ir_version = 0

    def hold(self, running: Pass, now: Versions, report: Report) -> Report:
        """Call it after each step. It raises PipelineError, or adds a warning to the report."""
        opset, ir_version = now
        if running.name == UPGRADE:
            self._lowered_by = None
        elif (asked := running.opset_limit()) is not None and opset <= asked:
            self._lowered_by, self._opset, self._ir_version = running.name, asked, ir_version
        if self._lowered_by is None or not report.rewrites:
            return report
        earlier, limit = self._lowered_by, self._opset
        if opset > limit:
            raise PipelineError(
                f"{running.name} needs opset {opset}, and {earlier} has asked for {limit}. "
                f"Put {earlier} after it."
            )
        if ir_version <= self._ir_version:
            return report
        sentence = (
            f"{running.name} raised the IR version from {self._ir_version} to {ir_version} "
            f"after {earlier}. A runtime that stops at opset {limit} may not read that."
        )
        self._ir_version = ir_version
        warning = Remark(running.name, ORDER_RULE, report.rewrites[0].node, sentence, True)
        return replace(report, remarks=(warning, *report.remarks))
