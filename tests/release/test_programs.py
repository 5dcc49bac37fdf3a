"""Programs, scripts, pipeline strings and plug-ins written against release 0.1.0 still work."""

import json
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from release.surface import RECORD, SAMPLES, flags, key_paths, parameters, passes, passlens

from passlens import core

# Passlens makes these and hands them over. What a program reads of them is in samples/program.py.
RESULTS = ("Optimized", "PassRow", "PipelineRun", "Rewriter", "Step", "PasslensRep")


@pytest.fixture
def in_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


@pytest.mark.parametrize("name", RECORD["names"])
def test_each_name_takes_the_arguments_that_it_took(name):
    old, new = RECORD["names"][name], parameters(name)
    if name.partition(":")[2] in RESULTS:
        return
    by_name = {each[0]: each for each in new}
    for position, (argument, kind, default) in enumerate(old):
        _, new_kind, new_default = by_name.pop(argument)
        assert default in ("required", new_default), argument
        assert new_kind in (kind, "POSITIONAL_OR_KEYWORD"), argument
        assert kind != "POSITIONAL_OR_KEYWORD" or new[position][0] == argument
    added = [each for each in by_name.values() if not each[1].startswith("VAR_")]
    assert [argument for argument, _, default in added if default == "required"] == []


def test_a_program_runs(in_samples):
    runpy.run_path("program.py")


@pytest.mark.parametrize("command", RECORD["flags"])
def test_each_command_keeps_its_flags(command):
    assert set(RECORD["flags"][command]) - set(flags(command)) == set()


@pytest.mark.parametrize("old", RECORD["commands"], ids=lambda old: old["line"][:60])
def test_a_command_keeps_its_exit_code_files_and_json_keys(old, in_samples):
    code, printed = passlens(*shlex.split(old["line"]))
    assert code == old["exit"]
    assert sorted(file.name for file in Path().glob("out.*")) == old["writes"]
    if old["keys"]:
        assert set(old["keys"]) - key_paths(json.loads(printed)) == set()


def test_each_pass_keeps_its_name_and_options():
    now = {(name, option) for name, options in passes().items() for option in options}
    old = {(name, option) for name, options in RECORD["passes"].items() for option in options}
    assert old - now == set()


@pytest.mark.parametrize(("model", "pipeline", "verdict", "acts", "operators"), RECORD["pipelines"])
def test_a_pipeline_string_keeps_its_meaning(model, pipeline, verdict, acts, operators):
    opened = core.load_model(SAMPLES / f"models/{model}.onnx")
    result = core.optimize(opened, pipeline, bounds=core.Bounds(4))
    assert (result.check.verdict, bool(result.rewrites), result.errors) == (verdict, acts, [])
    left = [node.op_type for node in result.model.graph if node.op_type != "Constant"]
    if "without=fuse-conv-bn" in pipeline:
        assert "fuse-conv-bn" not in {rewrite.pass_name for rewrite in result.rewrites}
    if "default" in pipeline:  # which may learn to do more
        assert len(left) <= operators
    elif verdict == "match":
        assert len(left) == operators


def test_new_nodes_keep_the_ids_that_links_and_pipeline_strings_name():
    model = core.load_model(SAMPLES / "models/convnet.onnx")
    result = core.optimize(model, "default,fuse-activation", verify=False)
    assert set(RECORD["new_ids"]) <= {node for each in result.rewrites for node in each.added}


def test_a_plug_in_works(in_samples):
    (installed := Path("plug_in-1.dist-info")).mkdir()
    (installed / "METADATA").write_text("Name: plug-in\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[passlens.passes]\nmine = plug_in\n")
    Path("m.onnxtxt").write_text(
        "g (float[N] x) => (float[N] y, float[N] z, float[N] e, float[N] k) { a = Neg(x) "
        "[gone] y = Abs(a) b = Neg(x) [kept] k = Abs(b) [r] z = Relu(b) [elu] e = Elu(x) }"
    )
    leak = 'leak{slope=0.25 gain=2 enabled=true note="a b" form=scaled at-nodes=r,elu}'
    # In a process of its own, so that other tests do not see these passes.
    script = "import sys; sys.path.append('.'); from passlens.app.cli import main; main()"
    command = [sys.executable, "-c", script, "optimize", "m.onnxtxt", "-o", "out.onnx", "--json"]
    printed = json.loads(subprocess.check_output([*command, "--passes", f"drop-sign,{leak}"]))
    signs, leaks = printed["passes"]
    assert [each["node"] for each in signs["rewrites"] + signs["remarks"]] == ["gone", "kept"]
    assert [each["sentence"] for each in leaks["rewrites"]] == ["a b in opset 17"] * 2
    assert printed["check"]["verdict"] == "lossy"
    outputs = core.run_model(core.load_model("out.onnx"), [np.float32([-1, 1])])
    np.testing.assert_allclose(outputs["z"], [2, -0.5])
    np.testing.assert_allclose(outputs["e"], [0.25 * np.expm1(-1), 1], rtol=1e-6)
