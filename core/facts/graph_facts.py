"""The inspector's account of a node, a block and a whole model."""

import inspect
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import onnx_ir as ir

from ..drawing.view import Side
from ..model import (
    captured_values,
    dtype_name,
    operator_name,
    required_inputs,
)
from ..model.tensors import describe_tensor
from ..ops.attributes import LONG_LIST, summary_of
from ..ops.schemas import documentation_of, input_name
from ..ops.settable import TYPE_ATTRIBUTES
from ..rewrite.counting import count_shown_operators
from ..runtime import how_it_runs
from ..support.text import (
    format_bytes,
    format_count,
    format_number,
    or_unbounded,
    paragraphs,
    plural,
)
from . import panel
from .panel import Block, Inline, Link, link, node_link
from .tensor_facts import tensor_line

_RUNS = {
    "kernel": "on our own kernel",
    "function": "through its function's body",
    "reference": "on onnx.reference",
    "onnxruntime": "on onnxruntime: Passlens has no kernel for it",
    "unsupported": "nowhere: it has no implementation",
}
_MOST_ROWS = 40
_MOST_CAPTURES = 6
_LIST_START = 8


def node_blocks(
    side: Side, name: str, actions: Sequence[Link], history: Sequence[Block]
) -> list[Block]:
    index, bound = side.index, side.bound
    node = index.nodes[name]
    opset = index.opset_of(node)
    change = side.changes.get(name)
    enter = [
        link(f"Enter {scope.title}", "enter", scope=scope.key) for scope in index.entered_by(node)
    ]
    inputs = [
        (input_name(node.domain, node.op_type, opset, position), tensor_line(side, value))
        for position, value in enumerate(node.inputs[:_MOST_ROWS])
        if value is not None
    ]
    outputs = [(str(i), tensor_line(side, v)) for i, v in enumerate(node.outputs) if v.name]
    costs = [
        *_costs(side, [name]),
        ("Runs", _RUNS[how_it_runs(node, index.model)]),
        ("Opset", f"{node.domain or 'ai.onnx'} {opset}"),
    ]
    return [
        panel.title(node.op_type, f"{name} ({change})" if change else name),
        *(panel.text(p.message, tone="bad") for p in bound.problems_at(name)),
        *([panel.buttons(*enter)] if enter else []),
        *panel.facts((key.capitalize(), f"{n:,}") for key, n in summary_of(node).items()),
        *panel.facts(inputs, "Inputs"),
        *_captures(side, node),
        *panel.facts(outputs[:_MOST_ROWS], "Outputs"),
        *_attributes(node),
        *history,
        *panel.facts(costs, "Cost"),
        panel.buttons(*actions),
        *_notes(node.doc_string, node.metadata_props),
        *_documentation(side, node, opset),
    ]


def _captures(side: Side, node: ir.Node) -> list[Block]:
    """What an If, Loop or Scan reads through its bodies. The weights, often dozens, come last."""
    values = sorted(captured_values(node), key=lambda value: side.bound[value].is_weight)
    lines = [panel.text(tensor_line(side, value)) for value in values]
    if rest := lines[_MOST_CAPTURES:]:
        lines[_MOST_CAPTURES:] = [panel.section(f"{len(rest):,} more", rest)]
    return [panel.heading("Read from outside by its subgraphs"), *lines] if lines else []


def _attributes(node: ir.Node) -> list[Block]:
    """Long lists are folded away, and give only their length and their start."""
    short, long = [], []
    for name, attribute in node.attributes.items():
        if isinstance(items := attribute.value, tuple) and len(items) > LONG_LIST:
            start = _items_text(items[:_LIST_START], 40)
            long += [panel.heading(name), panel.text(f"{len(items):,} values: {start}, …")]
        else:
            short.append((name, _attribute_text(attribute)))
    folded = [panel.section(plural(len(long) // 2, "long attribute"), long)] if long else []
    return [*panel.facts(short, "Attributes"), *folded]


def _attribute_text(attribute: ir.Attr) -> str:
    value, kind = attribute.value, attribute.type
    if attribute.is_ref():
        return f"the caller's {attribute.ref_attr_name}"
    if kind is ir.AttributeType.GRAPH:
        return f"a graph of {plural(len(value), 'node')}"
    if kind is ir.AttributeType.TENSOR:
        return describe_tensor(value, most_characters=120)
    if attribute.name in TYPE_ATTRIBUTES and value in list(ir.DataType):
        return dtype_name(ir.DataType(value))
    return _items_text(value if isinstance(value, tuple) else (value,), 400) or "empty"


def _items_text(items: Sequence[object], most_characters: int) -> str:
    return ", ".join(
        format_number(item) if isinstance(item, int | float) else str(item)[:most_characters]
        for item in items
    )


def _costs(side: Side, nodes: Sequence[str]) -> list[tuple[Inline, Inline]]:
    flops = [side.bound.node_flops.get(node, 0) for node in nodes]
    total = None if None in flops else sum(filter(None, flops))
    parameters = sum(side.bound.node_parameters.get(node, 0) for node in nodes)
    return [
        ("FLOPs", or_unbounded(total, format_count)),
        ("Parameters", f"{parameters:,}" if parameters else ""),
    ]


def _notes(doc_string: str | None, metadata: dict[str, str]) -> list[Block]:
    blocks = [panel.text(doc_string)] if doc_string else []
    blocks += panel.facts((key, text[:2000]) for key, text in metadata.items())
    return [panel.section("Notes in the file", blocks)] if blocks else []


def _documentation(side: Side, node: ir.Node, opset: int | None) -> list[Block]:
    if (function := side.index.model.functions.get(node.op_identifier())) is not None:
        text = function.doc_string
        return [panel.section("Documentation", [panel.text(text)])] if text else []
    return _schema_blocks(node.domain, node.op_type, opset)


@lru_cache(maxsize=256)
def _schema_blocks(domain: str, op_type: str, opset: int | None) -> list[Block]:
    if (schema := documentation_of(domain, op_type, opset)) is None:
        return []
    parts = [(p.name, p.description) for p in (*schema.inputs, *schema.outputs)]
    parts += [(name, attribute.description) for name, attribute in schema.attributes.items()]
    blocks = [
        panel.text(f"{op_type} as defined in opset {schema.since_version}.", tone="muted"),
        panel.text(paragraphs(inspect.cleandoc(schema.doc or ""))),
        *(block for name, text in parts for block in (panel.heading(name), panel.text(text))),
    ]
    return [panel.section("Documentation", blocks)]


def block_blocks(side: Side, path: str, nodes: Sequence[str]) -> list[Block]:
    changes = Counter(side.changes[node] for node in nodes if node in side.changes)
    rows = [(change.capitalize(), plural(count, "operator")) for change, count in changes.items()]
    return [
        panel.title(path, f"a block of {plural(len(nodes), 'operator')}"),
        panel.buttons(link("Open", "open", block=path), link("Make a query", "query", nodes=nodes)),
        *panel.facts([*rows, *_costs(side, nodes)]),
        *_operator_table(Counter(operator_name(side.index.nodes[node]) for node in nodes)),
    ]


def selection_blocks(nodes: Sequence[str]) -> list[Block]:
    return [
        panel.title(plural(len(nodes), "node"), "Shift-click adds or drops one"),
        panel.text(panel.joined([node_link(node) for node in nodes], "\n", most=_MOST_ROWS)),
        panel.buttons(link("Make a query from this selection", "query", nodes=nodes)),
    ]


def model_blocks(side: Side, name: str) -> list[Block]:
    model, bound = side.index.model, side.bound
    producer = f"{model.producer_name or ''} {model.producer_version or ''}".strip()
    opsets = ", ".join(f"{domain or 'ai.onnx'} {n}" for domain, n in model.opset_imports.items())
    about = [
        ("Made by", producer),
        ("Opsets", opsets),
        ("Parameters", f"{bound.parameters:,}"),
        ("FLOPs", or_unbounded(bound.flops, format_count)),
        ("Peak memory", or_unbounded(bound.peak_bytes, format_bytes)),
    ]

    def interface(values: Iterable[ir.Value], title: str) -> list[Block]:
        lines = [panel.text(tensor_line(side, value)) for value in list(values)[:_MOST_ROWS]]
        return [panel.heading(title), *lines]

    return [
        panel.title(name, "Click a node or an edge to inspect it"),
        *([panel.text(paragraphs(model.doc_string[:2000]))] if model.doc_string else []),
        *panel.facts(about),
        *interface(required_inputs(model), "Inputs"),
        *interface(model.graph.outputs, "Outputs"),
        *_operator_table(count_shown_operators(model)),
        *_notes(None, model.metadata_props),
    ]


def _operator_table(counts: Counter[str]) -> list[Block]:
    return panel.facts(((f"{count:,} ×", op) for op, count in counts.most_common()), "Operators")
