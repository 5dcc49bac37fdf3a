"""Pairing and comparing what two models show from outside: inputs, outputs, functions, opsets."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

import onnx_ir as ir

from ..model import all_nodes, dtype_name
from ..model.axes import is_placeholder
from ..model.graphs import function_key, nested_nodes
from ..ops.attributes import function_defaults
from .outline import Item, Outline, fingerprint

T = TypeVar("T")


def function_aliases(a: ir.Model, b: ir.Model) -> dict[str, str]:
    """For each function of b, the key of the one in a that has its name, or else its operators."""

    def operators(function: ir.Function) -> Hashable:
        nodes = (node for node in nested_nodes(function.graph) if node.op_type != "Constant")
        return tuple(sorted("" if node.domain else node.op_type for node in nodes))

    keys = (function_key, operators)
    pairs = _pair_by(list(a.functions.values()), list(b.functions.values()), keys)
    return {function_key(new): function_key(old) for old, new in pairs}


def pair_borders(a: Outline, b: Outline) -> list[tuple[Item, Item]]:
    """The main graphs' inputs and outputs go by name where they can, and a function's by place."""
    pairs: list[tuple[Item, Item]] = []
    for key in (key for key in a.borders if key in b.borders):
        for olds, news in zip(a.borders[key], b.borders[key], strict=True):
            if key:
                pairs += zip(olds, news, strict=False)
            elif len(olds) == len(news):
                pairs += _pair_by(olds, news, (_name, lambda _: None))
            else:
                pairs += _pair_by(olds, news, (_name, lambda item: _form(item.values[0], {})))
    return pairs


def _name(item: Item) -> str:
    return item.name


def _pair_by(
    olds: list[T], news: list[T], keys: Sequence[Callable[[T], Hashable]]
) -> Iterator[tuple[T, T]]:
    """Pair those with the same first key in order, then the rest by the next key."""
    for key in keys:
        groups = defaultdict(list)
        for new in reversed(news):
            groups[key(new)].append(new)
        left = []
        for old in olds:
            if group := groups.get(key(old)):
                yield old, group.pop()
            else:
                left.append(old)
        free = {id(new) for group in groups.values() for new in group}
        olds, news = left, [new for new in news if id(new) in free]


def interface_changes(a: Outline, b: Outline, twin: dict[Item, Item]) -> Iterator[str]:
    """A new name for a tensor or a dimension is no change."""
    symbols: tuple[dict[str, int], dict[str, int]] = ({}, {})
    for key in (key for key in a.borders if key in b.borders):
        where = f" of {key}" if key else ""
        sides = zip(("Input", "Output"), a.borders[key], b.borders[key], strict=True)
        for role, olds, news in sides:
            yield from (f"{role} {i.name}{where} was removed" for i in olds if i not in twin)
            yield from (f"{role} {i.name}{where} was added" for i in news if i not in twin)
            kept = [old for old in olds if old in twin]
            if [twin[old] for old in kept] != [new for new in news if new in twin]:
                yield f"The {role.lower()}s{where} are in another order"
            for old in kept:
                before, after = old.values[0], twin[old].values[0]
                if not key and _form(before, symbols[0]) != _form(after, symbols[1]):
                    yield f"{role} {old.name}: {declaration(before)} → {declaration(after)}"
    counts = [sum(v.is_initializer() for v in side.model.graph.inputs) for side in (a, b)]
    if counts[0] != counts[1]:
        yield f"Weights that a caller can override: {counts[0]} → {counts[1]}"


def function_changes(a: ir.Model, b: ir.Model, aliases: dict[str, str]) -> Iterator[str]:
    olds = {function_key(function): function for function in a.functions.values()}
    for new in b.functions.values():
        if (old := olds.pop(aliases.get(function_key(new), ""), None)) is None:
            yield f"The function {function_key(new)} was added"
            continue
        before, after = (tuple(sorted(function_defaults(f).items())) for f in (old, new))
        if fingerprint(before) != fingerprint(after):
            yield f"The function {function_key(new)} has other default attributes"
        for change in _version_changes(old.opset_imports, new.opset_imports):
            yield f"In the function {function_key(new)}: {change}"
    yield from (f"The function {key} was removed" for key in olds)


def opset_changes(a: ir.Model, b: ir.Model) -> list[str]:
    """Only for domains that both models use: for any other, the nodes already tell."""
    used = {node.domain for node in all_nodes(a)} & {node.domain for node in all_nodes(b)}
    before = {domain: version for domain, version in a.opset_imports.items() if domain in used}
    return list(_version_changes(before, b.opset_imports))


def _version_changes(before: dict[str, int], after: dict[str, int]) -> Iterator[str]:
    for domain, version in before.items():
        if after.get(domain, version) != version:
            yield f"Opset of {domain or 'ai.onnx'}: {version} → {after[domain]}"


def declaration(value: ir.Value) -> str:
    is_tensor = isinstance(value.type, ir.TensorType)
    kind = dtype_name(value.dtype) if is_tensor and value.dtype else str(value.type or "?")
    if not is_tensor and value.type is not None and value.dtype is None:
        return kind  # a map or an opaque type, which has no shape
    dims = ["..."] if value.shape is None else [getattr(dim, "value", dim) for dim in value.shape]
    return f"{kind}[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"


def _form(value: ir.Value, symbols: dict[str, int]) -> Hashable:
    """The type and shape, with each symbol as the order in which it first appeared."""

    def size(dim: int | ir.SymbolicDim) -> Hashable:
        if isinstance(dim, int):
            return dim if dim >= 0 else None
        if is_placeholder(dim.value):
            return None
        return "symbol", symbols.setdefault(str(dim.value), len(symbols))

    return str(value.type), None if value.shape is None else tuple(map(size, value.shape))
