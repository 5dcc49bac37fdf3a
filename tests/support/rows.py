"""Holding a model with another number of rows to onnxruntime, and doing so on random graphs."""

import copy
import random

import numpy as np
import onnx

from passlens.core.check import Checker
from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from support import ort_session, signed
from support.baked_graphs import baked_model
from support.random_graphs import INPUTS, PROBES, feeds, random_model


def assert_rows_match(before, after, inputs, axes, old=1, tolerance=1e-4):
    """Each row of `inputs`, along `axes` by input, gives in `after` what it gives alone."""
    original, together = ort_session(before), ort_session(after).run(None, inputs)
    size = next(inputs[name].shape[axis] for name, axis in axes.items())
    alone = [
        original.run(None, inputs | {n: inputs[n].take([row] * old, a) for n, a in axes.items()})
        for row in range(size)
    ]
    for got, *rows in zip(together, *alone, strict=True):
        grown = [axis for axis in range(got.ndim) if got.shape[axis] != rows[0].shape[axis]]
        for row, want in enumerate(rows):
            own = got
            if grown:
                (axis,) = grown
                own = np.concatenate([np.split(got, size, axis)[row]] * old, axis)
            scale = np.abs(want[np.isfinite(want)]).max(initial=1) if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(own, want, 0, tolerance * scale, strict=True)


def resized(before, first, axes, old, make_inputs, draw, with_check):
    """Run one of the two edits on a proto. It must decline, or be right for each row."""
    places = ",".join(f"{name}[{axis}]" for name, axis in axes.items())
    dynamic = f"make-dynamic{{axes={places.replace(']', ']:rows')}}}"
    edit, sizes = draw.choice([(dynamic, [3, 1]), (f"set-batch{{size=3 axes={places}}}", [3])])
    passes = first + edit + draw.choice(["", "", ",default"])
    run = run_pipeline(Stage(from_proto(before)), Pipeline.parse(passes))
    assert [row.error for row in run.rows if row.error and row.failure == "failed"] == []
    if run.has_refusal:
        return run
    after = to_proto(run.final.model)
    onnx.checker.check_model(after, full_check=True)
    for size in sizes:
        assert_rows_match(before, after, make_inputs(size), axes, old, 1e-3)
    if with_check:
        check = Checker(run.original).check_run(run)
        assert check.verdict != "differs", check.reason
    return run


def check_baked_seed(seed, with_check=False):
    draw = random.Random(seed)
    shape = [draw.choice([1, 2, 4, 6]) for _ in range(draw.randint(2, 4))]
    axis = draw.choice([0, 0, 1])
    shape[axis] = old = draw.choice([1, 1, 2, 4])
    flag = np.array(draw.random() < 0.5)

    def make_inputs(size):
        return {"x": signed(*shape[:axis], size, *shape[axis + 1 :]), "flag": flag}

    first = draw.choice(["", "", "", "default,"])
    return [
        resized(baked_model(seed, shape), first, {"x": axis}, old, make_inputs, draw, with_check)
    ]


def check_pinned_seed(seed, with_check=False):
    """A graph that was written for any size and then pinned, with each of its outputs alone."""
    draw, model = random.Random(seed), random_model(seed, plain=True)
    symbol, old = draw.choice("nnnmk"), draw.choice([1, 1, 2, 4])
    sizes = PROBES[0] | {symbol: old}
    pinned = {symbol, *(other for other in sizes if draw.random() < 0.6)}
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, INPUTS[value.name], strict=True):
            if size in pinned:
                dim.dim_value = sizes[size]
            elif size in sizes:
                dim.dim_param = size
    axes = {name: shape.index(symbol) for name, shape in INPUTS.items() if symbol in shape}
    try:
        ort_session(model).run(None, feeds(sizes))
    except Exception:  # not a valid size for this graph
        return []
    first, runs = "remove-dead-code," + draw.choice(["default,", "fold-constants,", ""]), []
    for output in [copy.copy(output) for output in model.graph.output]:
        model.graph.ClearField("output")
        model.graph.output.append(output)
        runs.append(
            resized(model, first, axes, old, lambda n: feeds(sizes | {symbol: n}), draw, with_check)
        )
    return runs
