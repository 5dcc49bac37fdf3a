import contextlib
from dataclasses import dataclass, replace
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passlens.core.rewrite import Pass, Pipeline, all_passes, option
from passlens.core.rewrite.default import DEFAULT_PASSES
from passlens.core.rewrite.pipeline import Slot
from passlens.core.support.errors import PipelineError


@dataclass(frozen=True)
class Tunable(Pass):
    name = "tunable"
    min_ops: int = option(1, "")
    share: float | None = option(None, "")
    clamp: bool = option(True, "")
    mode: Literal["fast", "slow"] = option("fast", "")
    note: str = option("", "")
    blocklist: tuple[str, ...] = option((), "")


@pytest.fixture(autouse=True, scope="module")
def _registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(all_passes(), "tunable", Tunable)
        yield


def running(pipeline):
    return [slot.name for slot, _, enabled in pipeline.slots() if enabled]


def test_options_of_each_kind_are_read():
    text = 'tunable{blocklist=0-3,5 min-ops=2 share=1e-3 clamp=off mode=slow note="a \\"b\\" }"}'
    assert Pipeline.parse(text).entries == (
        Tunable((), 2, 0.001, False, "slow", 'a "b" }', ("0-3", "5")),
    )


def test_default_leaves_out_reorders_and_configures_its_passes():
    pipeline = Pipeline.parse(
        "default{order=fuse-conv-bn without=fold-constants fuse-conv-bn.skip=bn1}, fuse-activation"
    )
    rest = [name for name in DEFAULT_PASSES if name not in ("fuse-conv-bn", "fold-constants")]
    assert running(pipeline) == ["fuse-conv-bn", *rest, "fuse-activation"]
    assert pipeline.entries[0].members[0].skip == ("bn1",)
    assert Pipeline.parse(str(pipeline)) == pipeline


def test_an_option_of_all_its_passes_is_written_once():
    assert str(Pipeline.parse("default{may-be-empty=past}")) == "default{may-be-empty=past}"


@pytest.mark.parametrize("text", ["", "none", " \r\n"])
def test_the_empty_pipeline(text):
    assert str(Pipeline.parse(text)) == "none"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fuse-conv-nb", "Did you mean 'fuse-conv-bn'"),
        ("defualt", "Did you mean 'default'"),
        ("tunable{min-op=2}", "Did you mean 'min-ops'"),
        ("default{witout=x}", "Did you mean 'without'"),
        ("default{without=fold-constant}", "Did you mean 'fold-constants'"),
        ("tunable{min-ops=-1}", "a whole number"),
        ("tunable{share=nan}", "a number"),
        ("tunable{mode=quick}", "one of fast, slow"),
        ("tunable{clamp clamp}", "twice"),
        ("tunable{min-ops=2", "character 18: expected an option or '}', found the end"),
        ("default fuse-activation", "expected a comma"),
        ('tunable{note="open}', "expected a JSON string"),
    ],
)
def test_a_mistake_is_explained(text, message):
    with pytest.raises(PipelineError, match=message):
        Pipeline.parse(text)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text(min_size=1), max_size=3).map(tuple), st.text())
def test_any_node_id_survives_the_string(ids, note):
    pipeline = Pipeline((Tunable(skip=ids, note=note),))
    assert Pipeline.parse(str(pipeline)) == pipeline


PIECES = [*'{}=," .[]\\', "default", "tunable", "skip", "without", "order", "min-ops", "1", "é"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_pipeline_or_a_clear_error(text):
    with contextlib.suppress(PipelineError):
        pipeline = Pipeline.parse(text)
        assert Pipeline.parse(str(pipeline)) == pipeline


def test_edits_from_the_page():
    pipeline = Pipeline.parse("default")
    slot = Slot(0, "fuse-conv-bn")
    assert str(pipeline.toggled(slot)) == "default{without=fuse-conv-bn}"
    assert pipeline.toggled(slot).toggled(slot) == pipeline
    assert running(pipeline.moved(slot, Slot(0, DEFAULT_PASSES[0])))[0] == "fuse-conv-bn"
    skipping = replace(all_passes()["fuse-conv-bn"](), skip=("a b",))
    assert str(pipeline.configured(slot, skipping)) == 'default{fuse-conv-bn.skip="a b"}'
    longer = pipeline.added(Tunable())
    assert str(longer.moved(Slot(1, "tunable"), slot)) == "tunable,default"
    assert longer.toggled(Slot(1, "tunable")) == pipeline
