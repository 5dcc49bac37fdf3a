import numpy as np
import pytest

from passlens import core
from passlens.core.support.errors import PipelineError
from passlens.core.workspace.examples import examples
from support import ort_run, parse, signed
from support.editing import declared, edited

MODEL = """g (float[n,1,4,4] x) => (float[n,1,2,2] pooled, float[n,16] y) {
    [leak] a = LeakyRelu<alpha=0.1>(x)
    [pool] pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
    [flat] f = Flatten(a)
    [cast] c = Cast<to=1>(f)
    [shift] s = Add(b, c)
    [soft] y = Softmax(s) }"""
B, X = signed(16), signed(2, 1, 4, 4)


def lossy(passes, model=MODEL):
    return edited(passes, model, verdict="lossy", b=B)


def test_an_attribute_is_set_and_its_error_shown():
    model, inputs = parse(MODEL, b=B), {"x": X}
    result = core.optimize(model, "set-attribute{node=leak name=alpha value=.5}", inputs=inputs)
    assert result.rewrites[0].sentence == "Set the alpha of leak to 0.5. It was 0.1."
    old, new = (ort_run(each, inputs)["y"] for each in (model, result.model))
    [error] = [output.absolute for output in result.check.outputs if output.name == "y"]
    assert result.check.verdict == "lossy"
    assert error == pytest.approx(np.abs(new - old).max(), rel=1e-3)


def test_a_new_shape_is_declared_and_reported():
    result = lossy("set-attribute{node=pool name=strides}")
    assert declared(result.after.graph.output)[0] == "pooled FLOAT, nx1x3x3"
    assert "was float32 2×1×2×2 and is now float32 2×1×3×3" in result.check.reason


def test_a_type_goes_by_its_name():
    text = "g (float[3] x) => (float[3] y) { [cast] y = Cast<to=1>(x) }"
    result = lossy("set-attribute{node=cast name=to value=float16}", text)
    assert declared(result.after.graph.output) == ["y FLOAT16, 3"]


def test_the_value_in_force_changes_nothing():
    result = edited("set-attribute{node=soft name=axis value=-1}", MODEL, b=B)
    assert (result.run.log, result.remarks) == ([], "The axis of soft is -1 already.")


def test_a_bypassed_node_goes_and_the_output_keeps_its_name():
    result = lossy("bypass{node=soft},bypass{node=shift}")
    assert (result.ops[-1], list(result.after.graph.initializer)) == ("Cast", [])
    expected = np.where(X > 0, X, np.float32(0.1) * X).reshape(2, 16)
    np.testing.assert_array_equal(ort_run(result.after, {"x": X})["y"], expected)
    assert result.check.largest_error > 1


def test_errors_add_up_across_a_rename():
    edits = "set-attribute{node=leak name=alpha value=1}", "bypass{node=shift}"
    plain = lossy(",".join(edits)).check
    renamed = lossy(",rename{from=y to=z},rename{from=x to=in},".join(edits)).check
    assert renamed.accuracy.cosine == plain.accuracy.cosine


def test_nodes_in_a_subgraph():
    text = """g (float[16] x, bool p) => (float[16] y) { y = If(p) <
        then_branch = a () => (float[16] t) { [up] t = Exp(x) },
        else_branch = b () => (float[16] e) { e = Neg(x) } > }"""
    after = lossy("bypass{node=up}", text).after
    np.testing.assert_array_equal(ort_run(after, {"x": B, "p": np.array(True)})["y"], B)


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("bypass{node=sof}", "no node 'sof'. Did you mean 'soft'"),
        ("bypass{node=shift input=5}", "Did you mean input=1"),
        ("bypass{node=flat}", "cannot take out 'flat': at 'shift'"),
        ("set-attribute{node=leak name=alfa value=1}", "Did you mean 'alpha'"),
        ("set-attribute{node=shift name=axis value=1}", "It has none"),
        ("set-attribute{node=soft name=axis value=5}", "The nearest axis is 1"),
        ("set-attribute{node=soft name=axis value=0.5}", "takes a whole number"),
        ("set-attribute{node=pool name=auto_pad value=valid}", "Did you mean 'VALID'"),
        ("set-attribute{node=pool name=kernel_shape}", "kernel_shape"),
        ("set-attribute{node=pool name=strides value=0,0}", "cannot set strides to 0,0"),
        ("set-attribute{node=cast name=to value=int32}", "Add 'shift' cannot mix"),
        ("set-attribute{node=cast name=to value=flaot16}", "Did you mean 'float16'"),
    ],
)
def test_errors(passes, message):
    with pytest.raises(PipelineError, match=message):
        lossy(passes)


def test_an_edit_assumes_nothing_of_the_axes():
    text = "g (float[n] a, float[n] c) => (float[n] y) { s = Add(a, c) [last] y = Elu(s) }"
    for passes in ("bypass{node=last}", "set-attribute{node=last name=alpha value=2}"):
        assert lossy(passes, text).run.assumes_equal == []


def test_a_call_is_held_to_the_operators_in_its_body():
    fused = core.optimize(examples()["convnet"].stage.model, "default,fuse-activation").model
    call = next(node.name for node in fused.graph if node.op_type == "ConvRelu")
    with pytest.raises(PipelineError, match="Did you mean 'SAME_UPPER'"):
        core.optimize(fused, f"set-attribute{{node={call} name=auto_pad value=SAME_UPER}}")
