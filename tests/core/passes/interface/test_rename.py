import numpy as np
import pytest

from passlens import core
from passlens.core.model import to_bytes
from passlens.core.passes.interface import rename
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.shapes import stored_bounds
from passlens.core.support.cache import Cache
from passlens.core.support.errors import PipelineError
from passlens.core.timing.workload import inputs_like
from passlens.core.workspace.workspace import Workspace
from support import assert_same_outputs, ort_run, parse, signed
from support.editing import declared, edited

MODEL = """g (float[n,4] x, float[n,4] side, bool p) => (float[n,4] y, float["2*n",4] both) {
    r = Sub(x, side)
    both = Concat<axis=0>(r, side)
    [choice] y = If(p) <
        then_branch = a () => (float[n,4] inner) { t = Add(x, r)  inner = Relu(t) },
        else_branch = b () => (float[n,4] other) { t = Neg(x)  other = Abs(t) } > }"""
X, SIDE = signed(3, 4), signed(3, 4, seed=1)
INPUTS = {"x": X, "side": SIDE, "p": np.array(True)}
SWAP = "rename{from=x to=was},rename{from=side to=x},rename{from=was to=side}"


def test_an_input_and_an_output_are_renamed_for_subgraphs_too():
    result = edited('rename{from=x to="my image"},rename{from=y to=scores}', MODEL)
    got = ort_run(result.after, {"my image": X, "side": SIDE, "p": np.array(True)})
    assert list(got) == ["scores", "both"]
    np.testing.assert_array_equal(got["scores"], ort_run(result.before, INPUTS)["y"])
    assert result.run.log[0].sentence == "Renamed the input 'x' to 'my image'."
    assert result.run.original.model.graph.inputs[0].name == "x"


def test_an_axis_is_renamed_in_subgraphs_and_formulas():
    result = edited("rename{from=n to=batch}", MODEL)
    assert declared(result.after.graph.output) == ["y FLOAT, batchx4", "both FLOAT, 2*batchx4"]
    branch = result.after.graph.node[-1].attribute[0].g
    assert declared(branch.output) == ["inner FLOAT, batchx4"]
    assert str(result.run.original.model.graph.inputs[0].shape) == "[n,4]"


def test_a_name_that_only_holds_the_word_stays():
    text = 'g (float[n,"n rows"] x) => (float[n,"n rows"] y) { y = Relu(x) }'
    assert declared(edited("rename{from=n to=b}", text).after.graph.input) == ["x FLOAT, bxn rows"]


def test_an_unnamed_axis_is_named_by_its_place():
    text = "g (float[?,?] x) => (float[?,?] y) { y = Transpose(x) }"
    graph = edited("rename{from=x[0] to=batch}", text).after.graph
    assert declared([*graph.input, *graph.output]) == ["x FLOAT, batchx?", "y FLOAT, ?xbatch"]


def test_a_tensor_in_a_subgraph():
    result = edited("rename{from=choice/else_branch/t to=u},rename{from=inner to=v}", MODEL)
    branches = [attribute.g for attribute in result.after.graph.node[-1].attribute]
    assert [node.output[0] for g in branches for node in g.node] == ["t", "v", "u", "other"]


def test_an_input_with_a_default_keeps_it():
    text = "g (float[2] x, float[2] w) => (float[2] y) { y = Mul(x, w) }"
    result = edited("rename{from=w to=gain}", text, w=np.float32([2, 3]))
    assert [tensor.name for tensor in result.after.graph.initializer] == ["gain"]
    assert result.run.original.model.graph.initializers["w"].const_value.name == "w"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("from=sid to=a", "no tensor or axis 'sid'. Did you mean 'side'"),
        ("from=x to=r", "another tensor is called 'r'. The nearest free name is 'r_1'"),
        ("from=x to=inner", "another tensor is called 'inner'"),
        ("from=inner to=x", "another tensor is called 'x'"),
        ("from=t to=u", "2 subgraphs.*Did you mean 'choice/then_branch/t'"),
        ("from=n to=2*n", "another axis is called"),
        ("from=n to=4", "a size, not a name. set-input-types{n=4}"),
        ("from=n to=None", "no name at all"),
        ("from=x[2] to=a", r"rank 2. Did you mean 'x\[1\]'"),
        ("from=x[1] to=a", "fixed at 4.*make-dynamic"),
        ("from=x", "needs both names"),
        ("from=x to=a},rename{from=x to=b", "An earlier pass renamed it to 'a'"),
    ],
)
def test_errors(options, message):
    with pytest.raises(PipelineError, match=message):
        edited(f"rename{{{options}}}", MODEL)


def test_the_check_catches_a_name_on_the_wrong_tensor(monkeypatch):
    def crossed(value, name):
        other = value.graph.inputs[1]
        value.name, other.name = other.name, name

    monkeypatch.setattr(rename, "rename", crossed)
    edited("rename{from=x to=image}", MODEL, verdict="differs")


def test_bounds_and_hints_follow():
    bounds = core.Bounds(named={"n": 5, "x[1]": 4}, hints="x,5,4#r,5,4")
    passes = "rename{from=n to=rows},rename{from=x to=image}"
    renamed = core.Bounds(named={"rows": 5, "image[1]": 4}, hints="image,5,4#r,5,4")
    assert stored_bounds(core.optimize(parse(MODEL), passes, bounds=bounds).model) == renamed

    workspace = Workspace(Stage(core.optimize(parse(MODEL), "none", bounds=bounds).model), Cache())
    run = workspace.run(Pipeline.parse(passes))
    assert stored_bounds(run.final.model) == renamed
    assert workspace.bound(run.final, bounds).symbols["rows"].max == 5
    assert workspace.bounds(run, None, None, ["rows=3"], "x,5,4").named == (("n", 3),)


def test_own_data_follows_even_when_two_names_change_places():
    model = parse(MODEL)
    result = core.optimize(model, f"{SWAP},set-input-types{{complete}}", inputs=INPUTS)
    assert result.check.verdict == "match"
    fed = inputs_like(result.model, INPUTS, model)
    assert_same_outputs(ort_run(result.model, fed), ort_run(model, INPUTS))


def test_calibration_follows():
    text = """g (float[n,4] x, float[n,4] side, float gain) => (float[n,4] y) {
        a = MatMul(x, w)  b = MatMul(side, w)  c = Sub(a, b)  y = Mul(c, gain) }"""
    model = parse(text, w=signed(4, 4))
    data = [{"x": X, "side": 50 * SIDE, "gain": np.float32(2)}]
    fix = "fix-input{name=gain value=2}"
    early, late = (
        core.optimize(model, passes, calibration=data)
        for passes in (f"{SWAP},{fix},quantize", f"quantize,{fix},{SWAP}")
    )
    assert (early.check.data, early.errors) == ("calibration", [])
    fed = {"side": X, "x": 50 * SIDE}
    assert_same_outputs(ort_run(early.model, fed), ort_run(late.model, fed), tolerance=0)


@pytest.mark.parametrize("name", ["n", "m"])
@pytest.mark.parametrize("order", ["{rename},{default}", "{default},{rename}"])
def test_axes_that_may_differ_still_may(order, name):
    text = "g (float[n] a, float[n] b) => (int64[1] y) { s = Shape(a) t = Shape(b) y = Sub(s, t) }"
    passes = order.format(rename="rename{from=n to=m}", default=f"default{{may-differ={name}}}")
    model = to_bytes(core.optimize(parse(text), passes).model)
    assert ort_run(model, {"a": signed(5), "b": signed(2)})["y"] == [3]
