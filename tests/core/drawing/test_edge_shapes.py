"""Every shape that is drawn on an edge is the one in that tensor's row of the Shapes table."""

import re
from collections import defaultdict
from itertools import product

import pytest

from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.model import from_proto
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.shapes import Bounds
from passlens.core.shapes.bounds.table import shape_rows
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace
from support import parse_proto

# The block and the Split each give two tensors of different shapes.
TWO_RESULTS = """g (float[n, 6] x) => (float[n, 2] y, float[4, n] z, float[n, 6] w) {
    ["/block/a"] a = Relu(x)
    ["/block/b"] b = Neg(a)
    ["/block/c"] c = Transpose(b)
    sizes = Constant<value_ints = [2, 4]>()
    ["/split"] left, right = Split<axis = 1>(b, sizes)
    ["/y"] y = Relu(left)
    ["/z"] z = Transpose(right)
    ["/w"] w = Transpose(c)
}"""


def agrees(label, row, sizes):
    if label == row["Bound"] and (sizes == "bounds" or row["Formula"] in ("unknown", "[]")):
        return True
    drawn = label.split("×")
    dims = zip(row["Formula"][1:-1].split(", "), row["Bound"].split("×"), strict=True)
    # A formula that is long, or not exact, gives way to the bound.
    allowed = [(f, f"({f})", b if len(f) > 20 or f[0] == "≤" else f) for f, b in dims]
    return len(drawn) == len(allowed) and all(map(tuple.__contains__, allowed, drawn))


def check_edges(stage):
    workspace = Workspace(stage, Cache())
    run = workspace.run(Pipeline.parse("default"))
    sides = workspace.diff_sides(run.original, run.final, run.log, Bounds(8, 128))
    tables = [{row["Tensor"]: row for row in shape_rows(side.bound, True)} for side in sides]
    nodes = list(sides[0].index.nodes)
    settings = [{}, {"blocks": "closed"}, {"changes_only": True}]
    settings += [{"around": node} for node in nodes[:: len(nodes) // 3 + 1]]
    for scope, sizes, tidy, more in product(
        sides[0].index.scopes, ("formulas", "bounds"), (False, True), settings
    ):
        options = {"sizes": sizes, "hide_shape_arithmetic": tidy, "quant_badges": tidy, **more}
        scenes = build_view(sides, ViewOptions(scope, **options)).scenes
        for scene, table in zip(scenes, tables, strict=True):
            leaving = defaultdict(set)
            for link in scene.links:
                assert agrees(link.label, table[link.tensor], sizes), (link, options)
                leaving[link.source].add(link.label)
            for spot, card in scene.cards.items():
                if len(leaving[spot]) > 1:
                    assert re.fullmatch(r"\d+ tensors", card.label), (card, options)
                elif leaving[spot]:
                    assert {card.label} == leaving[spot], (card, options)
                if card.tensor:
                    assert agrees(card.label, table[card.tensor], sizes), (card, options)
        (merged,) = build_view(sides, ViewOptions(scope, merged=True, **options)).scenes
        for spot, card in merged.cards.items():
            if card.kind == "gap":  # numbered anew when merged
                continue
            if len(card.sides) == 1:  # side by side, it may have another spot
                cards = scenes[card.sides[0]].cards.values()
                labels = [c.label for c in cards if (c.kind, c.name) == (card.kind, card.name)]
            else:
                labels = [scene.cards[spot].label for scene in scenes]
            assert set(card.label.split(" → ")) - {""} == set(labels) - {""}


@pytest.mark.parametrize("name", examples())
def test_the_edges_of_an_example(name):
    check_edges(examples()[name].stage)


def test_what_gives_several_shapes_shows_none_of_them_for_all():
    stage = Stage(from_proto(parse_proto(TWO_RESULTS)))
    check_edges(stage)
    side = Workspace(stage, Cache()).side(stage, Bounds())
    cards = build_view([side], ViewOptions(blocks="closed")).scenes[0].cards
    assert cards["block:block"].label == cards["node:/split"].label == "2 tensors"
