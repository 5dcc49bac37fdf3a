import pytest

from passlens.core import Bounds
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.rewrite.goals import GOALS
from passlens.core.rewrite.pipeline import Slot
from passlens.core.rewrite.switchboard import Switchboard
from passlens.core.support.cache import Cache
from passlens.core.support.errors import PipelineError
from passlens.core.workspace.editing import Request, only_at, with_edit
from passlens.core.workspace.workspace import Workspace
from support import parse, signed

MODEL = """g (float[?,4] x, float gain) => (float[?,4] y) {
    [product] p = MatMul(x, w)
    [shift] s = Add(p, b)
    [copy] c = Identity(s)
    [leak] a = LeakyRelu(c)
    [again] d = Identity(a)
    [scale] y = Mul(d, gain) }"""


@pytest.fixture(scope="module")
def workspace():
    return Workspace(Stage(parse(MODEL, w=signed(4, 4), b=signed(4))), Cache())


def after(workspace, passes, *requests, shown="final"):
    for request in requests:
        run = workspace.run(Pipeline.parse(passes))
        passes = str(with_edit(workspace, run, getattr(run, shown), Request(*request)).pipeline)
    return passes


def test_each_edit_goes_where_it_belongs_under_the_names_of_that_place(workspace):
    clicks = [
        ("rename", "gain", "", "volume"),
        ("rename", "x", "", "image"),
        ("rename", "image", "0", "batch"),
        ("fix-input", "volume", "", "2"),
        ("add-outputs", "a"),
    ]
    assert after(workspace, "default", *clicks[:4]) == (
        "fix-input{name=gain value=2},default,rename{from=x[0] to=batch},"
        "rename{from=gain to=volume},rename{from=x to=image}"
    )
    assert after(workspace, "extract{outputs=d}", clicks[4]).endswith(",add-outputs{tensors=a}")


def test_a_node_is_edited_as_it_was_seen(workspace):
    bypass = ("bypass", "leak")
    assert after(workspace, "default", bypass) == "default,bypass{node=leak}"
    assert after(workspace, "default", bypass, shown="original") == "bypass{node=leak},default"


def test_a_tensor_that_a_pass_makes_is_added_after_it(workspace):
    run = workspace.run(Pipeline.parse("quantize-dynamic"))
    made = next(n for n in run.final.model.graph if n.op_type == "MatMulInteger").outputs[0].name
    passes = after(workspace, "quantize-dynamic", ("add-outputs", made))
    assert passes == f"quantize-dynamic,add-outputs{{tensors={made}}}"
    assert (
        after(workspace, passes, ("remove-outputs", "y")) == f"{passes},remove-outputs{{tensors=y}}"
    )


def test_a_second_thought_replaces_the_first(workspace):
    typo, mended = ("rename", "x", "", "imgae"), ("rename", "imgae", "", "image")
    assert after(workspace, "none", typo, mended) == "rename{from=x to=image}"
    assert after(workspace, "none", typo, ("rename", "imgae", "", "x")) == "none"
    first, second, back = (("set-attribute", "leak", "alpha", v) for v in ("1", "2", "0.01"))
    assert after(workspace, "none", first, second) == "set-attribute{node=leak name=alpha value=2}"
    assert after(workspace, "none", first, back) == "none"


@pytest.mark.parametrize(
    "click",
    [
        ("bypass", "leak"),
        ("add-outputs", "a"),
        ("fix-input", "gain", "", "2"),
        ("rename", "x", "", "image"),
        ("rename", "x", "0", "batch"),
        ("set-batch", "x", "", "4"),
    ],
)
def test_a_double_click_edits_once(workspace, click):
    seen = workspace.run(Pipeline.parse("default"))
    once = with_edit(workspace, seen, seen.final, Request(*click)).pipeline
    assert with_edit(workspace, workspace.run(once), seen.final, Request(*click)).pipeline == once


def test_an_edit_does_not_slip_in_before_one_that_removes_its_subject(workspace):
    with pytest.raises(PipelineError, match="no tensor or axis 'y'"):
        click = ("rename", "y", "", "z")
        after(
            workspace, "add-outputs{tensors=a},remove-outputs{tensors=y}", click, shown="original"
        )


def test_the_last_word_on_the_batch_holds(workspace):
    free, four, two = ("make-dynamic", "x", "0", "n"), *(("set-batch", "x", "", n) for n in "42")
    assert after(workspace, "default", four, two) == "set-batch{size=2},default"
    for clicks, shape in (((four, free, two), "[2,4]"), ((four, free, two, free), "[n,4]")):
        run = workspace.run(Pipeline.parse(after(workspace, "default", *clicks)))
        assert str(run.final.model.graph.inputs[0].shape) == shape


def test_an_edit_that_changes_nothing_says_why(workspace):
    with pytest.raises(PipelineError, match=r"alpha of leak is 0\.01 already"):
        after(workspace, "none", ("set-attribute", "leak", "alpha", "0.01"))


def test_a_renamed_input_is_one_card_of_the_diff(workspace):
    run = workspace.run(Pipeline.parse("rename{from=x to=image}"))
    sides = workspace.diff_sides(run.original, run.final, run.log, Bounds())
    [scene] = build_view(sides, ViewOptions(merged=True)).scenes
    inputs = [(card.title, card.change) for card in scene.cards.values() if card.kind == "input"]
    assert sorted(inputs) == [("gain", ""), ("x → image", "altered")]


def test_one_rewrite_alone(workspace):
    run = workspace.run(Pipeline.parse("default"))
    pipeline = only_at(workspace, run, Slot(0, "remove-passthrough"), "again")
    assert str(pipeline) == "default{remove-passthrough.only=again}"
    left = [node.name for node in workspace.run(pipeline).final.model.graph]
    assert ("copy" in left, "again" in left) == (True, False)
    with pytest.raises(PipelineError, match=r"cannot rewrite only 'agian'.*Did you mean 'again'"):
        workspace.run(Pipeline.parse("default{only=agian}"))


def test_a_goal_keeps_the_edits():
    early, late = "fix-input{name=gain value=2}", "bypass{node=leak}"
    board = Switchboard.parse(f"{early},default,{late}").for_goal(GOALS["smaller"])
    assert str(board.pipeline) == f"{early},upgrade-opset,default,{late},quantize-dynamic"
    assert board.for_goal(GOALS["smaller"]) == board


def test_a_batch_that_can_be_followed_only_after_default_is_changed_there():
    text = """g (float[1,4] x) => (float[1,4] y) <int64 first = {0}> {
        list = SequenceConstruct(x)  item = SequenceAt(list, first)  y = Relu(item) }"""
    workspace, click = Workspace(Stage(parse(text)), Cache()), ("make-dynamic", "x", "0", "n")
    assert after(workspace, "default", click) == "default,make-dynamic{axes=x[0]:n}"
    with pytest.raises(PipelineError, match=r"declined.*SequenceConstruct"):
        after(workspace, "none", click)
