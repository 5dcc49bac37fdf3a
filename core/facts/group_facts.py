"""The inspector's account of a cut, and of one of its groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ..backends.base import is_predicted
from ..backends.execution import GroupRun
from ..backends.predictions import disclaimer
from ..backends.report import Group, Measurement
from ..support.text import (
    format_bytes,
    format_count,
    format_error,
    format_seconds,
    format_shape,
    listing,
    or_unbounded,
    plural,
)
from . import panel
from .panel import Block, Link, link, node_link, tensor_link

_MOST_ROWS = 40


def cut_blocks(
    groups: Sequence[Group],
    reasons: Mapping[str, str],
    flops: int | None,
    run: Measurement | None,
    predicted: Sequence[str],
) -> list[Block]:
    """`reasons` has one for each node that stays, and `flops` is the whole model's.

    `predicted` names those of the cut's backends that cannot run here.
    """
    offloaded = sum(group.operators.total() for group in groups)
    note = f"{offloaded:,} of {plural(offloaded + len(reasons), 'operator')}"
    if flops:
        # Rounded down, so that 100% means all.
        permille = 1000 * sum(group.flops or 0 for group in groups) // flops
        note += f", {permille / 10:g}% of the FLOPs"
    title = plural(len(groups), "group") if groups else "Nothing offloaded"
    blocks = [panel.title(f"{title} (predicted)" if predicted else title, note)]
    if predicted:
        blocks.append(panel.text(disclaimer(listing(predicted)), tone="muted"))
    if run is not None:
        blocks += _run_blocks(run)
    rows = [
        (_group_link(group), _headline(group, run.groups.get(group.name) if run else None))
        for group in groups
    ]
    blocks += panel.facts(rows[:_MOST_ROWS], "Groups")
    if rest := rows[_MOST_ROWS:]:
        blocks.append(panel.section(f"{len(rest):,} more", panel.facts(rest)))
    return blocks + _left_behind(reasons) + _assumed(groups)


def _assumed(groups: Sequence[Group]) -> list[Block]:
    assumptions = sorted({assumption for group in groups for assumption in group.assumptions})
    lines = [panel.text(f"{assumption}.") for assumption in assumptions[:_MOST_ROWS]]
    return [panel.heading("Assumed, and not checked"), *lines] if lines else []


def _group_link(group: Group) -> Link:
    return link(group.name, "find", kind="node", name=group.first_node)


def _headline(group: Group, run: GroupRun | None) -> str:
    text = (
        f"{plural(group.operators.total(), 'op')}, {or_unbounded(group.flops, format_count)} FLOPs"
    )
    if run is None:
        return text
    where = "after falling back" if run.fallback else f"on {run.ran_on}"
    return f"{text}\n{format_seconds(run.seconds)} {where}"


def _run_blocks(run: Measurement) -> list[Block]:
    wrong = [difference for difference in run.differences if not difference.matches]
    error = max((difference.absolute for difference in run.differences), default=0.0)
    verdict = panel.text(f"✓ The outputs match NumPy's ({format_error(error)}).", tone="good")
    if wrong:
        verdict = panel.text(f"✗ Against NumPy alone, {wrong[0]}.", tone="bad")
    compiling = sum(group.compile_seconds for group in run.groups.values())
    rows = [
        ("Inputs", run.inputs),
        ("Split", format_seconds(run.split_seconds)),
        ("NumPy alone", format_seconds(run.numpy_seconds)),
        ("Compiling", format_seconds(compiling) if compiling else ""),
    ]
    fallbacks = [panel.text(str(g), tone="warn") for g in run.groups.values() if g.fallback]
    return [panel.heading("Run"), verdict, *fallbacks[:5], *panel.facts(rows)]


def _left_behind(reasons: Mapping[str, str]) -> list[Block]:
    alike = defaultdict(list)
    for node, reason in reasons.items():
        alike[reason].append(node_link(node))
    commonest = sorted(alike.items(), key=lambda entry: -len(entry[1]))
    lines = [
        panel.text(panel.joined(nodes, most=3), f": {reason}.")
        for reason, nodes in commonest[:_MOST_ROWS]
    ]
    if len(alike) > _MOST_ROWS:
        lines.append(panel.text("Click any other grey node for its reason.", tone="muted"))
    return [panel.heading("Left on NumPy"), *lines] if lines else []


def group_blocks(group: Group, run: GroupRun | None) -> list[Block]:
    operators = ", ".join(
        f"{count}\N{NO-BREAK SPACE}{name}" for name, count in group.operators.most_common()
    )
    rows = [
        ("Operators", operators),
        ("FLOPs", or_unbounded(group.flops, format_count)),
        ("Weights", _amount(group, group.weights)),
        ("Bytes in", _amount(group, group.inputs)),
        ("Bytes out", _amount(group, group.outputs)),
        ("Time", _time(run)),
    ]
    border = [
        *_tensor_rows(group, group.inputs, "Inputs"),
        *_tensor_rows(group, group.outputs, "Outputs"),
        *_tensor_rows(group, group.weights, "Weights"),
    ]
    return [
        *panel.facts(rows, f"{group.name}, at the bounds"),
        *([panel.text(str(run), tone="warn")] if run and run.fallback else []),
        *_assumed([group]),
        *([] if is_predicted(group.backend) else _slicing(group)),
        panel.section("What crosses its border", border),
    ]


def _amount(group: Group, values: Sequence[ir.Value]) -> str:
    size = or_unbounded(group.bytes_of(values), format_bytes)
    return f"{size} in {plural(len(values), 'tensor')}" if values else "none"


def _time(run: GroupRun | None) -> str:
    if run is None:
        return "not run yet"
    lines = [
        f"{format_seconds(run.seconds)} on {run.ran_on}",
        f"{format_seconds(run.compile_seconds)} to compile" if run.compile_seconds else "",
        f"padded {run.padding}" if run.padded else "",
    ]
    return "\n".join(filter(None, lines))


def _tensor_rows(group: Group, values: Sequence[ir.Value], title: str) -> list[Block]:
    def line(value: ir.Value) -> Block:
        tensor = group.bound[value]
        shape = format_shape(or_unbounded(dim.max, str) for dim in tensor.dims or ())
        size = or_unbounded(tensor.bytes, format_bytes)
        facts = size if tensor.dims is None else f"{shape}, {size}"
        return panel.text(tensor_link(str(value.name)), f"\n{facts}")

    lines = list(map(line, values[:_MOST_ROWS]))
    if len(values) > _MOST_ROWS:
        lines.append(panel.text(f"and {len(values) - _MOST_ROWS:,} more", tone="muted"))
    return [panel.heading(title), *lines] if lines else []


def _slicing(group: Group) -> list[Block]:
    layout = group.layout
    blocks = [panel.heading("Padding and slicing")]
    if not layout.limits:
        blocks.append(panel.text("Its sizes are fixed, so nothing is padded."))
    for name, obstacle in layout.obstacles.items():
        if obstacle is None:
            sentence = f"{name} is padded to {layout.padded[name]}: its rows are independent."
            blocks.append(panel.text(sentence, tone="good"))
        else:
            blocks.append(panel.text(f"Compiled for each real {name}: {obstacle}.", tone="warn"))
    sliced = zip(layout.outputs, layout.slicing_info(), strict=True)
    lines = [
        panel.text(
            tensor_link(str(value.name)),
            f"\nbegins {list(info.begins)}\nends {list(info.ends)}\n",
            "only the first axis shrinks" if info.only_first_axis else "a later axis shrinks",
        )
        for value, info in sliced
        if info is not None
    ]
    return blocks + lines[:_MOST_ROWS]
