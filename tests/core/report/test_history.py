import pytest
from awkward_graphs import GRAPHS

from passlens.core.facts.history import NodeHistory, Spotlights
from passlens.core.model import from_proto
from passlens.core.rewrite import Pipeline, Rewrite, Stage, run_pipeline
from passlens.core.rewrite.log import descendants
from passlens.core.support.cache import Cache
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace
from support.work import assert_linear


@pytest.mark.parametrize("name", ["convnet", "transformer"])
def test_a_spotlight_has_all_that_the_whole_log_would_give(name):
    pipeline = Pipeline.parse("default,fuse-activation")
    log = run_pipeline(examples()[name].stage, pipeline, keep_stages=False).log
    spotlights = Spotlights(log)
    for position, rewrite in enumerate(log):
        made = descendants(rewrite.added + rewrite.altered, log[position + 1 :])
        assert set(spotlights.at(position)) == {rewrite.node, *rewrite.touched, *made}


def test_a_long_chain_of_rewrites_is_not_followed_from_each_link():
    log = [Rewrite("p", "r", f"n{i}", "", (f"n{i}",), (f"n{i + 1}",)) for i in range(5000)]
    assert Spotlights(log).at(0) == ["n0", "n1"]
    assert Spotlights(log).at(4998) == ["n4998", "n4999", "n5000"]


def test_the_spotlights_of_a_whole_chain_cost_linear_work():
    def chain(count):
        return [Rewrite("p", "r", f"n{i}", "", (f"n{i}",), (f"n{i + 1}",)) for i in range(count)]

    assert_linear(lambda log: list(map(Spotlights(log).at, range(len(log)))), chain, 100)


def test_the_histories_of_nodes_that_one_rewrite_altered_cost_linear_work():
    def merged(size):
        workspace = Workspace(Stage(from_proto(GRAPHS["equal-weights"](size))), Cache())
        return workspace, workspace.run(Pipeline.parse("merge-duplicate-weights"))

    def tell_all(given):
        history = NodeHistory(*given)
        assert sum(bool(history.blocks(node.name)) for node in given[1].final.model.graph) > 3

    assert_linear(tell_all, merged)
