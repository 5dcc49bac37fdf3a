import subprocess
import sys

PROGRAM = """
import sys
import passlens.core.support.errors
assert "numpy" not in sys.modules
from passlens.core import load_model
assert not {"sympy", "passlens.core.shapes", "passlens.core.api"} & set(sys.modules)
from passlens.core.rewrite import Pipeline, all_passes
Pipeline.parse("default")
assert not {"passlens.core.query", "passlens.core.passes.precision"} & set(sys.modules)

# A pass that is imported alone must bring all that it needs, such as modules that fill its tables.
from passlens.core.rewrite.registry import find_pass
from passlens.core.support.discovery import modules_by_name
names = modules_by_name("passlens.core.passes")
found, before = {name: find_pass(name) for name in names}, set(sys.modules)
assert found == all_passes()
late = {name.rpartition(".")[2] for name in set(sys.modules) - before}
assert late == {"families", "recommender_operators", "worst"}, late
assert not {"sympy", "networkx", "lark", "PIL"} & set(sys.modules)

import onnx_ir as ir
doubled = ir.SymbolicDim("max(n, 2)") * 2
assert doubled.evaluate({"n": 5}) == 10
import sympy
assert sympy.__version__ and ir.SymbolicDim(sympy.Symbol("n") + 1).value == "n + 1"
"""


def test_an_import_loads_only_what_it_needs_and_sympy_still_works():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
