"""What the inspector says of a model's bound shapes as a whole."""

from ..drawing.view import Side
from ..shapes import Bounds, BoundShapes, Problem
from ..shapes.bounds.labels import decoder_facts
from ..support.text import format_bytes, format_count, or_unbounded
from ..workspace.default_bounds import describe_bound
from . import panel
from .panel import Block, node_link, tensor_link


def shape_summary(side: Side, chosen: Bounds) -> list[Block]:
    bound = side.bound
    bounded = sum(tensor.is_bounded for tensor in bound.tensors.values())
    totals = [
        ("Peak memory", or_unbounded(bound.peak_bytes, format_bytes)),
        ("FLOPs", or_unbounded(bound.flops, format_count)),
        ("Parameters", f"{bound.parameters:,}"),
    ]
    constraints = [
        panel.text(f"{constraint}, for ", node_link(constraint.node))
        for constraint in bound.shapes.constraints
    ]
    return [
        panel.title("Bound shapes", f"{bounded:,} of {len(bound.tensors):,} tensors are bounded"),
        *_problems(bound),
        *panel.facts(totals),
        *panel.facts(decoder_facts(bound.decoding) if bound.decoding else [], "Decoder"),
        *_symbols(bound, chosen),
        *([panel.text(bound.assumption)] if bound.assumption else []),
        *([panel.heading("The model needs"), *constraints[:30]] if constraints else []),
        *_peak(side),
    ]


def _problems(bound: BoundShapes) -> list[Block]:
    def line(problem: Problem, tone: panel.Tone) -> Block:
        where: list[str | panel.Link] = [node_link(problem.node), ": "] if problem.node else []
        return panel.text(where, problem.message, tone=tone)

    stale = [line(problem, "") for problem in bound.problems if problem.kind == "stale"]
    blocks = [line(problem, "bad") for problem in bound.problems if problem.kind != "stale"][:30]
    title = f"Stale shapes in the file ({len(stale)})"
    return [*blocks, panel.section(title, stale[:200])] if stale else blocks


def _symbols(bound: BoundShapes, chosen: Bounds) -> list[Block]:
    inputs, open_ended = [], []
    for name, symbol in bound.shapes.symbols.items():
        limit = bound.symbols[name]
        if symbol.is_input:
            most = "unbounded" if limit.max is None else f"≤ {limit.max}"
            inputs.append((name, f"{most}, {describe_bound(name, bound, chosen)}"))
        elif symbol.is_data_dependent and limit.max is None and limit.lost_at == symbol.node:
            open_ended.append(panel.text(node_link(str(symbol.node))))
    blocks = panel.facts(inputs, "Sizes that vary")
    if open_ended:
        advice = (
            "The size of these nodes' results depends on the data. Give each a limit under Bounds."
        )
        blocks += [panel.heading("Unbounded"), panel.text(advice, tone="warn"), *open_ended[:30]]
    return blocks


def _peak(side: Side) -> list[Block]:
    bound = side.bound
    if bound.peak_node is None:
        return []
    live = [
        (or_unbounded(bound[value].bytes, format_bytes), tensor_link(side.index.key_of[value]))
        for value in bound.peak_tensors[:12]
    ]
    return [
        panel.heading("Live at the peak"),
        panel.text("At ", node_link(bound.peak_node)),
        *panel.facts(live),
    ]
