"""What `shapes --roofline` prints."""

from typing import Any

from passlens.core.shapes import BoundShapes
from passlens.core.shapes.bounds.labels import intensity_label, roofline_facts, step_label
from passlens.core.shapes.bounds.roofline import CAVEAT, Machine
from passlens.core.support.text import format_bytes, format_count, format_seconds, listing

from .printing import print_table, say


def roofline_json(
    before: BoundShapes | None, after: BoundShapes, machine: Machine
) -> dict[str, Any]:
    def figures(bound: BoundShapes) -> dict[str, Any]:
        steps = bound.decoding.steps() if bound.decoding else {}
        return bound.roofline(**vars(machine)).to_json() | {
            name: step.roofline(**vars(machine)).to_json() for name, step in steps.items()
        }

    return vars(machine) | figures(after) | ({"before": figures(before)} if before else {})


def print_roofline(before: BoundShapes | None, after: BoundShapes, machine: Machine) -> None:
    """A decoder gets one for its prompt and one for a token."""
    for name in (after.decoding and after.decoding.steps()) or [""]:
        old, new = (
            bound.at_step(name).roofline(**vars(machine)) for bound in (before or after, after)
        )
        say(f"\nRoofline at {machine}, {step_label(after, name)}:")
        rows = [
            (
                operator,
                f"{len(part.nodes):,}",
                format_count(part.flops),
                format_bytes(part.bytes),
                intensity_label(part),
                format_seconds(part.seconds),
                f"{part.memory_share:.0%}",
            )
            for operator, part in new.by_operator().items()
        ]
        head = ("OPERATOR", "NODES", "FLOPS", "MOVED", "FLOPS/BYTE", "TIME", "BOUND BY MEMORY")
        print_table([head, *rows])
        for title, text in roofline_facts(old, new):
            say(f"{title}: {text}")
        if unknown := list(dict.fromkeys([*old.left_out, *new.left_out])):
            say(f"Left out, since their costs are not known: {listing(unknown)}.")
    say(CAVEAT)
