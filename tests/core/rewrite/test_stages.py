import subprocess
import sys
from dataclasses import dataclass

import pytest

from passlens.core.model import count_operators, to_bytes
from passlens.core.rewrite import Pass, Pipeline, run_pipeline
from passlens.core.rewrite.log import ancestry, descendants
from passlens.core.rewrite.pipeline import Default
from passlens.core.support.cache import Cache
from passlens.core.support.errors import PipelineError
from passlens.core.workspace.examples import examples

CONVNET = examples()["convnet"].stage


def run(text, stage=CONVNET, **options):
    return run_pipeline(stage, Pipeline.parse(text), **options)


def row_of(finished, name):
    return next(row for row in finished.rows if row.pass_.name == name)


@dataclass(frozen=True)
class Throws(Pass):
    name = "throws"

    def run(self, rewriter):
        node = rewriter.nodes("Relu")[0]
        with rewriter.rewrite(node, "") as edit:
            edit.replace(node.outputs[0], node.inputs[0])
            raise KeyError("oops")


@dataclass(frozen=True)
class MakesACycle(Pass):
    name = "cycle"

    def run(self, rewriter):
        first, *_, last = rewriter.nodes("Relu")
        with rewriter.rewrite(first, "") as edit:
            edit.set_input(first, 0, last.outputs[0])


@dataclass(frozen=True)
class UsesANewerOperator(Pass):
    name = "newer"

    def run(self, rewriter):
        node = rewriter.nodes("Relu")[0]
        with rewriter.rewrite(node, "") as edit:
            edit.replace(node.outputs[0], edit.op("Gelu", node.inputs[0]))


@dataclass(frozen=True)
class NeverSettles(Pass):
    name = "restless"

    def run(self, rewriter):
        node = rewriter.nodes("Relu")[0]
        with rewriter.rewrite(node, "") as edit:
            edit.replace(node.outputs[0], edit.op("Relu", node.inputs[0]))


def test_no_stage_changes_once_made():
    before = to_bytes(CONVNET.model)
    cache = Cache()
    first = run("fuse-conv-bn", cache=cache).final
    fused = to_bytes(first.model)
    run("fuse-conv-bn,default,fuse-activation", cache=cache)
    assert (to_bytes(CONVNET.model), to_bytes(first.model)) == (before, fused)


def test_a_step_that_changes_nothing_returns_the_same_stage():
    steps = run("default").steps
    assert {step.after is step.before for step in steps} == {True, False}
    assert all((step.after is step.before) != bool(step.report.rewrites) for step in steps)


def test_a_toggle_reuses_the_stages_before_it():
    cache = Cache()
    whole = run("default", cache=cache)
    toggled = run("default{without=fuse-conv-bn}", cache=cache)
    assert row_of(toggled, "fold-constants").steps[0].after is (
        row_of(whole, "fold-constants").steps[0].after
    )
    assert run("default", cache=cache).final is whole.final


@pytest.mark.parametrize("example", list(examples()))
def test_the_bytes_are_the_same_however_the_pipeline_is_run(example):
    stage, text = examples()[example].stage, "default,fuse-activation"
    expected = to_bytes(run(text, stage).final.model)
    cache = Cache()
    run("default{without=fuse-conv-bn}", stage, cache=cache)
    for options in ({"keep_stages": False}, {"cache": cache}, {"cache": Cache(max_bytes=200_000)}):
        assert to_bytes(run(text, stage, **options).final.model) == expected


def test_ids_are_the_same_in_another_process():
    script = (
        "from passlens.core.workspace.examples import examples; from passlens.core.passes import *;"
        "stage = examples()['transformer'].stage;"
        "print([n.name for n in run_pipeline(stage, Pipeline.parse('default')).final.model.graph])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    here = run("default", examples()["transformer"].stage).final.model
    assert printed.strip() == str([node.name for node in here.graph])


def test_the_deltas_add_up_to_the_change_in_operators():
    finished = run("default,fuse-activation")
    counts = count_operators(CONVNET.model)
    for row in finished.rows:
        counts.update(row.operator_delta)
    assert +counts == count_operators(finished.final.model)


def test_replay_stops_after_a_rewrite():
    step = run("fuse-conv-bn").steps[0]
    left = [count_operators(step.replay(n).model)["BatchNormalization"] for n in range(3)]
    assert left == [3, 2, 1]


def test_one_rewrite_can_be_switched_off():
    finished = run("fuse-conv-bn{skip=bn1}")
    assert [rewrite.node for rewrite in finished.log] == ["bn2"]
    assert "switched off" in finished.rows[0].remarks[0].sentence
    with pytest.raises(PipelineError, match="cannot skip 'bn9'"):
        run("fuse-conv-bn{skip=bn9}")


def test_a_node_is_traced_to_its_originals_and_back():
    finished = run("fuse-conv-bn,fuse-activation")
    fused = finished.final.model.graph[0].name
    history, originals = ancestry(fused, finished.log)
    assert [rewrite.pass_name for rewrite in history] == ["fuse-conv-bn", "fuse-activation"]
    assert set(originals) == {"conv1", "bn1", "relu1"}
    assert fused in descendants(["bn1"], finished.log)


@pytest.mark.parametrize("keep_stages", [True, False])
@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (Throws(), "failed and was undone. KeyError"),
        (MakesACycle(), "invalid graph"),
        (UsesANewerOperator(), "does not exist in opset 17"),
    ],
)
def test_a_faulty_pass_is_undone_and_the_rest_runs(faulty, message, keep_stages):
    first, last = Pipeline.parse("fold-constants,fuse-conv-bn").entries
    finished = run_pipeline(CONVNET, Pipeline((first, faulty, last)), keep_stages=keep_stages)
    assert message in finished.rows[1].error
    assert to_bytes(finished.final.model) == to_bytes(
        run("fold-constants,fuse-conv-bn").final.model
    )


def test_rounds_that_never_settle_stop_and_say_so():
    assert not run_pipeline(CONVNET, Pipeline((Default((NeverSettles(),)),))).settled
