import numpy as np

from passlens.core.rewrite import Stage
from passlens.core.shapes import Bounds
from passlens.core.support.cache import Cache
from passlens.core.workspace.workspace import Workspace
from support import parse

FIRST = (
    "g (float[2] x) => (float[2] y) { [n0] t0 = Add(x, k) [n1] t1 = Mul(t0, w) [n2] y = Erf(t1) }"
)
SHIFTED = """g (float[2] x) => (float[2] y) {
    [n0] t0 = Add(x, k) [n1] t1 = Relu(t0) [n2] t2 = Mul(t1, w) [n3] y = Erf(t2) }"""


def sides(text, w):
    first, second = (
        Stage(parse(each, k=np.float32([5, 6]), w=np.float32(weight)))
        for each, weight in ((FIRST, [1, 2]), (text, w))
    )
    made = Workspace(first, Cache()).comparison_sides(first, second, ("m", "m"), Bounds())
    assert "w" in second.model.graph.initializers  # the model itself keeps its names
    return made


def test_a_shifted_name_means_one_node_on_the_screen():
    left, right = sides(SHIFTED, [1, 3])
    assert (left.title, right.title) == ("m (open)", "m (other)")
    assert list(right.index.nodes) == ["n0", "n1′", "n2′", "n3"]
    assert (left.changes, right.changes) == ({"n1": "altered"}, {"n1′": "added", "n2′": "altered"})
    assert left.index.tensors.keys() & right.index.tensors.keys() == {"x", "y", "k", "t0"}
    assert right.index.tensors["w′"].const_value.numpy().tolist() == [1, 3]


def test_equal_models_get_no_prime():
    left, right = sides(FIRST, [1, 2])
    assert left.index.tensors.keys() == right.index.tensors.keys()
    assert left.index.nodes.keys() == right.index.nodes.keys()
