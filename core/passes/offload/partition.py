"""Cutting the main graph between a backend and the NumPy runtime."""

import itertools
from dataclasses import dataclass

import onnx_ir as ir

from ...backends.base import Backend, BackendName, find_backend
from ...backends.cutting import border_of, is_constant, own_constants, phases
from ...backends.predictions import kept_sentence
from ...backends.support import NO_BOUND, Support
from ...domains.groups import ASSUMPTIONS_NOTE, NAME_STEM
from ...ops import OWN_DOMAIN
from ...ops.operators import BACKEND_ATTRIBUTE
from ...rewrite import Pass, Phase, Rewriter, option, register
from ...rewrite.blocklist import HELP, Blocklist
from ...rewrite.outlining import Outliner
from ...shapes import bound_shapes, infer_shapes, store_bounds, stored_bounds
from ...support.text import listing, plural
from .remedies import find_remedies


@register
@dataclass(frozen=True)
class Partition(Pass):
    """Cuts the graph into groups for a backend, and leaves the rest to NumPy.

    A node is offloaded if the backend supports it, its shapes are bounded, and it is not
    blocklisted. The nodes are visited in topological order, in phases: all the unsupported ones
    that are ready, then all the supported ones, and so on. Each supported phase is one group. No
    edge leads back to an earlier phase, so no cycle can arise.

    Each group becomes one function call that names its backend. Passlens runs it there, and any
    other runtime runs its body. A dynamic axis needs a bound, since groups are compiled at theirs.

    `coreml`, `coreml-nn` and `nnapi` are a phone's accelerators. Their groups are predicted from
    the operator tables that onnxruntime ships, need fixed sizes, and run on NumPy.
    """

    name = "partition"
    phase = Phase.CUT
    needs_bounds = True

    backend: BackendName = option("custom", "Who takes the groups.")  # noqa: RUF009
    blocklist: tuple[str, ...] = option((), f"What stays on NumPy. {HELP}")
    min_ops: int | None = option(None, "A smaller group stays. Without it 1, or for tvm 10.")
    ops: tuple[str, ...] = option((), "The only operator types to offload. Without it, all.")

    def run(self, rewriter: Rewriter) -> None:
        model, backend = rewriter.model, find_backend(self.backend)
        blocklist = Blocklist(self.blocklist, model)
        bounds = rewriter.data.bounds.over(stored_bounds(model))
        bound = bound_shapes(model, infer_shapes(model, bounds.hints), bounds)
        support = Support(backend, self.ops, blocklist, bound)
        # A Constant is a weight: it goes where it is read, and never makes or splits a group.
        constants = [node for node in model.graph if is_constant(node)]
        reasons = {node: support.refusal(node) for node in model.graph if not is_constant(node)}
        cut = phases(reasons, lambda node: reasons[node] is None)
        refused = [node for node in reasons if reasons[node] and support.is_offered(node)]
        remedies = rewriter.kept_for_replay(lambda: find_remedies(backend, refused, bound))
        groups = {}
        for nodes, own in list(zip(cut, own_constants(cut), strict=True))[1::2]:
            if reason := self._group_refusal(nodes, backend):
                reasons.update(dict.fromkeys(nodes, reason))
            else:
                groups[nodes[0]] = [node for node in own if node not in blocklist], nodes
        outliner = Outliner(rewriter, [*constants, *itertools.chain(*cut)])
        taken = {f.name for f in model.functions.values() if f.domain == OWN_DOMAIN}
        names = (name for n in itertools.count(1) if (name := f"{NAME_STEM}{n}") not in taken)
        # A forgotten bound would otherwise look like a backend that supports nothing.
        unbounded = next((n for n, reason in reasons.items() if NO_BOUND in (reason or "")), None)

        def keep_on_numpy(node: ir.Node, rewriter: Rewriter) -> None:
            remedy = remedies.get(str(node.name))
            advice = f". Run {remedy.step} first" if remedy else ""
            sentence = kept_sentence(str(node.name), f"{reasons[node]}{advice}")
            rewriter.remark(node, sentence, warn=node is unbounded, remedy=remedy)

        def offload_group(first: ir.Node, rewriter: Rewriter) -> None:
            own, operators = groups[first]
            nodes, name = [*own, *operators], next(names)
            border = border_of(nodes)
            count, assumed = plural(len(operators), "operator"), support.assumptions(operators)
            deed = f"Handed {count} to {backend.name}"
            if backend.predicts:
                deed = f"Predicted that {backend.name} takes {count}"
            sentence = (
                f"{deed} as {name}, "
                f"with {plural(len(border.weights), 'weight')}. It takes {_names(border.inputs)} "
                f"and gives {_names(border.outputs)}."
            )
            inputs, labels = [*border.inputs, *border.weights], {BACKEND_ATTRIBUTE: backend.name}
            with rewriter.rewrite(first, sentence) as edit:
                call = outliner.outline(edit, name, nodes, inputs, border.outputs, labels)
                if assumed:
                    edit.set_note(call, ASSUMPTIONS_NOTE, "\n".join(assumed))
                store_bounds(model, bounds)

        rewriter.apply_at(keep_on_numpy, [node for node in reasons if reasons[node]])
        rewriter.apply_at(offload_group, groups)

    def _group_refusal(self, nodes: list[ir.Node], backend: Backend) -> str | None:
        least = backend.min_ops if self.min_ops is None else self.min_ops
        if len(nodes) < least:
            return f"its group would have {plural(len(nodes), 'operator')}, and min-ops is {least}"
        if self.spares(nodes[0]):
            return "its group is switched off"
        if not border_of(nodes).outputs:
            return "nothing reads the results of its group"
        return None


def _names(values: list[ir.Value]) -> str:
    return listing([str(value.name) for value in values], 3) or "no input"
