"""Models that release 0.1.0 exported open whole, and give what they gave."""

import numpy as np
import onnx
import pytest
from release.surface import RECORD, SAMPLES

from passlens import core

each_export = pytest.mark.parametrize("name", RECORD["exports"])


def assert_recorded_outputs(name, model, **options):
    inputs = np.load(SAMPLES / "models" / f"{RECORD['exports'][name]['model']}.npz")
    outputs = core.run_model(model, dict(inputs), **options)
    recorded = np.load(SAMPLES / "exports" / f"{name}.npz")
    assert list(outputs) == list(recorded)
    for key, want in recorded.items():
        # Another processor may round a half or an int8 the other way.
        share = 2e-2 if name in ("quantize", "fp16", "fake_fp16", "recommender") else 1e-4
        np.testing.assert_allclose(outputs[key], want, 0, share * np.abs(want).max(), strict=True)


def wiring(proto):
    nodes = [(each.name, node) for each in proto.functions for node in each.node]
    return [(name, node.op_type, list(node.input), list(node.output)) for name, node in nodes]


def notes(proto):
    nodes = [*proto.graph.node, *(node for each in proto.functions for node in each.node)]
    holders = [proto, *nodes, *proto.functions]
    return {(entry.key, entry.value) for holder in holders for entry in holder.metadata_props}


@each_export
def test_an_export_runs_in_its_groups_and_within_its_bounds(name):
    old, groups = RECORD["exports"][name], []
    model = core.load_model(SAMPLES / "exports" / f"{name}.onnx")
    assert_recorded_outputs(name, model, on_group=groups.append)
    assert (len(groups), [each for each in groups if each.fallback]) == (old["groups"], [])
    tensors = core.infer_bounds(model).to_json()["tensors"]
    maxima = {key: [dim["max"] for dim in tensors[key]["dims"]] for key in old["maxima"]}
    assert maxima == old["maxima"]


@each_export
def test_an_export_is_saved_again_whole(name, tmp_path):
    path = SAMPLES / "exports" / f"{name}.onnx"
    core.save_model(core.optimize(core.load_model(path), "none").model, tmp_path / "again.onnx")
    old, new = onnx.load(path), onnx.load(tmp_path / "again.onnx")
    assert list(new.graph.node) == list(old.graph.node)
    assert wiring(new) == wiring(old)
    assert notes(old) <= notes(new)
    assert_recorded_outputs(name, core.load_model(tmp_path / "again.onnx"))


@each_export
def test_an_export_can_be_optimised_further(name):
    result = core.optimize(core.load_model(SAMPLES / "exports" / f"{name}.onnx"))
    assert (result.check.verdict, result.errors) == ("match", [])
    assert_recorded_outputs(name, result.model)
