"""Drawing does no work for what does not show, and none twice."""

from awkward_graphs import GRAPHS

from passlens.core.drawing import dot, layout
from passlens.core.drawing.bare_scene import BareScene
from passlens.core.drawing.grouping import fold
from passlens.core.drawing.layout import Sketch, lay_out
from passlens.core.drawing.overlay import find_bypasses
from passlens.core.drawing.picture import draw, sketch_of
from passlens.core.drawing.scene import Card, Link, Scene
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.model import from_proto
from passlens.core.model.scopes import ModelIndex
from passlens.core.rewrite import Stage
from passlens.core.shapes import Bounds
from passlens.core.support.cache import Cache
from passlens.core.workspace.workspace import Workspace
from support.work import assert_linear


def test_no_shape_is_worked_out_inside_a_closed_block():
    asked = set()

    def label(value):
        asked.add(value.name)
        return "", ""

    bare = BareScene(ModelIndex(from_proto(GRAPHS["chain"](20))), "", label, {}, {}, {})
    bare.filled_in(fold(bare, dict.fromkeys(bare.nodes, "block:all")))
    assert asked == {"x", "y"}


def test_a_diff_of_a_tensors_many_readers_costs_linear_work():
    def fans(count):
        scenes = []
        for side in "ab":
            readers = [f"{side}{number}" for number in range(count)]
            cards = {name: Card("node", name, "") for name in ("x", *readers)}
            scenes.append(Scene(cards, [Link("x", reader, "x") for reader in readers]))
        return scenes

    assert_linear(find_bypasses, fans)


def test_like_layers_are_laid_out_once_and_stay_in_one_column(monkeypatch):
    """Each layer's last card hangs to one side of its first."""
    sizes, edges, last = {"in": (50, 20)}, [], "in"
    for layer in range(200):
        fork, aside, ahead, on = (f"{layer}{part}" for part in "abcd")
        sizes |= dict.fromkeys([fork, aside, ahead, on], (10, 20))
        edges += [(last, fork), (fork, aside), (fork, ahead), (ahead, on)]
        last = on
    problems = []
    monkeypatch.setattr(
        layout, "solve", lambda some, go: problems.extend(some) or dot.solve(some, go)
    )
    (result,) = lay_out([Sketch(sizes, edges, {}, {})])
    assert len(problems) > 15
    assert len(set(map(dot._numbered, problems))) <= 4
    xs = [box.x for box in result.boxes.values()]
    assert max(xs) - min(xs) < 500


def test_graphviz_gets_no_long_row_for_a_node_with_very_many_inputs():
    stage = Stage(from_proto(GRAPHS["wide-node"](700)))
    side = Workspace(stage, Cache()).side(stage, Bounds())
    view = build_view([side], ViewOptions(blocks="open"))
    problems, _ = layout._plan(sketch_of(view.scenes, {}))
    assert max(len(problem.sizes) for problem in problems) < 200
    (pane,) = draw(view)["panes"]
    (shared,) = (card for card in pane["cards"] if card["title"].endswith(" sources"))
    cut = [link for link in pane["links"] if len(link["curves"]) == 2 and link["tensor"] != "x"]
    assert len(pane["links"]) == 2 * 700 + 2
    assert set(shared["jumps"]) == {pane["cards"][link["from"]]["spot"] for link in cut}
