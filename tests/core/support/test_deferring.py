import subprocess
import sys

PROGRAM = """
import sys
import passlens.core.support.errors
assert "numpy" not in sys.modules
from passlens.core import load_model
assert not {"sympy", "passlens.core.shapes", "passlens.core.api"} & set(sys.modules)
from passlens.core.rewrite import all_passes
all_passes()
assert not {"sympy", "networkx", "lark", "PIL"} & set(sys.modules)

import onnx_ir as ir
doubled = ir.SymbolicDim("max(n, 2)") * 2
assert doubled.evaluate({"n": 5}) == 10
import sympy
assert sympy.__version__ and ir.SymbolicDim(sympy.Symbol("n") + 1).value == "n + 1"
"""


def test_an_import_loads_only_what_it_needs_and_sympy_still_works():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
