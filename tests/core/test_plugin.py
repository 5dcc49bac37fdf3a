"""The operator of docs/extending.md, installed as a package would be."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from passlens.core import plugin
from passlens.core.ops import find_operator

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"## An operator.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
MODEL = """
<ir_version: 10, opset_import: ["": 17, "com.example": 1]>
g (float[batch, 2, 3] x) => (float[batch, 2, 3] y) {
    a = Transpose<perm = [1, 2, 0]>(x)
    b = com.example.Snake<alpha = 2.0>(a)
    y = Transpose<perm = [2, 0, 1]>(b)
}"""
USE = """
import numpy as np
from pathlib import Path
from passlens import core
from passlens.core.drawing.style import FAMILY_COLOURS

model = core.load_model("m.onnxtxt")

core.render(model, "m.svg")
picture = Path("m.svg").read_text(encoding="utf-8")
assert "Snake" in picture and FAMILY_COLOURS["activation"] in picture

x = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 2, 3)
np.testing.assert_allclose(core.run_model(model, x)["y"], x + np.sin(2 * x) ** 2 / 2, rtol=1e-6)

bound = core.infer_bounds(model, core.Bounds(max_batch=8))
assert [dim.max for dim in bound[model.graph[1].outputs[0]].dims] == [2, 3, 8]
assert bound.flops == 5 * 48

optimized = core.optimize(model, "merge-transposes")
assert [node.op_type for node in optimized.model.graph] == ["Snake"]
assert optimized.check.verdict == "match", optimized.check
"""
EACH_COMMAND = """
import sys
from passlens.app.cli import main

for command in ("shapes", "run", "optimize -o out.onnx", "render -o out.svg"):
    sys.argv = ["passlens", *command.split(), "m.onnxtxt"]
    try:
        main()
    except SystemExit as stop:
        print(stop.code)
"""


def run_with_plug_in(source, script, folder):
    (site := folder / "site").mkdir()
    (site / "my_operators.py").write_text(source, encoding="utf-8")
    (installed := site / "my_operators-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: my-operators\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[passlens.operators]\nmine = my_operators\n")
    (folder / "m.onnxtxt").write_text(MODEL)
    path = os.pathsep.join([str(site), *map(os.path.abspath, sys.path)])
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}, "encoding": "utf-8"}
    return subprocess.run([sys.executable, "-c", script], capture_output=True, **options)


def test_a_new_operator_draws_runs_has_bounds_and_flops_and_is_moved_past(tmp_path):
    done = run_with_plug_in(EXAMPLE, USE, tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_broken_plug_in_is_named_with_its_own_error_each_time(tmp_path):
    done = run_with_plug_in(EXAMPLE + "import absent_library", EACH_COMMAND, tmp_path)
    assert done.stdout.split() == ["2"] * 4
    message = "The plug-in 'mine' failed to load: No module named 'absent_library'"
    assert done.stderr.count(message) == 4
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("register", [plugin.declare, plugin.shape_rule, plugin.kernel])
@pytest.mark.parametrize(
    "options", [{}, *({"domain": d} for d in ("ai.onnx", "ai.onnx.ml", "passlens"))]
)
def test_a_plug_in_cannot_change_the_operators_of_onnx_or_passlens(register, options):
    with pytest.raises(ValueError, match="Relu needs a domain of its own"):
        register("Relu", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["actvation"], "is none of layer, activation"), (["math", "ELEMENTWISE"], "is no Trait")],
)
def test_a_misspelt_declaration_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plugin.declare("Odd", *arguments, domain="com.example")
    assert not find_operator("com.example", "Odd").is_known
