"""A place for every tensor."""

import itertools
import random

import numpy as np
import pytest

from passlens import core
from passlens.core.model import from_proto
from passlens.core.shapes.bounds import packing
from passlens.core.shapes.bounds.packing import Buffer, bytes_in_use, extent, pack
from passlens.core.workspace.examples import examples
from support import LIGHT_MODELS, parse, real_model
from support.arenas import assert_nothing_is_overwritten
from support.shape_graphs import random_shape_graph
from support.shaped import Shaped


def checked(model, bounds, most=1.1):
    bound = core.infer_bounds(model, bounds)
    report = bound.to_json()
    assert_nothing_is_overwritten(model, report)
    assert report["peak_bytes"] <= report["arena"]["bytes"] <= most * report["peak_bytes"]
    return bound.arena


def test_a_chain_takes_turns_in_two_places():
    text = "g (float[n] x) => (float[] y) { a = Neg(x) b = Neg(a) y = Neg(b) }"
    arena = checked(parse(text), core.Bounds(256))
    assert (arena.bytes, arena.without_reuse) == (2048, 4096)
    assert arena.offsets == {"x": 0, "a": 1024, "b": 0, "y": 1024}
    assert [(box.first, box.last) for box in arena.boxes] == [(0, 0), (0, 1), (1, 2), (2, 2)]


def test_unused_tensors_and_early_outputs_have_places_and_weights_none():
    text = """g (float[8] x, float[8] idle, float[8] w) => (float[] early, float[8] x, float[] y) {
        early = Neg(x)
        one = Constant<value = float {1}>()
        half, unread = Split(x)
        shifted = Add(half, one)
        y = Concat<axis=0>(shifted, w)
    }"""
    arena = checked(parse(text, w=np.ones(8, "f4")), core.Bounds(), most=1.3)
    assert arena.offsets.keys() == {"x", "idle", "early", "half", "unread", "shifted", "y"}


def test_a_model_without_nodes_holds_its_inputs_apart():
    model = parse("g (float[4] a, float[4] b) => (float[4] a, float[4] b) {}")
    assert checked(model, core.Bounds()).bytes == 32


def test_a_branch_writes_into_its_nodes_output_and_uses_that_room_until_then():
    text = """g (float[256] x, bool[64] c) => (float[] y) {
        [first] on = Gather(c, zero)
        [if] y = If(on) <
            then_branch = yes () => (float[] a) { p = Neg(x) q = Neg(p) r = Neg(q) a = Neg(r) },
            else_branch = no () => (float[] b) { s = Neg(x) t = Neg(s) b = Neg(t) }
        >
    }"""
    arena = checked(parse(text, zero=np.int64(0)), core.Bounds(), most=1.01)
    assert arena.offsets["y"] == arena.offsets["if/then_branch/a"]
    assert arena.offsets["y"] == arena.offsets["if/else_branch/b"]
    assert (arena.steps[0], len(arena.steps), arena.steps[-1]) == ("first", 9, "if")


def test_a_function_has_room_in_each_call():
    text = """<ir_version: 10, opset_import: ["": 19, "custom": 1]>
    g (float[4] x) => (float[] y) { once = custom.Grow(x) y = custom.Grow(once) }
    <domain: "custom", opset_import: ["": 19]>
    Grow (a) => (c) { b = Concat<axis=0>(a, a) c = Relu(b) }"""
    arena = checked(parse(text), core.Bounds())
    assert (arena.bytes, list(arena.offsets)) == (32 + 64 + 64, ["x", "once", "y"])
    assert [box.size for box in arena.boxes if box.tensor == "custom.Grow/b"] == [32, 64]


def test_a_group_for_a_backend_is_no_single_kernel():
    model, bounds = examples()["convnet"].stage.model, core.Bounds(2)
    cut = core.optimize(model, "partition{backend=onnxruntime}", bounds=bounds, verify=False).model
    assert checked(cut, bounds).bytes >= core.infer_bounds(model, bounds).peak_bytes


def test_a_tensor_that_is_largest_for_an_empty_input_has_room_for_that():
    text = """g (float[n] x) => (float[] y) {
        size = Shape(x)
        end = Sub(size, one)
        y = Slice(table, zero, end)
    }"""
    constants = {"one": np.array([1]), "zero": np.array([0]), "table": np.ones(100, "f4")}
    assert checked(parse(text, **constants), core.Bounds(4), most=20).bytes >= 99 * 4


def test_there_is_no_arena_while_any_tensor_is_unbounded():
    bound = Shaped("g (float[n] x) => (float[] y) { y = Neg(x) }").bound()
    assert (bound.arena, bound.to_json()["arena"]) == (None, {"bytes": None, "offsets": {}})


@pytest.mark.parametrize("name", examples())
def test_the_examples(name):
    checked(examples()[name].stage.model, core.Bounds(8, 64))


def test_random_graphs_with_branches_and_loops():
    planned = 0
    for seed in range(24):
        model = from_proto(random_shape_graph(seed))
        report = core.infer_bounds(model, core.Bounds(9, 9)).to_json()
        if report["peak_bytes"] and all(t["dims"] is not None for t in report["tensors"].values()):
            assert_nothing_is_overwritten(model, report)
            assert report["arena"]["bytes"] >= report["peak_bytes"]
            planned += 1
    assert planned > 8


@pytest.mark.parametrize(("most_pairs", "waste"), [(10**6, 1.1), (0, 1.6)])
def test_random_buffers_are_aligned_and_apart(most_pairs, waste, monkeypatch):
    monkeypatch.setattr(packing, "_MOST_PAIRS", most_pairs)
    for rng in map(random.Random, range(8)):
        sizes = (rng.choice([0, 1, 4, 8, 1000]) * rng.randint(1, 40) for _ in range(60))
        buffers = [Buffer(size, [(i, i + rng.randint(0, 9))]) for i, size in enumerate(sizes)]
        offsets = pack(buffers)
        placed = list(zip(buffers, offsets, strict=True))
        assert all(
            at % (64 if size >= 1024 else size & -size & 15 or 1) == 0 for (size, _), at in placed
        )
        for (early, low), (late, high) in itertools.combinations(placed, 2):
            if late.spans[0][0] <= early.spans[0][1]:
                assert max(low, high) >= min(low + early.size, high + late.size)
        assert extent(buffers, offsets) <= waste * max(bytes_in_use(buffers))


def test_buffers_that_all_meet_are_not_compared_in_pairs():
    buffers = [Buffer(4096, [(step, 20_000)]) for step in range(20_000)]
    assert extent(buffers, pack(buffers)) == 4096 * 20_000


@pytest.mark.real_models
@pytest.mark.parametrize(
    "name",
    [
        *("minilm", "minilm_int8", "resnet50", "bert", "gpt2", "piper", "silero_vad", "ocr_cls"),
        *("smollm_dynamo", "smollm_genai", "smollm_int4"),
        *(path.stem for path in LIGHT_MODELS),
    ],
)
def test_real_models_need_little_more_than_their_peak(name):
    light = {path.stem: path for path in LIGHT_MODELS}
    model = core.load_model(light[name]) if name in light else real_model(name)
    named = {"Range_length": 400} if name == "piper" else {}
    for each in (model, core.optimize(model, verify=False).model):
        for batch, length in ((1, 128), (8, 576)):
            checked(each, core.Bounds(batch, length, named))
