"""The bundled example models."""

import functools
from dataclasses import dataclass
from importlib.resources import files

from ..model import load_bytes
from ..rewrite import Stage

DEFAULT_EXAMPLE = "convnet"


@dataclass(frozen=True)
class Example:
    title: str
    description: str
    stage: Stage  # shared by all visitors, which is safe because a stage never changes


@functools.cache
def examples() -> dict[str, Example]:
    """By name, the default first."""
    found = {}
    for file in files("passlens.assets").joinpath("examples").iterdir():
        name = file.name.removesuffix(".onnx")
        model = load_bytes(file.read_bytes(), file.name)
        title, _, description = str(model.doc_string).partition("\n")
        found[name] = Example(title, " ".join(description.split()), Stage(model, f"example {name}"))
    return {name: found[name] for name in sorted(found, key=lambda n: (n != DEFAULT_EXAMPLE, n))}
