"""Records what release 0.1.0 (commit 15fe4f6) did, in `samples/`.

It must run on that release, installed in place of this tree. Never run it on a later one to make
a test pass: a test here that fails is a broken promise.
"""

import importlib
import json
import os
import shlex
import shutil
import tempfile
from importlib.resources import files

import numpy as np
import onnx
from surface import COMMANDS, MODULES, SAMPLES, flags, key_paths, parameters, passes, passlens

from passlens import core

EXAMPLES = ("control_flow", "convnet", "fake_quant", "overflow", "recommender")
RECOMMENDER = "raise-embedding-bag,split-sparse-lengths-sum,fuse-cast-one-hot,freeze-quant-params"

# The name of each export, with the model and the flags that made it.
EXPORTS = {
    "fused_activation": "convnet --passes default,fuse-activation",
    "partition": "convnet --max-batch 4 --passes 'default,partition{blocklist=MaxPool}'",
    "partition_onnxruntime": "overflow --max-batch 4 --passes "
    "'partition{backend=onnxruntime blocklist=square min-ops=2}'",
    "quantize": "overflow --passes 'quantize{blocklist=Mul}'",
    "observers": "overflow --passes insert-observers",
    "fp16": "overflow --passes 'convert-fp16{blocklist=square,mean,root,normalize}'",
    "fake_fp16": "overflow --passes 'fake-fp16{accumulate=true blocklist=square}'",
    "recommender": f"recommender --passes default,{RECOMMENDER}",
    "bounds": "sizes --max-batch 3 --max-seq 20 --bound width=7 --hint extra,5 --passes none",
    "subgraph_notes": "control_flow --passes mark-subgraph-edges",
}

PIPELINES = [
    ("convnet", "none"),
    ("convnet", "default"),
    ("convnet", " default , fuse-activation "),
    ("convnet", "fuse-conv-bn{skip=bn1}"),
    ("convnet", 'fuse-conv-bn{skip=["bn1","bn2"]}'),
    ("convnet", "default{without=fuse-conv-bn}"),
    ("convnet", "default{order=fuse-conv-bn,fold-constants}"),
    ("convnet", "default{fold-constants.max-growth=0 may-be-empty=batch}"),
    ("convnet", "partition{blocklist=0-3,5 min-ops=2}"),
    ("convnet", "partition{backend=custom ops=Conv,Relu}"),
    ("convnet", 'rewrite-rule{rule="Relu(%x) => Max(%x, 0)"}'),
    ("convnet", "extract{inputs=image outputs=c1}"),
    ("convnet", "set-input-types{batch=2}"),
    ("overflow", "upgrade-opset{to=21}"),
    ("overflow", "quantize{method=percentile percentile=99.9 reduce-range=true}"),
    ("overflow", "fake-fp16{clamp=false blocklist=square}"),
    ("fake_quant", "remove-trivial-fake-quant"),
    ("recommender", RECOMMENDER),
    ("recommender", "inline-functions"),
]

WRONG = """'rewrite-rule{rule="Sigmoid(%x) => Tanh(%x)"}'"""
NET, FUSED = "models/convnet.onnx", "exports/fused_activation.onnx"
SCRIPT = [
    f"optimize {NET} -o out.onnx --tolerance 1e-3 --report out.html --json",
    f"optimize {NET} --output out.onnx --no-verify --weights-dir models --json",
    f"optimize {NET} -o out.onnx --passes {WRONG} --json",
    "optimize models/overflow.onnx -o out.onnx --passes quantize --json "
    "--calibration models/overflow.npz models/overflow.npz --inputs models/overflow.npz",
    f"optimize {NET} -o out.onnx --passes no-such-pass",
    "optimize absent.onnx -o out.onnx",
    "shapes models/sizes.onnxtxt --max-batch 2 --max-seq 9 --bound width=3 'extra[0]=4' --json",
    "shapes example:transformer --hint tokens,2,16 --json",
    f"run {NET} --inputs models/convnet.npz -o out.npz",
    f"query {NET} 'Relu(BatchNormalization(%x, *))' --json",
    f"query {NET} @query.txt --passes none --json",
    f"diff {NET} {NET} --json",
    f"diff {NET} {FUSED} --json",
    f"diff {NET} models/overflow.onnx --no-verify",
    f"render {NET} -o out.svg --passes default --diff --theme dark",
    f"render {FUSED} -o out.dot --against {NET} --collapse",
    "render models/sizes.onnxtxt -o out.png",
    "passes --json",
    "--version",
]


def source(name):
    (path,) = (SAMPLES / "models").glob(f"{name}.onnx*")
    return path


def record_models():
    for name in EXAMPLES:
        example = files("passlens.assets") / "examples" / f"{name}.onnx"
        (SAMPLES / "models" / f"{name}.onnx").write_bytes(example.read_bytes())
    normal = np.random.default_rng(0).standard_normal
    inputs = {
        "convnet": {"image": normal((1, 3, 32, 32), np.float32)},
        "overflow": {"features": normal((2, 16), np.float32)},
        "control_flow": {"signal": normal((2, 12), np.float32), "as_classes": np.array(True)},
        "sizes": {"x": normal((2, 3, 4), np.float32), "extra": normal(5, np.float32)},
        "recommender": {
            "dense": normal((2, 13), np.float32),
            "categories": np.float32([[0, 1], [2, 0]]),
            "liked": np.int64([3, 1, 4]),
            "liked_offsets": np.int64([0, 2]),
            "viewed": np.int64([1, 5, 9, 2]),
            "viewed_lengths": np.int64([1, 3]),
        },
    }
    for name, arrays in inputs.items():
        np.savez(SAMPLES / "models" / f"{name}.npz", **arrays)


def record_export(name, line):
    model, *options = shlex.split(line)
    path, inputs = SAMPLES / "exports" / f"{name}.onnx", SAMPLES / "models" / f"{model}.npz"
    assert passlens("optimize", source(model), "-o", path, *options)[0] == 0
    assert passlens("run", path, "--inputs", inputs, "-o", path.with_suffix(".npz"))[0] == 0
    opened, groups = core.load_model(path), []
    core.run_model(opened, dict(np.load(inputs)), on_group=groups.append)
    tensors = core.infer_bounds(opened).to_json()["tensors"]
    maxima = {v.name: [d["max"] for d in tensors[v.name]["dims"]] for v in opened.graph.outputs}
    return {"model": model, "groups": len(groups), "maxima": maxima}


def record_pipeline(model, pipeline):
    result = core.optimize(core.load_model(source(model)), pipeline, bounds=core.Bounds(4))
    assert not result.errors
    operators = sum(node.op_type != "Constant" for node in result.model.graph)
    return [model, pipeline, result.check.verdict, bool(result.rewrites), operators]


def record_command(line):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(SAMPLES, folder, dirs_exist_ok=True))
        code, printed = passlens(*shlex.split(line))
        written = sorted(name for name in os.listdir() if name.startswith("out."))  # noqa: PTH208
        os.chdir(SAMPLES)
    keys = sorted(key_paths(json.loads(printed))) if "--json" in line else []
    return {"line": line, "exit": code, "writes": written, "keys": keys}


def new_ids():
    """New nodes have ids that pipeline strings and links name."""
    fused = onnx.load(SAMPLES / FUSED)
    original = {node.name for node in onnx.load(SAMPLES / NET).graph.node}
    return [node.name for node in fused.graph.node if node.name not in original]


def main():
    record_models()
    names = [
        f"{module}:{name}"
        for module, more in MODULES.items()
        for name in more or importlib.import_module(module).__all__
    ]
    record = {
        "names": {name: parameters(name) for name in names},
        "flags": {command: flags(command) for command in COMMANDS},
        "passes": passes(),
        "exports": {name: record_export(name, line) for name, line in EXPORTS.items()},
        "pipelines": [record_pipeline(*case) for case in PIPELINES],
        "commands": [record_command(line) for line in SCRIPT],
        "new_ids": new_ids(),
    }
    sections = [f'"{key}": {_one_to_a_line(value)}' for key, value in record.items()]
    (SAMPLES / "record.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


def _one_to_a_line(value):
    if isinstance(value, list):
        return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n]"
    return "{\n" + ",\n".join(f'  "{k}": {json.dumps(v)}' for k, v in value.items()) + "\n}"


if __name__ == "__main__":
    main()
