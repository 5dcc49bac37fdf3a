"""Lowering a model's opset."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import onnx
import onnx_ir as ir

from ....model.graphs import all_nodes, nested_nodes, top_graphs
from ....model.legacy import FIRST_MODERN
from ....ops import OWN_DOMAIN
from ....ops.schemas import find_schema
from ....rewrite import Rewriter, option, register
from ....rewrite.functions import own_nodes
from ....rewrite.registry import Phase, all_passes
from ....support.errors import PipelineError
from ....support.text import listing, plural
from ...cleanup.inlining import inline_functions, with_callers
from ...common.sizes import SizeAwarePass
from ...recommender.definitions import define_for_opset
from ..opset_adapters import NEWEST
from . import ir_version
from .applying import Applier, changes
from .lowering import RefusalError, lower
from .sketch import Replacement, Sketch

_USUAL = 13  # nearly every runtime has it, and it keeps per-channel quantization
_MOST_LINES = 12
# ONNX's function bodies suit every shape, and each copy measures and masks for itself.
_TIDYING = (
    "fold-shape-operands",
    "simplify-shape-arithmetic",
    "simplify-elementwise",
    "remove-passthrough",
    "merge-common-subexpressions",
    "merge-transposes",
    "merge-reshapes",
)


@register
@dataclass(frozen=True)
class DowngradeOpset(SizeAwarePass):
    """Lowers the version of the standard operators, for a runtime that lags.

    An operator that the older opset lacks, such as LayerNormalization, Gelu or Attention, is
    expanded into older ones. A node whose form has changed is respelled. The IR version goes down
    too, and functions are inlined where that cannot hold them. Other domains are left alone.

    If any node cannot go down, nothing changes. The error lists those nodes with their reasons,
    and names the lowest opset that would work.
    """

    name = "downgrade-opset"
    is_edit = True
    phase = Phase.DOWNGRADE

    to: int | None = option(None, f"The new opset, from {FIRST_MODERN}. Without it, {_USUAL}.")

    def opset_limit(self) -> int:
        return _USUAL if self.to is None else self.to

    def run(self, rewriter: Rewriter) -> None:
        model = rewriter.model
        current = model.opset_imports.get("", self.opset_limit())
        to = self._target(current)
        define_for_opset(rewriter, to)
        version, sealed = ir_version.version_for_opset(to), rewriter.sealed_nodes()

        def cannot_stay(function: ir.Function) -> bool:
            """The IR version lacks it, or it has a call that inference does not see."""
            is_unseen = function.domain != OWN_DOMAIN and not sealed.isdisjoint(function)
            return is_unseen or ir_version.version_for_function(function) > version

        _inline_where(cannot_stay, rewriter)
        plan = _Plan.of(to, rewriter)
        # In a function, the types and attributes may differ from call to call.
        if _inline_where(lambda f: any(n in plan.refusals for n in nested_nodes(f)), rewriter):
            plan = _Plan.of(to, rewriter)
        if plan.refusals:
            raise PipelineError(_account(plan.refusals, to, rewriter))

        def downgrade_opset(anchor: ir.Node, rewriter: Rewriter) -> None:
            _carry_out(plan, current, to, anchor, rewriter)

        original = set(rewriter.nodes())
        rewriter.apply_at(downgrade_opset, list(model.graph)[:1])
        if model.opset_imports.get("", to) > to and original:
            sentence = f"The model still has opset {current}: the downgrade is switched off."
            rewriter.remark(model.graph[0], sentence, warn=True)
        elif not original.issuperset(rewriter.nodes()):
            with rewriter.leaving_alone(original):
                for name in _TIDYING:
                    all_passes()[name]().run(rewriter)

    def _target(self, current: int) -> int:
        newest = min(NEWEST, onnx.defs.onnx_opset_version())
        if current > newest:
            raise PipelineError(
                f"downgrade-opset knows the opsets up to {newest}, and the model has {current}."
            )
        if self.to is None:
            return min(_USUAL, current)
        if self.to > current:
            raise PipelineError(
                f"downgrade-opset cannot go up: the model has opset {current}, not {self.to}. "
                f"Write to={current} or less, or use upgrade-opset."
            )
        if self.to < (oldest := min(FIRST_MODERN, current)):
            raise PipelineError(
                f"Cannot downgrade to opset {self.to}: the oldest is {oldest}. Write to={oldest}."
            )
        return self.to


def _inline_where(is_chosen: Callable[[ir.Function], bool], rewriter: Rewriter) -> bool:
    chosen = [key for key, function in rewriter.model.functions.items() if is_chosen(function)]
    inline_functions(rewriter, with_callers(rewriter.model, chosen))
    return bool(chosen)


@dataclass
class _Plan:
    """What would become of each node that must change. Making it changes nothing."""

    replacements: dict[ir.Node, Replacement] = field(default_factory=dict)
    refusals: dict[ir.Node, RefusalError] = field(default_factory=dict)
    nonempty: set[str] = field(default_factory=set)
    untyped: list[ir.Node] = field(default_factory=list)

    @classmethod
    def of(cls, to: int, rewriter: Rewriter) -> "_Plan":
        plan = cls()
        for node in rewriter.nodes():
            opset = rewriter.opset(node)
            # One without a schema is a runtime's own, whatever its domain says.
            schema = None if node.domain else find_schema("", node.op_type, opset)
            if schema is not None and schema.since_version > to:
                plan._add(node, opset, Sketch(node, rewriter, to))
        return plan

    def _add(self, node: ir.Node, opset: int, sketch: Sketch) -> None:
        try:
            replacement = sketch.finish(lower(node, opset, sketch))
        except RefusalError as refusal:
            self.refusals[node] = refusal
            sketch.discard()
            return
        self.nonempty |= sketch.nonempty
        if changes(node, replacement):
            self.replacements[node] = replacement
        if any(value is not None and not sketch.kind(value) for value in node.inputs):
            self.untyped.append(node)


def _carry_out(plan: _Plan, current: int, to: int, anchor: ir.Node, rewriter: Rewriter) -> None:
    """This is one rewrite, since a model that is half converted is valid in neither opset."""
    model, usual = rewriter.model, ir_version.version_for_opset(to)
    is_low = all(graph.opset_imports.get("", to) <= to for graph in top_graphs(model))
    if is_low and model.ir_version <= max(usual, *(v for v, _ in ir_version.needs(model))):
        rewriter.remark(anchor, f"The model has opset {current} already.")
        return
    with rewriter.rewrite(anchor, _sentence(plan, current, to), nonempty=plan.nonempty) as edit:
        edit.lower_opset(to)
        applier = Applier(rewriter, edit)
        for node, replacement in reversed(plan.replacements.items()):
            applier.apply(node, replacement)
        edit.finish()
        # An old runtime refuses a version that it does not know, even if no node uses it.
        for domain in model.opset_imports.keys() - {node.domain for node in all_nodes(model)}:
            if ir_version.version_for_opset(model.opset_imports[domain], domain) > usual:
                edit.drop_opset(domain)
        needed, cause = max(ir_version.needs(model), key=lambda need: need[0])
        edit.lower_ir_version(max(usual, needed))
    rewriter.infer_again()
    if model.ir_version > usual:
        sentence = (
            f"The IR version is {model.ir_version}, which {cause} needs. A runtime that stops at "
            f"opset {to} may read only version {usual}."
        )
        rewriter.remark(anchor, sentence, warn=True)
    # Inference does not enter the definitions of our own operators, which suit any of their types.
    own = own_nodes(model)
    if untyped := [node for node in plan.untyped if node not in own]:
        sentence = (
            f"The types that {listing([str(node.name) for node in untyped], 3)} read are "
            f"unknown, so it is not checked that opset {to} has them."
        )
        rewriter.remark(untyped[0], sentence, warn=True)


def _sentence(plan: _Plan, current: int, to: int) -> str:
    if to == current:
        return f"Lowered the IR version to the oldest that holds this model of opset {to}."
    counts: dict[str, Counter[str]] = {"Expanded": Counter(), "Respelled": Counter()}
    for node, replacement in plan.replacements.items():
        counts["Respelled" if replacement.twin else "Expanded"][node.op_type] += 1
    done = (
        f" {verb} {listing([plural(count, name) for name, count in found.most_common()])}."
        for verb, found in counts.items()
        if found
    )
    return f"Lowered the opset from {current} to {to}, and the IR version with it.{''.join(done)}"


def _account(refusals: dict[ir.Node, RefusalError], to: int, rewriter: Rewriter) -> str:
    """The nodes that cannot go down, by operator and reason, and how far the model can."""
    groups: dict[tuple[str, str], list[ir.Node]] = defaultdict(list)
    for node, refusal in refusals.items():
        groups[node.op_type, refusal.reason_for(node)].append(node)
    lines = [
        f"- {op_type} {listing([repr(node.name) for node in nodes], 2)}: {reason}."
        for (op_type, reason), nodes in groups.items()
    ]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"- And more: {listing([op for op, _ in groups][_MOST_LINES:])}."]
    lowest, left = to, refusals
    while left:
        lowest = max(refusal.needs for refusal in left.values())
        left = _Plan.of(lowest, rewriter).refusals
    return (
        f"Cannot downgrade to opset {to}, because of {plural(len(refusals), 'node')}. "
        f"The lowest that works is downgrade-opset{{to={lowest}}}.\n" + "\n".join(lines)
    )
