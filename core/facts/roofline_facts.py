"""What the inspector says of a roofline, and of a node on it."""

from ..shapes import BoundShapes
from ..shapes.bounds.labels import intensity_label, roofline_facts, step_label, why_unbounded
from ..shapes.bounds.roofline import CAVEAT, Roofline
from ..support.text import format_bytes, format_count, format_seconds, plural
from . import panel
from .panel import Block, node_link


def roofline_summary(
    bound: BoundShapes, reading: str, before: Roofline, after: Roofline, shown: Roofline
) -> list[Block]:
    """`bound` is of the model that is `shown`, which is one of the two."""
    machine = after.machine
    summary = [
        panel.title("Roofline", step_label(bound, reading)),
        *panel.facts(roofline_facts(before, after)),
        panel.text(
            f"At {machine}, a node is bound by memory below {machine.ridge:,.4g} FLOPs per byte."
        ),
        panel.text(CAVEAT, tone="muted"),
    ]
    if unknown := list(dict.fromkeys([*before.left_out, *after.left_out])):
        cause = (
            "their costs are not known" if bound.peak_bytes is not None else why_unbounded(bound)
        )
        warning = f"The figures leave out {plural(len(unknown), 'node')}: {cause}. "
        links = panel.joined([node_link(node) for node in shown.left_out], most=3)
        summary.insert(1, panel.text(warning, links, tone="warn"))
    return summary


def roofline_blocks(roofline: Roofline, kind: str, name: str) -> list[Block]:
    own = roofline.of(work for work in roofline.nodes if kind == "node" and work.node == name)
    if not own.bytes:
        return []
    rows = [
        ("FLOPs per byte", intensity_label(own)),
        ("Bound by", roofline.machine.limit(own.nodes[0])),
        ("Bytes moved", format_bytes(own.bytes)),
        ("FLOPs", format_count(own.flops)),
        ("Modelled time", f"{format_seconds(own.seconds)}, {own.seconds / roofline.seconds:.1%}"),
    ]
    return panel.facts(rows, "On the roofline")
