from hypothesis import given, settings
from hypothesis import strategies as st

from passlens.core import Bounds, infer_bounds
from passlens.core.shapes.inference.hints import parse_hints
from passlens.core.support.errors import InputError
from support import parse

seeded = settings(max_examples=300, deadline=None, derandomize=True, database=None)
PIECES = [
    "x",
    "y",
    ",",
    ",",
    "#",
    "0",
    "4",
    "9" * 18,
    "9" * 5000,
    "-1",
    "٣",
    "²",
    " ",
    "int64",
    "é",
]
MODEL = parse("g (float[] x) => (float[] y) { y = Relu(x) }")


@seeded
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_bounds_or_a_clear_error(text):
    try:
        assert all(hint.sizes and min(hint.sizes) >= 0 for hint in parse_hints(text).values())
        infer_bounds(MODEL, Bounds(8, 128, hints=text))
    except InputError as error:
        assert "hint" in str(error).lower()


@seeded
@given(
    st.dictionaries(
        st.text("ab/.:é1", min_size=1), st.lists(st.integers(0, 10**17), min_size=1, max_size=5)
    ),
    st.sampled_from([",", " , "]),
)
def test_what_is_written_is_read(shapes, comma):
    text = "#".join(comma.join([name, *map(str, sizes)]) for name, sizes in shapes.items())
    assert {name: list(hint.sizes) for name, hint in parse_hints(text).items()} == shapes
