"""Hostile files, given to the command in a process whose memory is capped."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from support import parse_proto

resource = pytest.importorskip("resource")

MEMORY_CAP = 2 * 2**30  # of address space, most of which the libraries take
HEADER = '<ir_version: 10, opset_import: ["": 17, "d": 1]>'
FUNCTION = '<domain: "d", opset_import: ["": 17, "d": 1]>'
HUGE = 10**13


def graph(body, functions=""):
    return parse_proto(f"{HEADER} g (float[2] x) => (float[2] y) {{ {body} }} {functions}")


def chain(depth, calls):
    """Each function calls the next, `calls` times."""
    bodies = [" ".join(f"t{j} = d.F{i + 1}(a)" for j in range(calls)) for i in range(depth)]
    functions = [f"{FUNCTION} F{i} (a) => (t0) {{ {body} }}" for i, body in enumerate(bodies)]
    return graph("y = d.F0(x)", " ".join(functions))


def external(location):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    return tensor


def with_weight(tensor):
    model = graph("y = Add(x, w)")
    model.graph.initializer.append(tensor)
    return model


def with_default(value):
    model = graph("y = d.F()", f"{FUNCTION} F () => (b) {{ b = Constant<value: tensor = @v>() }}")
    model.functions[0].attribute_proto.append(helper.make_attribute("v", value))
    return model


def with_attribute(value):
    model = graph("y = d.Unknown(x)")
    model.graph.node[0].attribute.append(helper.make_attribute("v", value))
    return model


OUTSIDE = external("../secret.bin")
MODELS = {
    "cycle": (graph("a = Add(x, y) y = Neg(a)"), "has a cycle"),
    "dangling input": (graph("y = Add(x, lost)"), "reads 'lost'"),
    "repeated input": (parse_proto("g (float x, float x) => (float x) {}"), "two inputs named"),
    "recursion": (graph("y = d.F(x)", f"{FUNCTION} F (a) => (b) {{ b = d.F(a) }}"), "calls itself"),
    "nesting": (chain(40, 1), "nest more than 32"),
    "inlining bomb": (chain(30, 3), "PASSLENS_MAX_NODES"),
    "huge weight": (with_weight(TensorProto(name="w", data_type=1, dims=[HUGE])), "does not fit"),
    "huge input": (parse_proto(f"g (float[{HUGE}] x) => (float[?] y) {{ y = Neg(x) }}"), "TiB"),
    "huge result": (
        graph(f"n = Constant<value_ints = [{HUGE}]>() y = ConstantOfShape(n)"),
        "TiB",
    ),
    "weights outside": (with_weight(OUTSIDE), "outside the model's folder"),
    "default outside": (with_default(OUTSIDE), "outside the model's folder"),
    "list outside": (with_attribute([OUTSIDE]), "outside the model's folder"),
    "graph as a default": (with_default(with_weight(OUTSIDE).graph), "not supported"),
}


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def capped(folder, commands):
    """Each command's exit code and message. One process runs them all, since starting is slow."""
    script = f"""
import contextlib, io, resource
resource.setrlimit(resource.RLIMIT_AS, ({MEMORY_CAP}, {MEMORY_CAP}))
from passlens.app.cli import main
for words in {commands!r}:
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(said):
        try:
            main(words)
        except SystemExit as stop:
            code = stop.code
    print(code, *said.getvalue().split())
"""
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    parent = tmp_path_factory.mktemp("hostile")
    (parent / "secret.bin").write_bytes(bytes(8))
    (folder := parent / "mes modèles").mkdir()
    for name, (model, _) in MODELS.items():
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    return folder


@pytest.fixture(scope="module")
def answers(folder):
    lines = capped(folder, [["run", f"{name}.onnx"] for name in MODELS])
    return dict(zip(MODELS, lines, strict=True))


@pytest.mark.parametrize("name", MODELS)
def test_a_hostile_model_is_refused(answers, name):
    assert answers[name].startswith("2 Error: ")
    assert MODELS[name][1] in answers[name]


def test_a_huge_tensor_is_never_folded_and_never_called_a_match(folder):
    words = ["-o", "résultat.onnx", "--report", "mon rapport.html"]
    for answer in capped(
        folder, [["optimize", f"huge {n}.onnx", *words] for n in ("input", "result")]
    ):
        assert answer.startswith("0 ")
        assert "Check: not checked" in answer or "Nothing was changed" in answer


def test_nothing_is_unpickled(folder):
    onnx.save(graph("y = Neg(x)"), folder / "plain.onnx")
    np.save(folder / "a.npy", np.array([Trap()], object))
    np.savez(folder / "b.npz", x=np.array([Trap()], object))
    for name in ("c.npy", "d.onnx"):
        (folder / name).write_bytes(pickle.dumps(Trap()))
    commands = [["run", "plain.onnx", "--inputs", name] for name in ("a.npy", "b.npz", "c.npy")]
    for answer in capped(folder, [*commands, ["run", "d.onnx"]]):
        assert answer.startswith("2 Error: ")
        assert "pickle" in answer or "c.npy: It is not a whole NumPy array" in answer
    assert not (folder / "unpickled").exists()
