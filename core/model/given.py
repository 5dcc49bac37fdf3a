"""A model in any form in which the public functions take one."""

import os

import onnx
import onnx_ir as ir

from ..support.errors import ModelError
from ..support.files import PathLike
from .load import from_proto, load_model
from .origin import origin_of

Model = ir.Model | onnx.ModelProto | PathLike


def opened(model: Model, mapped: bool = False) -> ir.Model:
    """A proto is copied, and stays as it is. `mapped` is for a caller that needs few weights."""
    if isinstance(model, ir.Model):
        return model
    if isinstance(model, onnx.ModelProto):
        return from_proto(model)
    if isinstance(model, str | os.PathLike):
        return load_model(model, mapped=mapped)
    advice = " Give its `.model`." if isinstance(getattr(model, "model", None), ir.Model) else ""
    raise ModelError(
        "A model must be a path, an onnx.ModelProto or an onnx_ir.Model, "
        f"and this is of the type {type(model).__name__}.{advice}"
    )


def title_of(model: ir.Model) -> str:
    file = origin_of(model).model
    return file.name if file else model.graph.name or "Model"
