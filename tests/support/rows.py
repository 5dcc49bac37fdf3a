"""Holding a model with another number of rows to onnxruntime, and doing so on random graphs."""

import random

import numpy as np
import onnx

from passlens.core.check import Checker
from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import Pipeline, Stage, run_pipeline
from support import ort_session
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


def check_seed(seed, with_check=False):
    """Resize one axis of a random graph, for each output alone. Gives the runs that did so."""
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
    places = ",".join(f"{name}[{axis}]" for name, axis in axes.items())
    edit, new_sizes = draw.choice(
        [
            (f"make-dynamic{{axes={places.replace(']', ']:rows')}}}", [3, 1]),
            (f"set-batch{{size=3 axes={places}}}", [3]),
        ]
    )
    first = draw.choice(["default,", "default,", "fold-constants,", ""])
    last = draw.choice(["", "", ",default"])
    runs = []
    for output in list(model.graph.output):
        before = onnx.ModelProto()
        before.CopyFrom(model)
        del before.graph.output[:]
        before.graph.output.append(output)
        passes = f"remove-dead-code,{first}{edit}{last}"
        try:
            ort_session(before).run(None, feeds(sizes))
        except Exception:  # not a valid size for this graph
            return runs
        run = run_pipeline(Stage(from_proto(before)), Pipeline.parse(passes))
        runs.append(run)
        assert [row.error for row in run.rows if row.error and row.failure == "failed"] == []
        if run.has_refusal:
            continue
        after = to_proto(run.final.model)
        onnx.checker.check_model(after, full_check=True)
        for size in new_sizes:
            if size > 1 or old == 1:  # else nothing shows on which axis an output has its rows
                assert_rows_match(before, after, feeds(sizes | {symbol: size}), axes, old, 1e-3)
        if with_check:
            check = Checker(run.original).check_run(run)
            assert check.verdict != "differs", check.reason
    return runs
