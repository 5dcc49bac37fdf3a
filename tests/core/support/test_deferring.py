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

# A pass that is imported alone brings the modules that fill its tables.
Pipeline.parse("downgrade-opset")
assert "passlens.core.passes.interface.downgrade.arithmetic" in sys.modules
from passlens.core.support.discovery import modules_by_name
assert modules_by_name("passlens.core.passes") == {n: p.__module__ for n, p in all_passes().items()}
assert not {"sympy", "networkx", "lark", "PIL"} & set(sys.modules)

import onnx_ir as ir
doubled = ir.SymbolicDim("max(n, 2)") * 2
assert doubled.evaluate({"n": 5}) == 10
import sympy
assert sympy.__version__ and ir.SymbolicDim(sympy.Symbol("n") + 1).value == "n + 1"
"""


def test_an_import_loads_only_what_it_needs_and_sympy_still_works():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
