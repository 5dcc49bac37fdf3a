"""Android's Neural Networks API."""

from .predicted import Predicted


class Nnapi(Predicted):
    name = "nnapi"
    table = "nnapi_supported_ops.md"


BACKEND = Nnapi
