"""Which node a lowering step should keep in float next."""

from collections.abc import Sequence
from dataclasses import replace

from ...inputs import Samples
from ...quantization.budget import worth_sparing
from ...quantization.calibration import Progress
from ...rewrite import Rewriter, Step
from ...rewrite.draft import Draft, clone
from .lowering import Lowering, Trials
from .preparation import inline_unless_blocked


def worst_entries(step: Step, samples: Samples, progress: Progress) -> Sequence[str]:
    """To add to its blocklist. Empty if no choice makes the outputs better on these samples."""
    lowering = step.pass_
    assert isinstance(lowering, Lowering)
    memo = {} if step.data.memo is None else step.data.memo
    draft = Draft(*clone(step.before.model, None), lowering.may_differ)
    rewriter = Rewriter(draft, lowering, replace(step.data, memo=memo), None)
    blocked = inline_unless_blocked(rewriter, lowering.blocklist)
    nodes = lowering.nodes_by_entry(rewriter, blocked)
    lower = Trials(lowering, rewriter, blocked, nodes).lowered
    # A node's harm is measured with all others in float, so it holds for any blocklist.
    known = memo.setdefault(("worst", replace(lowering, blocklist=())), {})
    return worth_sparing(draft.model, list(nodes), lower, samples, progress, known)
