from awkward_graphs import GRAPHS

from passlens.core.model import from_proto
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from support.work import assert_linear


def test_rows_are_followed_through_a_loop_that_carries_many_tensors_in_linear_work():
    def fixed(size):
        return run_pipeline(Stage(from_proto(GRAPHS["wide-loop"](size))), pin).final

    def make_dynamic(stage):
        assert run_pipeline(stage, Pipeline.parse("make-dynamic")).log

    pin = Pipeline.parse("set-batch{size=2}")
    assert_linear(make_dynamic, fixed, 80)
