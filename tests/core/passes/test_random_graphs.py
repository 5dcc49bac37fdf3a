"""Set PASSLENS_RANDOM_GRAPHS=5000 for a long search."""

import os

import pytest

from passlens.core.model import count_operators, from_proto, to_bytes
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from passlens.core.support.cache import Cache
from support.random_graphs import check_seed, random_model

DEFAULT = Pipeline.parse("default")


@pytest.mark.parametrize("seed", range(int(os.environ.get("PASSLENS_RANDOM_GRAPHS", 200))))
def test_passes_in_a_random_order_keep_the_outputs(seed):
    run = check_seed(seed)
    counts = count_operators(run.original.model)
    for row in run.rows:
        counts.update(row.operator_delta)
    assert +counts == count_operators(run.final.model), "the log misses a change"


@pytest.mark.parametrize("seed", range(25))
def test_default_gives_the_same_bytes_however_it_runs_and_then_rests(seed):
    original, cache = Stage(from_proto(random_model(seed))), Cache(2**30)
    untouched = to_bytes(original.model)
    run_pipeline(original, Pipeline.parse("default{without=merge-reshapes}"), cache=cache)
    staged = to_bytes(run_pipeline(original, DEFAULT, cache=cache).final.model)
    in_place = run_pipeline(original, DEFAULT, keep_stages=False).final
    assert staged == to_bytes(in_place.model)
    assert to_bytes(original.model) == untouched
    assert run_pipeline(in_place, DEFAULT, keep_stages=False).log == []
