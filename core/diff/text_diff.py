"""A diff as text, one line a node. Matched nodes of both models use the first model's names."""

from collections.abc import Iterator

import onnx_ir as ir

from ..query.printing import VariableNames, call_text, word
from .borders import declaration
from .differences import value_text
from .matching import Matching
from .model_diff import ModelDiff, diff_models
from .outline import INPUT, Edge, Item, Operand
from .regions import counterparts

CONTEXT_LINES = 3
# A line of a and the line of b that stands for it. One is None for a removed or an added node.
Row = tuple[str | None, str | None]


def text_diff(a: ir.Model, b: ir.Model, diff: ModelDiff | None = None) -> str:
    """In the unified format, and empty for equal models. The nodes come in a's order."""
    diff = diff or diff_models(a, b)
    if diff.is_empty:
        return ""
    notes: list[Row] = [(None, f"# {_one_line(s)}") for s in (*diff.opsets, *diff.interface)]
    return "\n".join(["--- a", "+++ b", *_hunks([*notes, *_rows(diff)]), ""])


def _rows(diff: ModelDiff) -> Iterator[Row]:
    matching, twin = diff.matching, diff.matching.twin
    changes = {change.after: change for change in diff.changed}
    names = _shared_names(diff)
    for old, new in _in_order(matching):
        before = _line(old, names, old) if old else None
        after = _line(new, names, twin.get(new, new)) if new else None
        if new and new.node is not None and (change := changes.get(new.name)):
            # Other weights of the same shape would not show in the line itself.
            after = f"{after}  # {_one_line('; '.join(map(str, change.details)))}"
        yield before, after


def _shared_names(diff: ModelDiff) -> dict[Edge, str]:
    """A name for every tensor of both models."""
    matching, twin = diff.matching, diff.matching.twin
    fresh = VariableNames()
    names = {edge: fresh[value] for edge, value in _tensors(matching.a.items)}
    changed = {change.after for change in diff.changed}
    unclaimed = {edge for edge in names if edge.item not in twin}
    # What replaces a tensor takes its name, so that the lines which read it stay as they are.
    for before, after in counterparts(matching):
        is_new = after.item not in twin or after.item.name in changed
        if is_new and before in unclaimed and after not in names:
            unclaimed.remove(before)
            names[after] = names[before]
    for edge, value in _tensors(matching.b.items):
        if edge not in names:
            shared = names.get(Edge(twin[edge.item], edge.output)) if edge.item in twin else None
            names[edge] = shared if shared and value.name and shared != "_" else fresh[value]
    return names


def _tensors(items: list[Item]) -> Iterator[tuple[Edge, ir.Value]]:
    return ((Edge(item, i), value) for item in items for i, value in enumerate(item.values))


def _in_order(matching: Matching) -> list[tuple[Item | None, Item | None]]:
    """An added node goes just before its first reader."""
    twin = matching.twin
    end = len(matching.a.items) + 1
    places: dict[Item, int] = {}
    for item in reversed(matching.b.items):
        if item in twin:
            places[item] = twin[item].position
        elif item.parent is not None and item.parent not in twin:
            places[item] = places[item.parent]
        else:
            # A subgraph's node comes after the node that holds it, although that reads it.
            readers = (places[r] + (r is item.parent) for _, _, r in item.readers)
            places[item] = min(readers, default=end)
    rows: list[tuple[tuple[int, int], Item | None, Item | None]] = []
    rows += [((old.position, end + len(places)), old, twin.get(old)) for old in matching.a.items]
    rows += [((places[new], new.position), None, new) for new in places if new not in twin]
    return [(old, new) for _, old, new in sorted(rows, key=lambda row: row[0])]


def _line(item: Item, names: dict[Edge, str], namesake: Item) -> str:
    """`namesake` is the item's twin in a, or else the item itself."""
    indent = "  " * (len(item.scope) - 1)
    scope = f"{_one_line(item.scope[-1])}: " if item.scope[-1] else ""
    operands = {port: _operand(operand, names) for port, operand in item.operands.items()}
    if item.node is None:
        # A new type or shape is told above the nodes, where a renamed dimension is none.
        kind = _one_line(declaration(namesake.values[0]))
        if item.operator == INPUT:
            return f"{indent}{scope}input {names[Edge(item, 0)]}: {kind}"
        return f"{indent}{scope}output {operands['', 0]}: {kind}"
    count = max((index + 1 for group, index in operands if not group), default=0)
    inputs = [operands.get(("", index), "_") for index in range(count)]
    inputs += [f"{p[0]}: {text}" for p, text in operands.items() if p[0].endswith(" output")]
    settings = [f"{word(name)}={value_text(value)}" for name, value in item.settings.items()]
    outputs = [names[edge] for edge, _ in _tensors([item])]
    node = namesake.node if namesake.node and namesake.operator == item.operator else item.node
    return _one_line(f"{indent}{scope}{call_text(outputs, node, settings, inputs)}")


def _operand(operand: Operand, names: dict[Edge, str]) -> str:
    return names[operand] if isinstance(operand, Edge) else value_text(operand)


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _hunks(rows: list[Row]) -> Iterator[str]:
    """The rows are paired already, so there is no need for difflib's quadratic search."""
    spans: list[list[int]] = []
    for index in (index for index, (before, after) in enumerate(rows) if before != after):
        start, stop = max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1
        if spans and start <= spans[-1][1]:
            spans[-1][1] = stop
        else:
            spans.append([start, stop])
    passed, done = [0, 0], 0  # the lines of each side, and the rows, before the next hunk
    for start, stop in spans:
        ranges = []
        for side in (0, 1):
            count = sum(row[side] is not None for row in rows[start:stop])
            passed[side] += start - done
            ranges.append(f"{passed[side] + bool(count)},{count}")
            passed[side] += count
        done = stop
        yield f"@@ -{ranges[0]} +{ranges[1]} @@"
        yield from _hunk_lines(rows[start:stop])


def _hunk_lines(rows: list[Row]) -> Iterator[str]:
    added: list[str] = []
    for before, after in rows:
        if before == after:
            yield from added
            yield f" {before}"
            added = []
            continue
        if before is not None:
            yield f"-{before}"
        if after is not None:
            added.append(f"+{after}")
    yield from added
