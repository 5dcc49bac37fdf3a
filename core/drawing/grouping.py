"""Folding many cards into one: a collapsed block, or a stretch far from what matters."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from ..support.text import format_count, plural
from .ranking import stretches
from .scene import Card, Link, Row, Scene, spot_of
from .style import CHANGE_SIGNS, elide


def fold(scene: Scene, groups: Mapping[str, str]) -> Scene:
    """Replace the cards in `groups` by one card for each group's spot."""
    if not groups:
        return scene
    links: dict[tuple[str, str, str], Link] = {}
    for link in scene.links:
        source, target = groups.get(link.source, link.source), groups.get(link.target, link.target)
        if source != target:
            links[source, target, link.tensor] = link._replace(source=source, target=target)
    members = defaultdict(list)
    for position, (spot, card) in enumerate(scene.cards.items()):
        members[groups.get(spot, spot)].append((position, card))
    cards = {}
    # The median keeps a block in its place when an exporter has put one of its nodes far ahead.
    for spot, found in sorted(members.items(), key=lambda item: item[1][len(item[1]) // 2][0]):
        inside = [card for _, card in found]
        cards[spot] = inside[0] if spot in scene.cards else group_card(spot, inside)
    return Scene(cards, list(links.values()))


def group_card(spot: str, members: Sequence[Card]) -> Card:
    kind, _, name = spot.partition(":")
    nodes = tuple(node for card in members for node in card.nodes)
    if kind == "gap":
        return Card("gap", name, f"{len(nodes):,} hidden", nodes=nodes)
    if kind in ("inputs", "outputs"):  # it opens with the block that it is named after
        ends = ((members[0].title, ""), (f"to {members[-1].title}", ""))
        return Card("block", name, f"{len(members)} {kind}", "block", ends)
    parameters = sum(card.parameters for card in members)
    tally = Counter(card.change for card in members if card.change)
    whole = next((change for change, count in tally.items() if count == len(members)), "")
    return Card(
        "block",
        name,
        block_title(name),
        "block",
        block_rows(len(nodes), len(nodes), parameters, tally),
        change=whole or ("altered" if tally else ""),
        nodes=nodes,
        parameters=parameters,
        tally=tally,
    )


def block_rows(before: int, after: int, parameters: int, tally: Counter[str]) -> tuple[Row, ...]:
    """`before` and `after` count its operators."""
    rows = [(f"{before:,} → " * (before != after) + plural(after, "operator"), "")]
    if parameters:
        rows.append((f"{format_count(parameters)} parameters", ""))
    if counts := [f"{sign}{tally[kind]}" for kind, sign in CHANGE_SIGNS.items() if tally[kind]]:
        rows.append(("changes", "  ".join(counts)))
    return tuple(rows)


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
