import numpy as np
import pytest

from passlens.core.inputs import bind_inputs
from passlens.core.support.errors import InputError
from support import parse, signed

PAIR = parse(
    "g (float[N, 2] x, float[2] w, int64[N] ids) => (float[N, 2] y) { y = Add(x, w) }", w=signed(2)
)
X, IDS = signed(3, 2), np.arange(3)


def model_taking(inputs):
    return parse(f"g ({inputs}) => (float y) {{ y = Constant<value_float=1.0>() }}")


@pytest.mark.parametrize(
    "examples",
    [
        {"ids": IDS, "x": X},
        (X, IDS),
        [X, IDS],
        ((X,), [(IDS,)]),
        (X.tolist(), [0, 1, 2]),
        ((X.tolist(), (0, 1, 2)),),
    ],
)
def test_by_name_or_position_and_without_the_weight(examples):
    bound = bind_inputs(PAIR, examples)
    assert list(bound) == ["x", "ids"]
    np.testing.assert_array_equal(bound["x"], X, strict=True)
    np.testing.assert_array_equal(bound["ids"], IDS, strict=True)


def test_a_weight_can_be_overridden_by_name():
    assert bind_inputs(PAIR, {"x": X, "ids": IDS, "w": [1, 2]})["w"].tolist() == [1, 2]


@pytest.mark.parametrize("examples", [X, (X,), [X], X.tolist(), [X.tolist()]])
def test_the_only_input_needs_no_list_around_it(examples):
    np.testing.assert_array_equal(bind_inputs(model_taking("float[N, 2] x"), examples)["x"], X)


def test_nested_scalars_are_separate_inputs():
    bound = bind_inputs(model_taking("int64 a, float b, bool c"), (1, [2.5, True]))
    assert [(v.item(), v.dtype.name) for v in bound.values()] == [
        (1, "int64"),
        (2.5, "float32"),
        (True, "bool"),
    ]


def test_sequences_and_optionals():
    model = model_taking("seq(float[?]) s, optional(seq(int64[1])) o, optional(float[2]) p")
    bound = bind_inputs(model, ([signed(2), [1.5]], ([4],), None))
    assert [item.shape for item in bound["s"]] == [(2,), (1,)]
    assert (bound["o"][0].tolist(), bound["p"]) == ([4], None)
    assert list(bind_inputs(model, {"s": []})) == ["s"]
    with pytest.raises(InputError, match=r"'s\[1\]' must be float32"):
        bind_inputs(model, {"s": [signed(2), np.ones(2)]})


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ((X,), "No value was given for the input 'ids'"),
        ((X, IDS, IDS), r"takes 2 inputs \('x' and 'ids'\)"),
        ((X.astype(np.float64), IDS), "'x' must be float32"),
        ((X[0], IDS), "'x' .* must have rank 2"),
        ({"x": X, "idz": IDS}, "Did you mean 'ids'"),
        ((X, [0, 1, 2.5]), "'ids' is int64, which cannot hold 2.5"),
        ((X, [0, 1, 2**63]), "'ids' is int64, which cannot hold"),
        ((X, [0, 1, float("nan")]), "'ids' is int64, which cannot hold nan"),
        ((X, [0, 1, "2"]), "'ids' is int64, which cannot hold '2'"),
        (([[1, 1e39]], [0]), r"'x' is float32, which cannot hold 1e\+39"),
        (([[1, 2], [3]], [0, 1]), "rows of the input 'x'"),
        ((None, IDS), "'x' must be"),
    ],
)
def test_a_misfit_names_the_input(examples, message):
    with pytest.raises(InputError, match=message):
        bind_inputs(PAIR, examples)


def test_axes_of_one_name_may_differ_as_in_onnxruntime():
    assert [len(value) for value in bind_inputs(PAIR, (X, IDS[:2])).values()] == [3, 2]
