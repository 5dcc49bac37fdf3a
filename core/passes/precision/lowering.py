"""What every pass that lowers precision has: a blocklist, and a budget that can find one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import onnx_ir as ir

from ...model import missing_weights
from ...rewrite import Pass, Rewriter, option
from ...rewrite.blocklist import entry_for
from ...rewrite.draft import Draft, clone
from ...rewrite.log import originals_of_copies
from ...rewrite.registry import Phase
from ...shapes import infer_shapes
from ...support.advice import GIVE_CALIBRATION
from ...support.errors import InputError, PipelineError
from .preparation import BLOCKLIST_HELP, inline_unless_blocked

if TYPE_CHECKING:
    from ...quantization.budget import Search


@dataclass(frozen=True, kw_only=True)
class Lowering(Pass):
    phase = Phase.LOWER
    exact = False
    needs_weights = True
    needs_data = True

    blocklist: tuple[str, ...] = option((), BLOCKLIST_HELP)
    min_cosine: float | None = option(
        None, "Keep as few more nodes in float as give the outputs this mean cosine, such as 0.99."
    )

    def __post_init__(self) -> None:
        if self.min_cosine is not None and not 0 < self.min_cosine <= 1:
            raise PipelineError(f"'min-cosine' is above 0 and at most 1, not {self.min_cosine}.")

    def lower(self, rewriter: Rewriter, blocked: dict[str, str]) -> None:
        """Do the pass's work. `blocked` has the reason for each id that stays in float."""
        raise NotImplementedError

    def candidates(self, rewriter: Rewriter) -> list[ir.Node]:
        """The nodes that it would lower, among which a budget chooses."""
        raise NotImplementedError

    def cosine_budget(self) -> float | None:
        return self.min_cosine

    def run(self, rewriter: Rewriter) -> None:
        if self.needs_weights and (missing := missing_weights(rewriter.model)):
            raise InputError(f"{self.name} needs the weights in '{missing[0].location}'.")
        blocked = inline_unless_blocked(rewriter, self.blocklist)
        if self.min_cosine is not None:
            blocked |= self._spared_by_budget(rewriter, blocked, self.min_cosine)
        self.lower(rewriter, blocked)

    def nodes_by_entry(self, rewriter: Rewriter, blocked: dict[str, str]) -> dict[str, list[str]]:
        """The ids of the candidates that are not blocked, by the entry that would block them."""
        # An inlined copy goes by its original, which a blocklist can name before the inlining.
        originals, model = originals_of_copies(rewriter.rewrites), rewriter.model
        nodes: dict[str, list[str]] = {}
        for name in (str(node.name) for node in self.candidates(rewriter)):
            if name not in blocked:
                nodes.setdefault(entry_for(originals.get(name, name), model), []).append(name)
        return nodes

    def _spared_by_budget(
        self, rewriter: Rewriter, blocked: dict[str, str], budget: float
    ) -> dict[str, str]:
        """It also leaves the pass only the samples that are not held out."""
        from ...quantization.budget import search_blocklist  # kept out of start-up

        model, data = rewriter.model, rewriter.data
        if not (samples := data.calibration_for(model)):
            raise InputError(
                f"{self.name}'s min-cosine is judged on real data: {GIVE_CALIBRATION}."
            )
        memo = {} if data.memo is None else data.memo
        rewriter.data = replace(data, calibration=samples.split()[0], memo=memo)
        nodes = self.nodes_by_entry(rewriter, blocked)

        def search() -> "Search":
            lower, entries = Trials(self, rewriter, blocked, nodes).lowered, list(nodes)
            known = memo.setdefault(("search", replace(self, min_cosine=None)), {})
            return search_blocklist(model, entries, lower, budget, samples, data.progress, known)

        spared = rewriter.kept_for_replay(search).chosen.spared
        why = f"it does the most harm for min-cosine={budget:g}"
        return {name: why for entry in spared for name in nodes[entry]}


class Trials:
    """Lowers copies of the model, with calibration shared between them."""

    def __init__(
        self,
        lowering: Lowering,
        rewriter: Rewriter,
        blocked: dict[str, str],
        nodes: dict[str, list[str]],
    ) -> None:
        self._pass, self._model, self._data = lowering, rewriter.model, rewriter.data
        self._blocked, self._nodes = blocked, nodes
        self._facts = infer_shapes(self._model, assume=False, may_differ=lowering.may_differ)

    def lowered(self, entries: Sequence[str]) -> ir.Model:
        draft = Draft(*clone(self._model, self._facts), self._pass.may_differ)
        spared = {name: "it is tried" for entry in entries for name in self._nodes[entry]}
        self._pass.lower(Rewriter(draft, self._pass, self._data, None), self._blocked | spared)
        return draft.model
