from passlens import core
from passlens.core.drawing.view import Side, ViewOptions, build_view
from passlens.core.model.scopes import ModelIndex
from passlens.core.workspace.examples import examples
from support import parse, signed


def titles(model, **options):
    side = Side("key", "", ModelIndex(model), core.infer_bounds(model))
    (scene,) = build_view([side], ViewOptions(**options)).scenes
    return [card.title for card in scene.cards.values() if card.kind == "block"]


def layers(widths, chained=True):
    lines, weights = [], {}
    for n, width in enumerate(widths):
        source = f"x{n}" if chained else "x0"
        lines.append(f'["h.{n}/in"] a{n} = MatMul({source}, u{n}) ["h.{n}/f"] b{n} = Relu(a{n})')
        lines.append(f'["h.{n}/out"] x{n + 1} = MatMul(b{n}, v{n})')
        weights |= {f"u{n}": signed(8, width), f"v{n}": signed(width, 8)}
    outputs = ", ".join(f"float[2,8] x{n + 1}" for n in range(len(widths))[-1 if chained else 0 :])
    return parse(f"g (float[2,8] x0) => ({outputs}) {{ {' '.join(lines)} }}", **weights)


def test_a_decoders_layers_and_their_cache_are_three_cards_that_open():
    decoder = examples()["decoder"].stage.model
    assert {"layers ×3", "6 inputs", "6 outputs"} <= {*titles(decoder, blocks="closed")}
    opened = titles(decoder, blocks="closed", opened=frozenset({"layers ×3"}))
    assert [title for title in opened if "layers" in title or "puts" in title] == [
        f"layers.{n}" for n in range(3)
    ]


def test_a_link_that_opens_one_layer_opens_its_stack():
    assert titles(layers([4] * 3), blocks="closed", opened=frozenset({"h.1"})) == ["h.0", "h.2"]


def test_only_like_layers_in_a_row_are_stacked():
    assert titles(layers([4, 4, 4, 6, 4]), blocks="closed") == ["h ×3", "h.3", "h.4"]
    assert titles(layers([4] * 3, chained=False), blocks="closed") == ["h.0", "h.1", "h.2"]
