"""From an edit that was asked for on a picture to a pipeline: which pass it is, and where it goes.

The picture shows one stage, and the edit may belong at another, where things have other names.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import onnx_ir as ir

from ..model import required_inputs
from ..model.axes import is_placeholder
from ..model.graphs import defined_values
from ..model.history import History
from ..passes.interface.rename import Rename
from ..passes.interface.set_attribute import SetAttribute
from ..rewrite import Pass, Pipeline, PipelineRun, Stage
from ..rewrite.pipeline import Entry, Slot, is_edit, make_pass
from ..support.errors import PipelineError, UnknownNameError
from .workspace import Workspace

_OF_THE_WHOLE_MODEL = ("set-batch", "downgrade-opset")


class Request(NamedTuple):
    edit: str  # the name of a pass
    subject: str = ""  # the key of a tensor or the id of a node, in the stage that was shown
    part: str = ""  # an axis of that tensor, or an attribute of that node
    value: str = ""  # as typed


class Edited(NamedTuple):
    pipeline: Pipeline
    rewrite: int = 1  # the number of its first rewrite in the whole log


def with_edit(workspace: Workspace, run: PipelineRun, shown: Stage, request: Request) -> Edited:
    """Raises PipelineError, with the pass's own reason, if the edit cannot be made."""
    entries, stages = run.pipeline.entries, _stages_between_entries(run)
    errors: list[PipelineError] = []
    best = _best_position(run, stages, shown, request)
    # The subject may exist only later, or only earlier.
    for position in (*range(best, len(stages)), *reversed(range(best))):
        new = make_pass(request.edit, _options(request, shown.model, stages[position].model))
        if new in entries[max(position - 1, 0) : position + 1]:  # a double click
            return Edited(run.pipeline, _first_rewrite(run, entries.index(new)))
        merged = _with_second_thought(entries, stages, position, new)
        at, new = merged or (position, new)
        earlier, later = entries[:at], entries[at + (merged is not None) :]
        try:
            # If a later pass takes its subject away, that pass must still find it.
            tried = workspace.run(Pipeline((*earlier, new, *later * (position < best))), run.data)
        except UnknownNameError as error:
            errors.append(error)
            continue
        [step] = (step for step in tried.steps if step.slot.entry == at)
        if step.report.rewrites:
            return Edited(Pipeline((*earlier, new, *later)), _first_rewrite(tried, at))
        if merged is not None and not step.report.error:
            return Edited(Pipeline((*earlier, *later)))  # the second edit took the first back
        if step.report.is_refusal and new.before_default and best <= position < len(entries):
            # What stands in the way may be gone once the next pass has simplified the model.
            errors.append(PipelineError(step.report.error))
            continue
        reasons = " ".join(remark.sentence for remark in step.report.remarks)
        raise PipelineError(step.report.error or reasons or f"{new.name} changed nothing.")
    raise errors[0]


def _first_rewrite(run: PipelineRun, entry: int) -> int:
    return 1 + sum(len(step.report.rewrites) for step in run.steps if step.slot.entry < entry)


def _stages_between_entries(run: PipelineRun) -> list[Stage]:
    """The stage before each entry, and the final one."""
    stages, last = [run.original], {step.slot.entry: step.after for step in run.steps}
    for entry in range(len(run.pipeline.entries)):
        stages.append(last.get(entry, stages[-1]))
    return stages


def _best_position(
    run: PipelineRun, stages: Sequence[Stage], shown: Stage, request: Request
) -> int:
    """The number of entries that should run before the edit."""
    entries, edit = run.pipeline.entries, make_pass(request.edit, {})
    if not edit.exact:
        # A node of the same id may have been fused with others, so it is changed as it was seen.
        makers = (step for step in run.steps if step.before is not step.after)
        best = next((s.slot.entry + 1 for s in makers if shown.key.startswith(s.after.key)), 0)
    elif edit.before_default:
        # So that `default` sees the new interface, but after a cut or a pin that would undo it.
        cuts = (i for i, each in enumerate(entries, 1) if _must_precede(each, edit))
        best = max([len(list(takewhile(is_edit, entries))), *cuts])
    else:
        # A rename goes last, where no other pass's options need to know of it.
        placed = run.pipeline.added(edit).entries
        best = next(position for position, each in enumerate(placed) if each is edit)
        # That of an axis may hold its tensor's name, and should outlast the undoing of a new one.
        while request.part and best and _renames_tensor(entries[best - 1], stages[best - 1]):
            best -= 1
    return best


def _must_precede(entry: Entry, edit: Pass) -> bool:
    if (entry.name, edit.name) == ("add-outputs", "remove-outputs"):
        return True  # or the model might be left without an output
    return isinstance(entry, Pass) and entry.changes_interface and not entry.is_edit


def _renames_tensor(entry: Entry, before: Stage) -> bool:
    return isinstance(entry, Rename) and any(
        value.name == entry.from_ for value in defined_values(before.model.graph)
    )


def _options(request: Request, shown: ir.Model, there: ir.Model) -> dict[str, Any]:
    onwards, back = History.between(shown, there), History.between(there, shown).backwards()
    tensor, part, value = onwards.tensor(back.tensor(request.subject)), request.part, request.value
    match request.edit:
        case "rename":
            return {"from": _axis_name(there, tensor, int(part)) if part else tensor, "to": value}
        case "add-outputs" | "remove-outputs":
            return {"tensors": [tensor]}
        case "fix-input":
            return {"name": tensor, "value": value}
        case "make-dynamic":
            axes = _axes_like(there, tensor, int(part))
            return {"axes": [f"{axis}:{value}" for axis in axes]}
        case "set-batch":
            return {"size": value}
        case "set-attribute":
            return {"node": request.subject, "name": part, "value": value}
        case "bypass":
            return {"node": request.subject}
    return {"to": value}


def _axis_name(model: ir.Model, tensor: str, axis: int) -> str:
    """Its name if it has one that no tensor has too, and else its place."""
    values = {value.name: value for value in defined_values(model.graph)}
    dims = list(values[tensor].shape or ()) if tensor in values else []
    name = None if axis >= len(dims) or isinstance(dim := dims[axis], int) else dim.value
    return f"{tensor}[{axis}]" if name is None or is_placeholder(name) or name in values else name


def _axes_like(model: ir.Model, tensor: str, axis: int) -> list[str]:
    """This axis, and the same one of each other input on which it is as long."""
    sizes = {str(v.name): list(v.shape or ())[axis : axis + 1] for v in required_inputs(model)}
    alike = (name for name, size in sizes.items() if size and size == sizes.get(tensor))
    return [f"{name}[{axis}]" for name in dict.fromkeys([tensor, *alike])]


def _with_second_thought(
    entries: Sequence[Entry], stages: Sequence[Stage], position: int, new: Pass
) -> tuple[int, Pass] | None:
    """The position of an earlier edit of the same thing, and one edit that stands for both."""
    for at, old in reversed(list(enumerate(entries))):
        if isinstance(old, Rename) and isinstance(new, Rename):
            is_next = at + 1 == position and old.to == new.from_
            if is_next and _renames_tensor(old, stages[at]) == _renames_tensor(new, stages[at + 1]):
                return at, replace(old, to=new.to)
        elif isinstance(old, SetAttribute) and isinstance(new, SetAttribute):
            if (old.node, old.name_) == (new.node, new.name_):
                return at, new
        elif old.name == new.name and new.name in _OF_THE_WHOLE_MODEL:
            return at, new
        elif (old.name, new.name) == ("make-dynamic", "set-batch"):
            break  # it would free the batch again
    return None


def only_at(workspace: Workspace, run: PipelineRun, slot: Slot, node: str) -> Pipeline:
    """The pipeline in which this pass rewrites at that node alone."""
    if (held := run.pipeline.find(slot)) is None:
        return run.pipeline
    pipeline = run.pipeline.configured(slot, replace(held, only=(node,)))
    with suppress(UnknownNameError):
        steps = workspace.run(Pipeline(pipeline.entries[: slot.entry + 1]), run.data).steps
        if any(step.report.rewrites for step in steps if step.slot == slot):
            return pipeline
    raise PipelineError(
        f"This rewrite builds on others of {slot.name}, so it cannot be applied alone."
    )
