"""What was assumed in order to open a model, for the command line and the page to say."""

import onnx_ir as ir

_KEY = "notices"  # in the main graph's `meta`


def add_notice(model: ir.Model, sentence: str) -> None:
    model.graph.meta[_KEY] = (*load_notices(model), sentence)


def load_notices(model: ir.Model) -> tuple[str, ...]:
    return tuple(model.graph.meta.get(_KEY, ()))
