"""Raising a model's opset."""

from dataclasses import dataclass

import onnx
import onnx_ir as ir

from ...model.graphs import nested_nodes
from ...model.legacy import FIRST_MODERN, FIRST_WITHOUT_EXPERIMENTS, WITHDRAWN
from ...rewrite import Pass, Rewriter, option, register
from ...support.errors import PipelineError
from ..cleanup.inlining import inline_functions, with_callers
from .opset_adapters import NEWEST, needs_upgrade, upgrade

# The first opset with every operator that our fusions make.
_USUAL = 23
# onnxruntime 1.32 has no kernel for the version that these got in opset 22.
_STOP_AT_21 = (
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial"),
    *("Bernoulli", "GlobalLpPool", "MaxRoiPool", "RoiAlign"),
)


@register
@dataclass(frozen=True)
class UpgradeOpset(Pass):
    """Raises the version of the standard operators, and respells the nodes whose form changed.

    Newer opsets have larger operators for `default` to fuse into: HardSwish from 14,
    LayerNormalization from 17, Gelu from 20, RMSNormalization and Attention from 23. Most changes
    between opsets move an attribute to an input. The runtime that you deploy on must support the
    new opset.

    A model from before opset 7 gets NumPy's broadcasting in place of `broadcast` and `axis`. From
    opset 10, standard operators replace those that ONNX withdrew, such as ImageScaler and Crop.
    """

    name = "upgrade-opset"
    before_default = True

    to: int | None = option(None, f"The new opset. Without it, {_USUAL} where runtimes allow it.")

    def run(self, rewriter: Rewriter) -> None:
        current = rewriter.model.opset_imports.get("", 0)
        if self.to is not None and self.to < current:
            raise PipelineError(
                f"upgrade-opset cannot go down: the model has opset {current}, not {self.to}. "
                "Use downgrade-opset."
            )
        to = _USUAL if self.to is None else self.to
        if current <= 21 < to and (lagging := rewriter.nodes(*_STOP_AT_21)):
            lack = f"onnxruntime 1.32 cannot run {lagging[0].op_type} past opset 21"
            if self.to is None:
                to = 21
                rewriter.remark(lagging[0], f"Stopped short of opset {_USUAL}: {lack}.")
            else:
                rewriter.remark(lagging[0], f"The result is valid, but {lack}.")
        raise_opset(rewriter, to)
        if current >= max(to, FIRST_WITHOUT_EXPERIMENTS):
            rewriter.apply(_replace_withdrawn, *WITHDRAWN)


def _replace_withdrawn(node: ir.Node, rewriter: Rewriter) -> None:
    """Some converters kept writing these into opsets that lack them."""
    opset = rewriter.opset(node)
    with rewriter.rewrite(node, f"Wrote {node.op_type} in standard operators.") as edit:
        upgrade(node, opset, opset, edit, rewriter.shapes)


def raise_opset(rewriter: Rewriter, to: int) -> None:
    """Bring the model to at least this opset, from any pass, or raise PipelineError.

    This is one rewrite, since a model that is half converted is valid in neither opset.
    """
    model, newest = rewriter.model, min(NEWEST, onnx.defs.onnx_opset_version())
    current = model.opset_imports.get("", FIRST_MODERN)
    if current >= to:
        return
    if to > newest:
        raise PipelineError(f"Cannot upgrade to opset {to}: the newest is {newest}.")
    if to < FIRST_MODERN:
        raise PipelineError(f"Cannot upgrade to opset {to}: the oldest is {FIRST_MODERN}.")
    inline_functions(rewriter, _open_functions(model, to))

    def upgrade_opset(anchor: ir.Node, rewriter: Rewriter) -> None:
        nodes = [node for node in rewriter.nodes() if not node.domain]
        versions = {node: rewriter.opset(node) for node in nodes}
        changing = [node for node in nodes if needs_upgrade(node, versions[node], to)]
        sentence = (
            f"Raised the opset from {current} to {to}. Where an operator's form has changed "
            "since, its nodes are respelled to mean the same."
        )
        with rewriter.rewrite(anchor, sentence) as edit:
            edit.raise_opset(to)
            for node in changing:
                upgrade(node, versions[node], to, edit, rewriter.shapes)
        rewriter.infer_again()

    rewriter.apply_at(upgrade_opset, list(model.graph)[:1])


def _open_functions(model: ir.Model, to: int) -> set[ir.OperatorIdentifier]:
    """Those in which a node to respell depends on the caller's attributes, and their callers."""
    open_ones = [
        key
        for key, function in model.functions.items()
        for node in nested_nodes(function.graph)
        if needs_upgrade(node, function.opset_imports.get("", to), to)
        and any(attribute.is_ref() for attribute in node.attributes.values())
    ]
    return with_callers(model, open_ones)
