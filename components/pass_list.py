"""The list of passes: a toggle, the operator delta and the verdict for each."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from passlens.core.check import Check
from passlens.core.rewrite import Pass, PassRow, PipelineRun, all_passes
from passlens.core.rewrite.pipeline import Default, Slot
from passlens.core.support.text import format_delta, plural

from .verdicts import describe
from .web_component import Handler, WebComponent

# In place of an entry's number, for a pass that the pipeline does not hold.
UNUSED = -1

_component = WebComponent("pass_list")


def pass_list(
    run: PipelineRun,
    checks: Mapping[Slot | None, Check],
    shown: Slot | None,
    hide_idle: bool,
    on_event: Handler,
) -> None:
    results = {row.slot: row for row in run.rows}
    listed = []
    for slot, configured, enabled in run.pipeline.slots():
        row = _row(slot, configured, results.get(slot), checks.get(slot), slot == shown)
        is_default = isinstance(run.pipeline.entries[slot.entry], Default)
        if not (hide_idle and enabled and row["idle"]):
            listed.append(
                ("default, repeated until nothing changes" if is_default else "Once", row)
            )
    used = {slot.name for slot, _, _ in run.pipeline.slots()}
    if not any(isinstance(entry, Default) for entry in run.pipeline.entries):
        whole = {
            "entry": UNUSED,
            "name": "default",
            "summary": "All the exact clean-ups, in rounds.",
        }
        listed.append(("More passes", whole))
    for name in sorted(all_passes().keys() - used):
        slot = Slot(UNUSED, name)
        listed.append(("More passes", _row(slot, all_passes()[name](), None, None, slot == shown)))
    groups = [
        {"title": title, "rows": [row for _, row in rows]}
        for title, rows in groupby(listed, key=lambda item: item[0])
    ]
    _component("pass_list", {"groups": groups}, on_event)


def _row(
    slot: Slot, configured: Pass, result: PassRow | None, check: Check | None, shown: bool
) -> dict[str, Any]:
    row = {
        "entry": slot.entry,
        "name": slot.name,
        "summary": configured.summary(),
        "configured": configured != type(configured)(),
        "enabled": result is not None,
        "idle": result is not None and not (result.rewrites or result.error),
        "shown": shown,
    }
    if result is None:
        return row
    if result.error:
        return {**row, "delta": "failed", "sign": "!", "tone": "bad", "verdict": result.error}
    if not result.rewrites:
        declined = f"; declined {len(result.remarks)}" if result.remarks else ""
        return {**row, "delta": "–", "delta_detail": f"Changed nothing{declined}"}
    verdict = describe(check)
    changes = ", ".join(f"{format_delta(n)} {op}" for op, n in result.operator_delta.items())
    return {
        **row,
        "delta": format_delta(result.operator_delta.total()),
        "delta_detail": f"{plural(len(result.rewrites), 'rewrite')}. {changes}",
        "sign": verdict.sign,
        "tone": verdict.tone,
        "verdict": f"{verdict.words}. {verdict.reason}",
    }
