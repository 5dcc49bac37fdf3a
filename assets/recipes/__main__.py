from pathlib import Path

import onnx

from . import build_all

for name, model in build_all().items():
    onnx.save(model, Path(__file__).parent.parent / "examples" / f"{name}.onnx")
