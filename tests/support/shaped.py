"""Shorthand for the shapes of a model written in ONNX text."""

from passlens.core.model import tensor_keys
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes
from support import parse


class Shaped:
    """A model with its shapes, looked up by tensor key."""

    def __init__(self, text, opset=19, hints="", assume=True, may_be_empty=(), **weights):
        self.model = parse(text, opset, **weights)
        self.shapes = infer_shapes(self.model, hints, assume=assume, may_be_empty=may_be_empty)
        self.values = {key: value for value, key in tensor_keys(self.model).items()}
        self._hints = hints

    def __getitem__(self, key):
        return self.shapes[self.values[key]]

    def dims(self, key="y"):
        dims = self[key].dims
        return None if dims is None else [str(dim) for dim in dims]

    def nonempty(self, key="y"):
        return self.shapes.assumed_nonempty(self.values[key])

    @property
    def constraints(self):
        return [str(constraint) for constraint in self.shapes.constraints]

    def bound(self, batch=None, seq=None, named=()):
        return bound_shapes(self.model, self.shapes, Bounds(batch, seq, named, self._hints))

    def maxima(self, key="y", batch=None, seq=None, **named):
        return [dim.max for dim in self.bound(batch, seq, named).tensors[key].dims]
