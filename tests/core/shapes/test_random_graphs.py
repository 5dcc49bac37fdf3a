"""Soundness on random graphs, at sizes that include 0 and 1."""

import contextlib
import random

import pytest

from passlens.core.model import from_proto
from passlens.core.runtime import Plan
from passlens.core.shapes import infer_shapes
from passlens.core.support.errors import RunError
from support import ort_session
from support.shape_graphs import random_feeds, random_shape_graph
from support.soundness import Auditor


def some_feeds(seed, count):
    rng = random.Random(seed)
    yield random_feeds({"n": 3, "m": 6, "k": 4})
    for _ in range(count):
        yield random_feeds({name: rng.choice([0, 0, 1, 1, 2, 3, 4, 6, 9]) for name in "nmk"}, seed)


def audit_with_our_runtime(seed):
    """A node's facts rest only on earlier nodes, so a run counts up to the one that fails."""
    model = from_proto(random_shape_graph(seed))
    plan = Plan(model)
    strict = infer_shapes(model, assume=False, may_be_empty="nmk")
    assert not strict.assumed_nonempty(*model.graph.outputs)
    nonempty = infer_shapes(model, assume=False)
    for feeds in some_feeds(seed, 8):
        for shapes in (strict, nonempty):
            with contextlib.suppress(RunError):
                plan.run(feeds, hook=Auditor(model, feeds, shapes).hook)


def audit_with_onnxruntime(seed):
    proto = random_shape_graph(seed)
    model, runs = from_proto(proto), 0
    shapes, plan = infer_shapes(model), Plan(model)
    try:
        session = ort_session(proto)
    except Exception:  # its own inference refuses some valid graphs
        return 0
    for index, feeds in enumerate(some_feeds(seed, 8)):
        try:
            plan.run(feeds)
            outputs = session.run(None, feeds)
        except Exception:  # these sizes do not suit the graph
            continue
        auditor = Auditor(model, feeds, shapes, slack=index % 3)
        for value, real in zip(model.graph.outputs, outputs, strict=True):
            auditor.check(value, real)
        runs += 1
    return runs


@pytest.mark.parametrize("seed", range(120))
def test_facts_for_passes_hold_at_every_size(seed):
    audit_with_our_runtime(seed)


def test_facts_and_bounds_hold_in_onnxruntime():
    assert sum(map(audit_with_onnxruntime, range(1000, 1120))) > 300
