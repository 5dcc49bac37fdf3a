import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passlens.core.model import all_nodes, from_proto
from passlens.core.rewrite.blocklist import Blocklist, entry_for
from passlens.core.support.errors import PipelineError
from support import parse_proto


def chain(names):
    lines = [f"v{i + 1} = {('Relu', 'Neg')[i % 2]}(v{i})" for i in range(len(names))]
    proto = parse_proto(f"g (float[2] v0) => (float[2] v{len(names)}) {{ {' '.join(lines)} }}")
    for node, name in zip(proto.graph.node, names, strict=True):
        node.name = name
    return from_proto(proto)


TWELVE = chain([f"n{i}" for i in range(12)])


def blocked(entries, model=TWELVE):
    blocklist = Blocklist(entries, model)
    return [at for at, node in enumerate(model.graph) if node in blocklist]


def test_positions_and_ranges():
    assert blocked(["0-3", "5", "6-7"]) == [0, 1, 2, 3, 5, 6, 7]
    assert blocked(["10-999999999999"]) == [10, 11]


def test_types_and_ids_each_have_their_reason():
    assert blocked(["Neg", "n2", "Conv", "SparseLengthsSum"]) == [1, 2, 3, 5, 7, 9, 11]
    blocklist = Blocklist(["0", "Neg", "n2"], TWELVE)
    assert [blocklist.reason(node) for node in TWELVE.graph][:5] == [
        "its position, 0, is blocklisted",
        "Neg is blocklisted",
        "it is blocklisted",
        "Neg is blocklisted",
        None,
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("3-1", "reversed"),
        *((entry, "malformed") for entry in ("3-", "-3", "1-2-3", "1.5", "0-x", "9" * 5000)),
        ("12", "has 12 nodes"),
        ("Rellu", "Did you mean 'Relu'"),
        ("id:Relu", "no node has that id"),
    ],
)
def test_wrong_entries(entry, message):
    with pytest.raises(PipelineError, match=message):
        Blocklist([entry], TWELVE)


def test_a_blocked_node_takes_its_subgraphs_along():
    text = """g (bool c, float[2] x) => (float[2] y) {
      y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                 else_branch = e () => (float[2] b) { b = Abs(x) }> }"""
    model = from_proto(parse_proto(text))
    assert all(node in Blocklist(["0"], model) for node in all_nodes(model))
    assert [n.op_type for n in all_nodes(model) if n in Blocklist(["Abs"], model)] == ["Abs"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 15))))
def test_ranges_block_their_union(ranges):
    entries = [f"{first}-{first + more}" if more else str(first) for first, more in ranges]
    expected = [at for at in range(12) if any(a <= at <= a + more for a, more in ranges)]
    assert blocked(entries) == expected


IDS = st.sampled_from(["0", "1-2", "Neg", "id:0", " 1", "a,b"]) | st.text("01- id:", min_size=1)


@settings(derandomize=True, deadline=None)
@given(st.lists(IDS, min_size=1, max_size=6, unique=True))
def test_a_click_blocks_one_node_whatever_its_id(names):
    model = chain(names)
    for at, node in enumerate(model.graph):
        assert blocked([entry_for(node.name, model)], model) == [at]
