"""Hashes that recognise a node in another model: by itself, and by all that is around it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from .outline import Item, Outline, fingerprint

# A smaller constant, such as an axis or a factor of 2, turns up anywhere.
_TELLING_SIZE = 8


@dataclass(slots=True)
class Signature:
    operator: int  # and the scope: a node never matches one in another kind of place
    settings: int  # and its attributes
    weight_shape: int  # and the shape of its first constant, which a new bias leaves alone
    exact: int  # and all its constants
    has_weights: bool
    # Of everything that it depends on, and of everything that depends on it.
    upstream: int = 0
    downstream: int = 0
    # The same from the operators alone, for models whose weights all differ.
    rough_upstream: int = 0
    rough_downstream: int = 0


def sign(
    outline: Outline, marks: Mapping[Item, int], prints: dict[int, Hashable]
) -> dict[Item, Signature]:
    """`marks` numbers the inputs and outputs, alike in both models. `prints` caches tensors'."""
    signatures = {item: _own_signature(item, marks.get(item), prints) for item in outline.items}
    for item in outline.items:
        own = signatures[item]
        sources = [(port, edge.output, signatures[edge.item]) for port, edge in item.edges]
        own.upstream = hash((own.exact, *((p, i, s.upstream) for p, i, s in sources)))
        own.rough_upstream = hash(
            (own.operator, *((p, i, s.rough_upstream) for p, i, s in sources))
        )
    for item in reversed(outline.items):
        own = signatures[item]
        readers = [(port, output, signatures[reader]) for output, port, reader in item.readers]
        if item.parent is not None:
            readers.append((("within", 0), 0, signatures[item.parent]))
        # Sorted, because the order of readers is only the order of the nodes in the file.
        own.downstream = hash((own.exact, *sorted((p, i, s.downstream) for p, i, s in readers)))
        rough = sorted((p, i, s.rough_downstream) for p, i, s in readers)
        own.rough_downstream = hash((own.operator, *rough))
    return signatures


def _own_signature(item: Item, mark: int | None, prints: dict[int, Hashable]) -> Signature:
    constants = item.constants
    for _, tensor in constants:
        if id(tensor) not in prints:
            prints[id(tensor)] = fingerprint(tensor)
    operator = hash((item.operator, item.scope, mark))
    settings = hash((operator, fingerprint(tuple(item.settings.items()))))
    weight_shape = hash((settings, constants[0][1].shape.numpy() if constants else None))
    outputs = tuple(bool(value.name) for value in item.values)
    operands = tuple((port, prints[id(tensor)]) for port, tensor in constants)
    exact = hash((settings, outputs, tuple(item.operands), operands))
    has_weights = any(tensor.size >= _TELLING_SIZE for _, tensor in constants)
    return Signature(operator, settings, weight_shape, exact, has_weights)
