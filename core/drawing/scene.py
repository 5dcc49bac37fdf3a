"""The visible graph of one scope: a card for each operator, with constants as rows inside it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple

from ..support.text import plural

Kind = Literal["node", "input", "output", "capture", "block", "gap", "port"]
Row = tuple[str, str]


class Card(NamedTuple):
    kind: Kind
    name: str  # what a click selects: a node's id, a tensor's key or a block's path
    title: str
    family: str = ""
    rows: tuple[Row, ...] = ()
    label: str = ""  # the shape of what leaves it
    tensor: str = ""  # and its key, if that is one tensor
    change: str = ""  # removed, added or altered
    nodes: tuple[str, ...] = ()  # the nodes that it stands for
    parameters: int = 0
    enters: str = ""  # the scope that a double click opens
    doors: Mapping[str, str] = MappingProxyType({})  # or, on one of these rows, this scope
    colour: str = ""  # in place of the family's
    tally: Mapping[str, int] = MappingProxyType({})  # a block's nodes, by their change
    sides: tuple[int, ...] = ()  # in a merged diff, those that have it


class Link(NamedTuple):
    source: str
    target: str
    tensor: str
    label: str = ""
    aside: str = ""  # the shape written the other way
    origin: str = ""  # of several inputs, the only one whose values reach the tensor
    captured: bool = False  # crosses the border of a subgraph
    badge: str = ""  # stands for a Quantize/Dequantize pair on the way
    change: str = ""  # in a merged diff: removed or added

    @property
    def edge(self) -> tuple[str, str]:
        return self.source, self.target


@dataclass
class Scene:
    """Cards by spot, the key of a place in the layout. Both sides of a diff share the spots."""

    cards: dict[str, Card] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)


def spot_of(kind: Kind, name: str | None) -> str:
    return f"{kind}:{name}"


def with_labels(scene: Scene) -> Scene:
    """Under each card, the shape of what its links carry. A block or a Split can give several."""
    leaving: dict[str, dict[str, str]] = defaultdict(dict)
    for link in scene.links:
        leaving[link.source][link.tensor] = link.label
    cards = dict(scene.cards)
    for spot, labels in leaving.items():
        if labels == {cards[spot].tensor: cards[spot].label}:
            continue
        (first, label), *others = labels.items()
        if any(other != label for _, other in others):
            label = plural(len(labels), "tensor")
        cards[spot] = cards[spot]._replace(label=label, tensor="" if others else first)
    return Scene(cards, scene.links)
