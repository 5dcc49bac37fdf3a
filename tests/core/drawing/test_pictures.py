import io
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import psutil
import pygraphviz
import pytest
from PIL import Image

from passlens.core import PasslensError
from passlens.core.drawing import png
from passlens.core.drawing.export import export
from passlens.core.drawing.layout import Sketch, lay_out
from passlens.core.drawing.picture import draw
from passlens.core.drawing.titles import point_on
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.model import from_proto, load_model
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.shapes import Bounds
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace
from support import DATA, parse_proto
from support.big import deep_network


def view_of(model, **options):
    stage = Stage(model)
    return build_view([Workspace(stage, Cache()).side(stage, Bounds())], ViewOptions(**options))


def diff_of(example, passes, **options):
    workspace = Workspace(examples()[example].stage, Cache())
    run = workspace.run(Pipeline.parse(passes))
    sides = workspace.diff_sides(run.original, run.final, run.log, Bounds(8, 128))
    return build_view(sides, ViewOptions(**options))


def by_name(pane):
    return {card["name"]: card for card in pane["cards"] if card["kind"] != "stub"}


def assert_well_drawn(pane):
    cards = sorted(pane["cards"], key=lambda card: card["y"])
    for position, upper in enumerate(cards):
        for lower in cards[position + 1 : position + 40]:
            apart = upper["x"] + upper["w"] <= lower["x"] or lower["x"] + lower["w"] <= upper["x"]
            assert apart or upper["foot"] <= lower["y"], (upper, lower)
    for link in pane["links"]:
        source, target = pane["cards"][link["from"]], pane["cards"][link["to"]]
        x1, y1 = link["x"], link["y"]
        x0, y0 = x1 + link["curves"][0][0], y1 + link["curves"][0][1]
        assert link["curves"][-1][-2:] == [0, 0]
        assert abs(x0 - source["x"] - source["w"] / 2) <= 2
        assert abs(y0 - source["foot"]) <= 3
        assert target["x"] <= x1 <= target["x"] + target["w"]
        assert y1 == target["y"]


def test_weights_are_rows_and_shapes_are_labels():
    conv = by_name(draw(diff_of("convnet", "none"))["panes"][0])["conv1"]
    assert ("W", "8×3×3×3") in conv["rows"]
    assert conv["label"] == "batch×8×32×32"
    (pane, _) = draw(diff_of("convnet", "none", sizes="bounds"))["panes"]
    assert by_name(pane)["conv1"]["label"] == "≤8×8×32×32"
    assert pane["links"][0]["aside"] == "batch×3×32×32"


@pytest.mark.parametrize("example", ["convnet", "transformer"])
def test_unchanged_nodes_line_up_across_a_diff(example):
    panes = draw(diff_of(example, "default,fuse-activation"))["panes"]
    before, after = map(by_name, panes)
    shared = before.keys() & after.keys()
    assert len(shared) > 5
    assert all(before[name]["y"] == after[name]["y"] for name in shared)
    assert {before[name].get("change") for name in before.keys() - shared} == {"removed"}
    assert {after[name].get("change") for name in after.keys() - shared} == {"added"}
    for pane in panes:
        assert_well_drawn(pane)


def test_a_fused_node_takes_the_place_of_the_one_whose_result_it_makes():
    before, after = map(by_name, draw(diff_of("convnet", "fuse-activation"))["panes"])
    (fused,) = (card for card in after.values() if card["title"] == "AddRelu")
    assert fused["y"] == before["relu3"]["y"]


def test_what_is_far_from_a_change_can_be_hidden():
    scene = diff_of("convnet", "remove-passthrough", changes_only=True).scenes[0]
    assert [c.name for c in scene.cards.values() if c.kind == "node"] == [
        "flatten",
        "dropout",
        "fc",
    ]
    assert sum(len(card.nodes) for card in scene.cards.values()) == 21


def test_shape_arithmetic_can_be_hidden():
    cards = (
        view_of(examples()["transformer"].stage.model, hide_shape_arithmetic=True).scenes[0].cards
    )
    assert not {"Shape", "Unsqueeze", "Concat"} & {card.title for card in cards.values()}
    assert ("shape", "from shapes") in cards["node:joined_reshape"].rows


def test_captured_values_cross_the_border_of_a_subgraph():
    model = load_model(DATA / "ranker.onnx")
    (loop,) = (card for card in view_of(model).scenes[0].cards.values() if card.title == "Loop")
    outside = {link.tensor for link in view_of(model).scenes[0].links if link.captured}
    inside = view_of(model, scope=loop.enters).scenes[0]
    assert outside
    assert outside == {card.name for card in inside.cards.values() if card.kind == "capture"}


def test_a_big_model_opens_as_blocks_that_open_one_by_one():
    model = from_proto(deep_network(400, scoped=True))
    cards = view_of(model).scenes[0].cards
    assert cards["block:net/layer.7"].rows[0] == ("10 operators", "")
    assert len(cards) < 50
    for options in ({"opened": {"net/layer.7"}}, {"reveal": {"/net/layer.7/Erf_8"}}):
        picture = draw(view_of(model, **options))
        assert "/net/layer.7/Erf_8" in by_name(picture["panes"][0])
        assert "net/layer.7" in [frame["name"] for frame in picture["frames"]]


def test_bands_and_stubs_keep_every_node_and_edge():
    model = from_proto(deep_network(1500))
    (pane,) = draw(view_of(model, blocks="open"))["panes"]
    assert len(by_name(pane)) == len(model.graph) + 2
    assert len(pane["links"]) == sum(len(node.inputs) for node in model.graph) + 1
    cut = [link for link in pane["links"] if len(link["curves"]) == 2]
    assert {link["tensor"] for link in cut} == {"mask"}
    assert_well_drawn(pane)


def test_blocks_that_feed_each_other_are_laid_out():
    edges = [("a", "b"), ("b", "c"), ("c", "a")]
    (layout,) = lay_out([Sketch(dict.fromkeys("abc", (50, 20)), edges, {}, {})])
    assert layout.cut == {("c", "a")}
    assert all(layout.boxes[a].top < layout.boxes[b].top for a, b in combinations("abc", 2))


def test_cancelling_a_layout_ends_its_workers():
    def cancel():
        raise KeyboardInterrupt

    sizes = {str(n): (50 + n, 20) for n in range(5000)}  # so that no two bands are alike
    others = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        lay_out([Sketch(sizes, list(pairwise(sizes)), {}, {})], keep_going=cancel)
    assert set(psutil.Process().children()) <= others


@pytest.mark.parametrize("name", ["<script>&", 'a"b\\N\\', "*x* `y` ]]>", "a\x00\nb"])
def test_names_stay_text_in_every_format(name):
    proto = parse_proto("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    proto.graph.node[0].name = name
    view, shown = view_of(from_proto(proto)), name.replace("\0\n", "  ")
    assert shown in ElementTree.fromstring(export(view, "svg")).itertext()
    through_graphviz = pygraphviz.AGraph(string=export(view, "dot").decode()).draw(
        None, "svg", "dot"
    )
    texts = [
        text.replace("\xa0", " ") for text in ElementTree.fromstring(through_graphviz).itertext()
    ]
    assert shown in texts


def test_a_png_shows_the_marks_of_a_diff():
    image = Image.open(io.BytesIO(export(diff_of("convnet", "default"), "png")))
    left, right = (
        image.crop((x, 0, x + image.width // 2, image.height)) for x in (0, image.width // 2)
    )
    removed = (0xD1, 0x2F, 0x2F)
    assert removed in [colour for _, colour in left.getcolors(1 << 20)]
    assert removed not in [colour for _, colour in right.getcolors(1 << 20)]


def test_quantization_pairs_become_badges_that_show_repeats():
    scene = view_of(load_model(DATA / "qat_repeats.onnx"), quant_badges=True).scenes[0]
    titles = [card.title for card in scene.cards.values() if card.kind == "node"]
    # The last pair stays, since it makes the graph's output.
    assert titles == ["Conv", "Relu", "Conv", "QuantizeLinear", "DequantizeLinear"]
    assert sum(link.badge.count("uint8") for link in scene.links) == 5


def test_the_cards_of_a_big_graph_share_few_stencils():
    picture = draw(view_of(from_proto(deep_network(500)), blocks="open"))
    assert len(picture["stencils"]) < len(picture["panes"][0]["cards"]) / 5


def test_a_file_has_the_titles_of_blocks_but_not_the_signs_that_invite_a_click():
    view = view_of(from_proto(deep_network(400, scoped=True)), opened={"net/layer.7"})
    texts = set(ElementTree.fromstring(export(view, "svg", "dark")).itertext())
    assert {"layer.7", "layer.8", "10 operators"} <= texts
    assert not texts & {"⊞", "⊟"}


def test_a_merged_diff_has_every_node_of_both_sides_in_its_own_place():
    passes = "default,fuse-activation"
    before, after = map(by_name, draw(diff_of("convnet", passes))["panes"])
    (pane,) = draw(diff_of("convnet", passes, merged=True))["panes"]
    merged = by_name(pane)
    assert {name: card.get("change") for name, card in merged.items()} == {
        name: card.get("change") for name, card in (before | after).items()
    }
    assert {name for name, card in merged.items() if 0 in card["sides"]} == before.keys()
    assert {name for name, card in merged.items() if 1 in card["sides"]} == after.keys()
    assert_well_drawn(pane)


def test_a_merged_diff_marks_rewired_edges_and_changed_constants():
    view = diff_of("convnet", "default", merged=True)
    (scene,) = view.scenes
    changes = {link.edge: link.change for link in scene.links}
    assert changes["node:average", "node:gate"] == "added"
    assert changes["node:average_again", "node:gate"] == "removed"
    # One line runs through a card that was cut out of it.
    assert changes["node:conv1", "node:bn1"] == changes["node:bn1", "node:relu1"] == ""
    assert ("node:conv1", "node:relu1") not in changes
    assert scene.cards["node:conv1"].rows[1:] == (("W", "8×3×3×3"), ("+ B", "8"))
    assert {"Before → After", "bn1", "−"} <= set(
        ElementTree.fromstring(export(view, "svg")).itertext()
    )
    assert b"bn1" in export(view, "dot")


def test_two_models_merge_by_structure_and_not_by_name():
    text = "g (float[n] x) => (float[n] y) {{ [{}] t = Relu(x) [{}] y = {}(t) }}"
    models = (text.format("a", "b", "Sigmoid"), text.format("b", "a", "Tanh"))
    first, second = (Stage(from_proto(parse_proto(model))) for model in models)
    sides = Workspace(first, Cache()).comparison_sides(first, second, ("1", "2"), Bounds())
    (scene,) = build_view(sides, ViewOptions(merged=True)).scenes
    nodes = [(card.title, card.change) for card in scene.cards.values() if card.kind == "node"]
    assert nodes == [("Relu", ""), ("Sigmoid → Tanh", "altered")]


def test_each_branch_of_an_if_is_entered_by_its_own_row():
    cards = view_of(examples()["control_flow"].stage.model).scenes[0].cards.values()
    card = next(card for card in cards if card.title == "If")
    branches = {role: card.doors[role] for role, _ in card.rows if role in card.doors}
    assert branches == {f"› {b}": f"{card.name}/{b}" for b in ("then_branch", "else_branch")}


def test_no_edge_crosses_the_title_of_an_open_block():
    view = view_of(from_proto(deep_network(400, scoped=True)), opened={"net/layer.7"})
    picture = draw(view)
    points = [
        point_on(list(zip(curve[i : i + 8 : 2], curve[i + 1 : i + 8 : 2], strict=True)), step / 50)
        + np.array([link["x"], link["y"]])
        for link in picture["panes"][0]["links"]
        for curve in link["curves"]
        for i in range(0, len(curve) - 2, 6)
        for step in range(51)
    ]
    assert picture["frames"]
    for frame in picture["frames"]:
        title = picture["stencils"][frame["stencils"][0]][-1]
        left, top = frame["x"] + title.x, frame["y"] + title.y - title.size
        assert not any(0 < x - left < title.room and 0 < y - top < title.size for x, y in points)


def test_a_mask_that_six_layers_read_becomes_stubs_that_name_its_input():
    layers = " ".join(f"h{i + 1} = Add(h{i}, bias)" for i in range(6))
    text = f"g (float[n] h0, float[n] mask) => (float[n] h6) {{ bias = Neg(mask) {layers} }}"
    (pane,) = draw(view_of(from_proto(parse_proto(text))))["panes"]
    stubs = [card["title"] for card in pane["cards"] if card["kind"] == "stub"]
    assert stubs == ["↑ from mask"] * 5 + ["↓ 5 readers"]


def test_a_png_too_large_to_read_is_drawn_as_blocks_or_refused(monkeypatch):
    view = view_of(from_proto(deep_network(400, scoped=True)), blocks="open")
    monkeypatch.setattr(png, "_MOST_PIXELS", 2e6)
    left, _, right, _ = draw(view.as_blocks())["extent"]
    assert Image.open(io.BytesIO(export(view, "png"))).width >= 0.75 * (right - left)
    monkeypatch.setattr(png, "_MOST_PIXELS", 1e4)
    with pytest.raises(PasslensError, match="as SVG"):
        export(view, "png")
