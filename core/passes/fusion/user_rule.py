"""A rewrite rule that the user writes as text."""

from dataclasses import dataclass

import onnx_ir as ir

from ...model import dtype_name
from ...ops.attributes import Defaults
from ...query.matcher import Matcher
from ...query.replacement import NewNode, Planned, Planner, UnfitError
from ...query.rules import Rule, read_rule
from ...query.syntax import QueryError
from ...rewrite import Decline, Edit, Pass, Rewriter, option, register
from ...rewrite.edit import is_used, needs_identity
from ...support.errors import PipelineError
from ...support.text import listing


def parse_rule(text: str) -> Rule | None:
    """None for an empty rule. For bad text, a PipelineError whose cause is the QueryError."""
    try:
        return read_rule(text)
    except QueryError as error:
        raise PipelineError(str(error)) from error


@register
@dataclass(frozen=True)
class RewriteRule(Pass):
    """Applies a rule of your own: a query, then `=>`, then its replacement.

    `Mul(%x, Sigmoid(%x)) => Div(%x, Add(1, Exp(Neg(%x))))` is one. Wherever the query matches, the
    replacement takes over the readers of its last statement's output. Numbers become constants of
    their neighbours' type.

    Nothing proves that a rule is right. It counts as exact, so the output check says if it is not.
    """

    name = "rewrite-rule"
    phase = None  # a rule is written for the model as it is at one place

    rule: str = option("", "A query, then `=>`, then what replaces its result.")

    def __post_init__(self) -> None:
        parse_rule(self.rule)  # so that a pipeline with a bad rule is refused as it is read

    def run(self, rewriter: Rewriter) -> None:
        if (rule := parse_rule(self.rule)) is None:
            return
        nodes = rewriter.nodes()
        matcher = Matcher(rule.query, len(nodes))

        def apply(node: ir.Node, rewriter: Rewriter) -> None:
            _replace(node, rewriter, rule, matcher, self.rule.strip())

        rewriter.apply_at(apply, nodes, name=rule.query.name or self.name)


def _replace(node: ir.Node, rewriter: Rewriter, rule: Rule, matcher: Matcher, text: str) -> None:
    opsets = rewriter.opsets(node)
    fit = next(matcher.fits_at(node, Defaults(rewriter.model, opsets)), None)
    if fit is None or not node.outputs:
        return
    old = node.outputs[rule.output]
    if not is_used(old):
        raise Decline("nothing reads the output that the rule replaces")
    planner = Planner(fit.bindings, opsets, lambda value: rewriter.shapes[value].dtype)
    try:
        planned = planner.plan(rule.replacement, rewriter.shapes[old].dtype)
    except UnfitError as reason:
        raise Decline(str(reason)) from reason
    _require_stand_in(planned, old, rewriter)
    matched = listing([str(member.name) for member in dict.fromkeys(reversed(fit.nodes))])
    with rewriter.rewrite(node, f"Applied your rule to {matched}.", formula=text) as edit:
        new = _build(planned, edit)
        assert new is not None  # the grammar has no `=> _`
        edit.replace(old, new)


def _require_stand_in(planned: Planned, old: ir.Value, rewriter: Rewriter) -> None:
    """Wrong values are for the output check to find, but it cannot run an invalid graph."""
    before, source = rewriter.shapes[old], planned.source
    if before.dtype and planned.dtype and before.dtype != planned.dtype:
        types = f"{dtype_name(planned.dtype)}, not {dtype_name(before.dtype)}"
        raise Decline(f"the replacement would give {types}")
    if isinstance(source, NewNode) or source is None:
        return
    rank = rewriter.shapes[source].rank if isinstance(source, ir.Value) else source.ndim
    if rank is not None and before.rank not in (None, rank):
        raise Decline(f"the replacement would have rank {rank}, not {before.rank}")
    if isinstance(source, ir.Value) and needs_identity(old, source):
        node = old.producer()
        if node is not None and node.op_type == "Identity" and node.inputs[0] is source:
            raise Decline("a graph output needs a node to give it its name")


def _build(planned: Planned, edit: Edit) -> ir.Value | None:
    source = planned.source
    if source is None or isinstance(source, ir.Value):
        return source
    if not isinstance(source, NewNode):
        return edit.constant(source)
    inputs = [_build(operand, edit) for operand in source.inputs]
    operator = source.operator
    node = edit.node(
        operator.op_type, inputs, source.attributes, domain=operator.domain, outputs=source.outputs
    )
    return node.outputs[0]
