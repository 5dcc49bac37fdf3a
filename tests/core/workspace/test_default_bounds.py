import numpy as np
import pytest

from passlens.core.shapes import Bounds
from passlens.core.workspace.default_bounds import describe_bound, with_defaults
from support import signed
from support.shaped import Shaped

IMAGE = "g (float[n, 3, h, w] x) => (float[] y) { y = Conv(x, k) }"
LAST = """g (float[n, h, w, 3] x) => (float[] y) {
    t = Transpose<perm=[0,3,1,2]>(x) y = Conv(t, k) }"""
LINE = "g (float[n, 3, 48, w] x) => (float[] y) { y = Conv(x, k) }"
CACHE = "g (float[n, 3, past, 64] x) => (float[] y) { y = Relu(x) }"
SPEECH = """g (float[n, t, 80] x) => (float[] y) {
    u = Constant<value_ints=[1]>() e = Unsqueeze(x, u) y = MaxPool<kernel_shape=[3,3]>(e) }"""
BRANCH = """g (float[n, 1, t] x, bool c) => (float[] y) { [pick] y = If(c) <
    then_branch = a () => (float[] p) { p = Conv(x, wide) },
    else_branch = b () => (float[] q) { q = Relu(x) }> }"""


def filled(text, chosen=None, **inputs):
    shaped = Shaped(text, k=signed(2, 3, 3, 3), wide=signed(1, 1, 200))
    return with_defaults(chosen or Bounds(), shaped.model, shaped.shapes, inputs)


@pytest.mark.parametrize(
    ("text", "sides"), [(IMAGE, "hw"), (LAST, "hw"), (LINE, "w"), (CACHE, ""), (SPEECH, "")]
)
def test_only_the_sides_of_an_image_get_their_own_default(text, sides):
    assert filled(text) == Bounds(8, 128, dict.fromkeys(sides, 512))


def test_defaults_make_room_for_real_inputs():
    assert filled(IMAGE, x=np.empty((9, 3, 4, 700))) == Bounds(9, 128, {"h": 512, "w": 700})
    assert filled(CACHE, x=np.empty((1, 3, 300, 64))) == Bounds(8, 300)


def test_what_is_chosen_stays():
    large = np.empty((9, 3, 4, 700))
    assert filled(IMAGE, Bounds(2, 128), x=large) == Bounds(2, 128)
    assert filled(IMAGE, Bounds(named={"x[3]": 64})) == Bounds(8, 128, {"x[3]": 64, "h": 512})


def test_a_default_is_called_one():
    bound = Shaped(IMAGE, k=signed(2, 3, 3, 3)).bound(8, 128, {"h": 512, "w": 64})
    assert [describe_bound(name, bound, Bounds(named={"w": 64})) for name in "nhw"] == [
        "the largest batch by default",
        "the default for an image's side",
        "its own bound",
    ]


def test_a_branch_gets_the_length_that_it_needs_or_says_that_it_cannot_run():
    assert filled(BRANCH) == Bounds(8, 256)
    shaped = Shaped(BRANCH, wide=signed(1, 1, 200))
    assert not shaped.bound(8, 256).problems
    (problem,) = shaped.bound(8, 128).problems
    assert "t ≥ 200 in pick/then_branch, but the bounds allow only 128" in problem.message
