"""The inspector's account of a rewrite, a pass and a pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..check import Check
from ..diff.changes import group_rewrites
from ..rewrite import Pass, PassRow, Pipeline, PipelineRun, Remark, Rewrite, Step
from ..rewrite.options import write_options
from ..rewrite.pipeline import Slot
from ..shapes import BoundShapes
from ..support.text import (
    format_bytes,
    format_change,
    format_count,
    format_delta,
    format_error,
    paragraphs,
    plural,
    with_short_names,
)
from . import panel
from .panel import Block, Link, link, node_link
from .verdicts import describe

Operators = Mapping[str, str]  # by node id, for every node of every stage
Position = Mapping[str, Any] | None  # of the first wrong rewrite


def _pass_link(text: str, action: str, slot: Slot, **details: Any) -> Link:
    return link(text, action, entry=slot.entry, name=slot.name, **details)


def step_name(step: Step) -> str:
    return step.slot.name + (f", round {step.round}" if step.round > 1 else "")


def rewrite_blocks(rewrite: Rewrite, step: Step, operators: Operators) -> list[Block]:
    def nodes(ids: Sequence[str]) -> list[str | Link]:
        shown = [node for node in ids if operators.get(node) != "Constant"]
        return panel.joined([node_link(node, operators.get(node, "")) for node in shown])

    changes = [
        ("− Removed", rewrite.removed),
        ("+ Added", rewrite.added),
        ("~ Altered", rewrite.altered),
    ]
    return [
        panel.title(rewrite.rule.replace("-", " ").capitalize(), step_name(step)),
        panel.text(with_short_names(rewrite.sentence)),
        *([panel.code(rewrite.formula.replace(";  ", "\n"))] if rewrite.formula else []),
        *panel.facts((name, nodes(ids)) for name, ids in changes),
        panel.buttons(*_switches(rewrite, step)),
    ]


def _switches(rewrite: Rewrite, step: Step) -> list[Link]:
    links = [_pass_link("Switch this rewrite off", "skip", step.slot, item=rewrite.node, on=True)]
    if step.pass_.only:
        links.append(_pass_link("Apply the others again", "all", step.slot))
    elif not step.pass_.is_edit:
        links.append(_pass_link("Apply only this rewrite", "only", step.slot, item=rewrite.node))
    return links


def pass_blocks(slot: Slot, configured: Pass, pipeline: Pipeline) -> list[Block]:
    traits = ["exact" if configured.exact else "lossy"]
    traits += ["reads weight values"] if configured.needs_weights else []
    traits += ["changes the inputs or outputs"] if configured.changes_interface else []
    written = write_options(configured)
    actions = [_pass_link("Options", "options", slot), *_moves(slot, pipeline)]
    restore = [
        (node_link(node), _pass_link("switch on", "skip", slot, item=node, on=False))
        for node in configured.skip
    ]
    return [
        panel.title(slot.name, ", ".join(traits)),
        panel.text(paragraphs(configured.explanation()).replace("`", "")),
        *([panel.code(" ".join(written))] if written else []),
        panel.buttons(*actions),
        *panel.facts(restore, "Rewrites switched off"),
        *panel.facts(
            [(node_link(node), _pass_link("apply all", "all", slot)) for node in configured.only],
            "Applied only at",
        ),
    ]


def _moves(slot: Slot, pipeline: Pipeline) -> list[Link]:
    if pipeline.find(slot) is None:
        return []
    return [
        _pass_link(text, "shift", slot, by=by)
        for text, by in (("Earlier", -1), ("Later", 1))
        if pipeline.shifted(slot, by) != pipeline
    ]


def row_blocks(
    row: PassRow,
    name: str,
    check: Check | None,
    fault: Position,
    effect: Sequence[Block],
    operators: Operators,
) -> list[Block]:
    blocks = [panel.text(row.error, tone="bad")] if row.error else []
    if row.rewrites:
        blocks += [*check_blocks(check, fault), *effect, *_groups(row.rewrites, name, operators)]
    return blocks + _remarks(row.remarks, fold=False)


def pipeline_blocks(
    run: PipelineRun,
    check: Check | None,
    fault: Position,
    effect: Sequence[Block],
    operators: Operators,
) -> list[Block]:
    blocks = [panel.title("Whole pipeline", str(run.pipeline))]
    blocks += [panel.text(row.error, tone="bad") for row in run.rows if row.error]
    if log := run.log:
        blocks += [*check_blocks(check, fault), *effect, *_groups(log, "", operators)]
    return blocks + _remarks([remark for row in run.rows for remark in row.remarks], fold=True)


def check_blocks(check: Check | None, fault: Position = None) -> list[Block]:
    verdict = describe(check)
    blocks = [
        panel.heading("Output check"),
        panel.text(f"{verdict.sign} {verdict.words.capitalize()}", tone=verdict.tone),
        panel.text(verdict.reason, tone="muted"),
    ]
    if fault:
        where = {"show": fault["show"], "number": fault["rewrite"]}
        blocks.append(panel.buttons(link("Show the first wrong rewrite", "rewrite", **where)))
    errors = [
        (output.name, f"{format_error(output.absolute)}, relative {format_error(output.relative)}")
        for output in (check.outputs if check else ())
    ]
    return blocks + panel.facts(errors, "Largest error")


def row_outcome(result: PassRow, check: Check | None) -> dict[str, Any]:
    """What a list of passes shows beside this one's name."""
    if result.error:
        return {"delta": result.failure, "sign": "!", "tone": "bad", "verdict": result.error}
    if not result.rewrites:
        declined = f"; declined {len(result.remarks):,}" if result.remarks else ""
        return {"idle": True, "delta": "–", "detail": f"Changed nothing{declined}"}
    verdict, delta = describe(check), result.shown_delta
    detail = [plural(len(result.rewrites), "rewrite")]
    detail += [", ".join(f"{format_delta(n)} {op}" for op, n in delta.items())] if delta else []
    if inside := result.operator_delta.total() - delta.total():
        detail.append(f"{format_delta(inside)} in the bodies of fused nodes and groups")
    return {
        "delta": format_delta(delta.total()),
        "detail": ". ".join(detail),
        "sign": verdict.sign,
        "tone": verdict.tone,
        "verdict": f"{verdict.words}. {verdict.reason}",
    }


def smallness(row: PassRow) -> tuple[bool, int, int]:
    """Sorts a failed pass first, and then the largest effect."""
    return row.error is None, -abs(row.shown_delta.total()), -len(row.rewrites)


def fault_position(run: PipelineRun, check: Check | None) -> dict[str, Any] | None:
    """The choices that show the first wrong rewrite, if the check found one."""
    if check is None or (fault := check.fault) is None:
        return None
    steps = [step for step in run.steps if step.slot == fault.step.slot]
    earlier = sum(len(step.report.rewrites) for step in steps if step.round < fault.step.round)
    show = run.pipeline.name_of(fault.step.slot)
    return {"view": "diff", "show": show, "rewrite": earlier + fault.index + 1}


def cost_blocks(before: BoundShapes, after: BoundShapes) -> list[Block]:
    rows = [
        ("Peak memory", format_change(before.peak_bytes, after.peak_bytes, format_bytes)),
        ("FLOPs", format_change(before.flops, after.flops, format_count)),
    ]
    return panel.facts(rows, "At the bounds")


def _groups(log: Sequence[Rewrite], show: str, operators: Operators) -> list[Block]:
    rows = [
        (f"{count} ×", link(title, "rewrite", show=show, number=first + 1))
        for title, count, first in group_rewrites(log, operators)
    ]
    return panel.facts(rows, "Rewrites")


def _remarks(remarks: Sequence[Remark], fold: bool) -> list[Block]:
    lines = [panel.text(*_linked(remark.sentence, remark.node)) for remark in remarks]
    title = f"Why not ({len(lines)})"
    if not lines:
        return []
    return [panel.section(title, lines)] if fold else [panel.heading(title), *lines]


def _linked(sentence: str, node: str) -> list[str | Link]:
    before, found, after = sentence.partition(f" {node}")
    if not found:
        return [node_link(node), ": ", with_short_names(sentence)]
    return [f"{with_short_names(before)} ", node_link(node), with_short_names(after)]
