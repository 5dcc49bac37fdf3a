import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import models
from passlens.core.model import all_graphs, load_model
from passlens.core.query import find_matches, parse_query, print_query
from passlens.core.support.errors import InputError
from support import DATA, LIGHT_MODELS, parse, real_model
from support.scrambling import chain, fan, model_of, random_model

odd = st.sampled_from(["_", "def", "nan", "a.b", "1", 'q"\\', "#(", "a\r\nb", "\u2028", "é"])
names = odd | st.text(min_size=1, max_size=4)
floats, integers = st.floats(width=32), st.integers(-(2**63), 2**63 - 1)
lists = st.one_of([st.lists(item, min_size=1, max_size=3) for item in (floats, integers, names)])


@st.composite
def graphs(draw):
    fresh = draw(st.lists(names, min_size=20, max_size=20, unique=True))
    inputs, made, nodes = [fresh.pop(), fresh.pop()], [], []
    for _ in range(draw(st.integers(0, 6))):
        reads = draw(st.lists(st.sampled_from(["", *inputs, *made]), max_size=3))
        outputs = [
            fresh.pop() if kept else "" for kept in draw(st.lists(st.booleans(), max_size=3))
        ]
        op_type = draw(st.just("Relu") | names)
        node = onnx.helper.make_node(op_type, reads, outputs, domain=draw(st.just("") | names))
        for name, value in draw(st.dictionaries(names, floats | names | lists, max_size=2)).items():
            node.attribute.append(onnx.helper.make_attribute(name, value))
        nodes.append(node)
        made += filter(None, outputs)
    return model_of(nodes, inputs, made[-1:], domains={node.domain for node in nodes})


def assert_matches_itself(model):
    for graph in all_graphs(model):
        text = print_query(graph)
        assert len(text.splitlines()) == len(graph) + 2
        matches = find_matches(model, parse_query(text))
        assert tuple(node.name for node in graph) in [match.nodes for match in matches]


@settings(derandomize=True, max_examples=250, deadline=None)
@given(graphs())
def test_any_graph_matches_its_own_print(model):
    assert_matches_itself(model)


@pytest.mark.parametrize("make", [chain, fan, lambda size: random_model(size, seed=0)])
def test_a_graph_at_the_node_limit_matches_its_own_print(make, monkeypatch):
    monkeypatch.setenv("PASSLENS_MAX_NODES", "3000")
    assert_matches_itself(make(3000))


@pytest.mark.parametrize("path", [*LIGHT_MODELS[:3], *DATA.glob("*.onnx")], ids=lambda p: p.stem)
def test_small_real_models(path):
    assert_matches_itself(load_model(path))


@pytest.mark.real_models
@pytest.mark.parametrize("name", models.SOURCES)
def test_large_real_models(name):
    assert_matches_itself(real_model(name))


def test_the_text():
    model = parse("g (float[2] x) => (float[2] y) { a = Elu<alpha=0.1>(x) y = Clip(a, , x) }")
    assert print_query(model.graph) == (
        "def g {\n  %a = Elu<alpha=0.1>(%x)\n  %y = Clip(%a, _, %x)\n}\n"
    )


def test_clashing_names_are_made_unique():
    model = chain(3)
    for node in model.graph:
        node.outputs[0].name = "v0"
    assert_matches_itself(model)


@pytest.mark.parametrize("seed", range(30))
def test_a_selection_matches_itself(seed):
    model = random_model(20, seed)
    ids = tuple(node.name for node in model.graph)[seed % 7 :][:4]
    matches = find_matches(model, parse_query(print_query(model.graph, reversed(ids))))
    assert ids in [match.nodes for match in matches]


def test_a_selection_of_siblings_finds_each_set_once():
    model = fan(4)
    assert len(find_matches(model, parse_query(print_query(model.graph, model.graph[:3])))) == 4


@pytest.mark.parametrize(("ids", "problem"), [([], "at least one"), (["ghost"], "'ghost'")])
def test_a_bad_selection(ids, problem):
    with pytest.raises(InputError, match=problem):
        print_query(chain(2).graph, ids)
