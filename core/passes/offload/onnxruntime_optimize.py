"""onnxruntime's own optimiser, as a pass."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from ...backends.base import require_extra
from ...backends.optimizer import Level, optimised_by_onnxruntime
from ...model import constant_tensor, subgraphs_of
from ...model.validate import sort_nodes
from ...ops.schemas import find_schema
from ...rewrite import Pass, Phase, Rewriter, option, register
from ...rewrite.edit import is_used
from ...support.errors import PipelineError, RunError
from ...support.text import listing
from ..cleanup.dead_code import remove_uncalled_functions
from ..cleanup.inlining import inline_functions
from .grafting import Grafter
from .regions import Comparison, Region

_MOST_OPERATORS = 8  # that a sentence names


@register
@dataclass(frozen=True)
class OnnxruntimeOptimize(Pass):
    """Runs onnxruntime's own optimiser, to show what it fuses by itself and what it leaves.

    onnxruntime does this whenever it loads a model for the CPU, so the pass makes nothing faster
    there. `basic` folds constants and removes what is redundant. `extended` also fuses nodes into
    operators that only onnxruntime has. Each connected change is one rewrite, and the other nodes
    keep their ids. Functions are inlined first. It needs the extra `onnxruntime`.
    """

    name = "onnxruntime-optimize"
    phase = Phase.WRAP  # after what changes the nodes, and before the cut, whose groups it inlines
    needs_weights = True

    level: Level = option("extended", "How far its optimiser goes.")  # noqa: RUF009

    def run(self, rewriter: Rewriter) -> None:
        require_extra("onnxruntime", self.name)
        inline_functions(rewriter, set(rewriter.model.functions))
        theirs = rewriter.kept_for_replay(partial(self._optimised, rewriter))
        comparison = Comparison(rewriter.model, theirs)
        grafter = Grafter(rewriter, comparison, theirs)

        def graft(region: Region, sentence: str, anchor: ir.Node, rewriter: Rewriter) -> None:
            with rewriter.rewrite(anchor, sentence) as edit:
                grafter.graft(edit, region)

        try:
            for region, (rule, sentence) in [(r, _account(r)) for r in comparison.regions()]:
                anchors = region.removed[-1:] or list(region.rewired.values())[:1]
                rewriter.apply_at(partial(graft, region, sentence), anchors, name=rule)
        finally:  # a replay stops partway
            if rewriter.rewrites:
                sort_nodes(rewriter.model)
                rewriter.infer_again()
        remove_uncalled_functions(rewriter)
        # It puts operators of its own into ONNX's domain, such as LayerNormalization at opset 11.
        for node in list(rewriter.written):
            if not find_schema(node.domain, node.op_type, rewriter.model.opset_imports.get("")):
                del rewriter.written[node]

    def _optimised(self, rewriter: Rewriter) -> ir.Model:
        progress = partial(rewriter.data.progress, "onnxruntime is optimising")
        try:
            model = optimised_by_onnxruntime(rewriter.model, self.level, progress)
        except RunError as error:
            raise PipelineError(f"{self.name}: {error}") from error
        _remove_dead_nodes(model.graph)
        return model


def _remove_dead_nodes(graph: ir.Graph) -> None:
    """onnxruntime leaves some, which no rewrite can: an edit removes those that it meets."""
    for node in reversed(graph):
        is_dead = not any(map(is_used, node.outputs))
        for _, body in subgraphs_of(node):
            if is_dead:
                body.outputs.clear()
            _remove_dead_nodes(body)
        if is_dead:
            graph.remove(node, safe=True)


def _account(region: Region) -> tuple[str, str]:
    """The rule's name in the log, and the sentence."""
    old, new = _operators(region.removed), _operators(region.added)
    readers = listing([str(node.name) for node in region.rewired.values()], 3)
    if old and len(region.added) == 1 and len(region.removed) > 1:
        return "fuse", f"onnxruntime fused {old} into {new}."
    if old and new:
        return "replace", f"onnxruntime replaced {old} by {new}."
    if new:
        return "insert", f"onnxruntime put {new} before {readers}."
    if not old:
        return "rewire", f"onnxruntime gave {readers} other operands."
    if region.results and all(constant_tensor(value) is not None for value in region.results):
        return "fold", f"onnxruntime replaced {old} by a constant."
    if readers:
        return "remove", f"onnxruntime removed {old}, which {readers} can do without."
    return "remove", f"Removed {old}, which nothing reads."


def _operators(nodes: list[ir.Node]) -> str:
    """`Conv, Relu`, or `3 Mul, Add`."""
    counts = Counter(node.op_type for node in nodes)
    names = [name if count == 1 else f"{count} {name}" for name, count in counts.items()]
    return ", ".join(names) if len(names) <= _MOST_OPERATORS else listing(names, _MOST_OPERATORS)
