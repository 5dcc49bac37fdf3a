"""Folding many cards into one: a collapsed block, or a stretch far from what matters."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..support.text import format_count, plural
from .ranking import stretches
from .scene import Card, Link, Scene, spot_of
from .style import CHANGE_SIGNS, elide


def fold(scene: Scene, groups: Mapping[str, str]) -> Scene:
    """Replace the cards in `groups` by one card for each group's spot."""
    if not groups:
        return scene
    links: dict[tuple[str, str], Link] = {}
    for link in scene.links:
        ends = groups.get(link.source, link.source), groups.get(link.target, link.target)
        if ends[0] != ends[1]:
            links[ends] = replace(link, source=ends[0], target=ends[1])
    leaving = {link.source: link for link in links.values()}
    members = defaultdict(list)
    for position, (spot, card) in enumerate(scene.cards.items()):
        members[groups.get(spot, spot)].append((position, card))
    cards = {}
    # The median keeps a block in its place when an exporter has put one of its nodes far ahead.
    for spot, found in sorted(members.items(), key=lambda item: item[1][len(item[1]) // 2][0]):
        inside = [card for _, card in found]
        is_group = spot not in scene.cards
        cards[spot] = _group_card(spot, inside, leaving.get(spot)) if is_group else inside[0]
    return Scene(cards, list(links.values()))


def _group_card(spot: str, members: Sequence[Card], leaving: Link | None) -> Card:
    kind, _, name = spot.partition(":")
    nodes = tuple(node for card in members for node in card.nodes)
    label, tensor = (leaving.label, leaving.tensor) if leaving else ("", "")
    if kind == "gap":
        return Card("gap", name, f"{len(nodes):,} hidden", label=label, tensor=tensor, nodes=nodes)
    parameters = sum(card.parameters for card in members)
    rows = [(plural(len(nodes), "operator"), "")]
    if parameters:
        rows.append((f"{format_count(parameters)} parameters", ""))
    changes = Counter(card.change for card in members)
    counts = [f"{sign}{changes[kind]}" for kind, sign in CHANGE_SIGNS.items() if changes[kind]]
    if counts:
        rows.append(("changes", "  ".join(counts)))
    whole = len(changes) == 1 and members[0].change
    return Card(
        "block",
        name,
        block_title(name),
        "block",
        tuple(rows),
        label,
        tensor,
        change=whole or ("altered" if counts else ""),
        nodes=nodes,
        parameters=parameters,
    )


def block_title(path: str) -> str:
    *outer, last = path.split("/")
    return elide(f"{outer[-1]}/{last}" if outer and len(last) < 4 else last, 28)


def far_from(
    seeds: Collection[str], spots: Sequence[str], edges: Sequence[tuple[str, str]], hops: int
) -> dict[str, str]:
    """Groups for the node cards that lie more than `hops` edges from every seed."""
    near = set(seeds)
    for _ in range(hops):
        near |= {end for edge in edges if not near.isdisjoint(edge) for end in edge}
    hidden = {spot for spot in spots if spot not in near and spot.startswith("node:")}
    return {spot: spot_of("gap", str(n)) for spot, n in stretches(hidden, spots, edges).items()}
