"""The seeded code behind `assets/examples/`: each module's `build()` gives the model of its name.

Run `python -m passlens.assets.recipes` after changing one. A module's docstring becomes the
example's description, and its first line the title.
"""

import importlib
import pkgutil

import numpy as np
import onnx
import onnx.parser
from numpy.typing import ArrayLike, NDArray


class Weights:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def normal(self, *shape: int, scale: float = 0.1) -> NDArray[np.float32]:
        return (scale * self._random.standard_normal(shape)).astype(np.float32)

    def positive(self, *shape: int) -> NDArray[np.float32]:
        return self._random.uniform(0.5, 1.5, shape).astype(np.float32)


def assemble(text: str, initializers: dict[str, ArrayLike], opset: int = 17) -> onnx.ModelProto:
    """A model from a graph in ONNX's text form."""
    header = f'<ir_version: 8, opset_import: ["": {opset}], producer_name: "passlens">'
    model = onnx.parser.parse_model(text if text.lstrip().startswith("<") else header + text)
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def build_all() -> dict[str, onnx.ModelProto]:
    models = {}
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            recipe = importlib.import_module(f"{__name__}.{found.name}")
            models[found.name] = model = recipe.build()
            model.doc_string = str(recipe.__doc__).strip()
    return models
