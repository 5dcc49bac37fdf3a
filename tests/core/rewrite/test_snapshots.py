"""Stages that are made on demand, and shapes that are inferred once."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import pytest

from passlens.core.model import all_nodes, to_bytes
from passlens.core.rewrite import Pipeline, Stage, draft, run_pipeline, runner, snapshots
from passlens.core.shapes import infer_shapes
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace

DEFAULT = Pipeline.parse("default")


def counted(monkeypatch, name, *modules):
    calls, function = [], getattr(modules[0], name)
    for module in modules:
        monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def changed(run):
    return [step for step in run.steps if step.report.rewrites]


def test_a_toggle_copies_the_graph_once(monkeypatch):
    workspace = Workspace(Stage(examples()["transformer"].stage.model), Cache())
    steps = changed(workspace.run(DEFAULT))
    assert len(steps) > 3
    clones = counted(monkeypatch, "clone_model", snapshots)
    for step in (steps[0], steps[2]):
        run = workspace.run(DEFAULT.toggled(step.slot))
        workspace.totals(run.final)
        workspace.operators(run)
    assert len(clones) == 2


@pytest.mark.parametrize("example", list(examples()))
def test_a_stage_made_later_is_the_draft_as_it_was(example, monkeypatch):
    drafts, refresh = [], runner.refresh_notes
    with monkeypatch.context() as patch:
        patch.setattr(
            runner, "refresh_notes", lambda d: refresh(d) or drafts.append(to_bytes(d.model))
        )
        run = run_pipeline(examples()[example].stage, DEFAULT)
    asked = [step.after for step in changed(run)]
    with ThreadPoolExecutor(4) as threads:
        models = list(threads.map(lambda stage: stage.model, [*asked[::-1], *asked]))
    assert [to_bytes(model) for model in models[len(asked) :]] == drafts
    assert all(first is second for first, second in zip(models, models[::-1], strict=True))
    operators = Workspace(run.original, Cache()).operators(run)
    every = (run.original, *asked)
    assert operators == {n.name: n.op_type for stage in every for n in all_nodes(stage.model)}
    assert replace(run.final, key="other").model is run.final.model


@pytest.mark.parametrize("example", list(examples()))
def test_a_pass_that_is_not_run_again_would_have_said_the_same(example, monkeypatch):
    runs = counted(monkeypatch, "Rewriter", runner)
    quick = run_pipeline(examples()[example].stage, DEFAULT)
    assert example != "transformer" or len(runs) < len(quick.steps)
    monkeypatch.setattr(draft.Draft, "has_facts_of", lambda *_: False)
    thorough = run_pipeline(examples()[example].stage, DEFAULT)
    assert [step.report for step in quick.steps] == [step.report for step in thorough.steps]


def test_a_run_can_be_copied():
    run = run_pipeline(examples()["convnet"].stage, DEFAULT)
    copies = [step.after for step in changed(deepcopy(run))]
    assert [to_bytes(s.model) for s in copies] == [to_bytes(s.after.model) for s in changed(run)]


@pytest.mark.parametrize("is_shown_first", [True, False])
def test_passes_and_display_share_an_inference(is_shown_first, monkeypatch):
    workspace = Workspace(Stage(examples()["transformer"].stage.model), Cache())
    inferences = counted(monkeypatch, "infer_shapes", snapshots, draft)
    if is_shown_first:
        workspace.shapes(workspace.original)
    run = workspace.run(DEFAULT)
    for stage in (run.original, run.final):
        shown, fresh = workspace.shapes(stage), infer_shapes(stage.model)
        assert all(shown[v] == fresh[v] for node in stage.model.graph for v in node.outputs)
    assert len(inferences) == run.steps[-1].round
