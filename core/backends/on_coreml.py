"""Apple's Core ML, with the model in the form of an ML Program."""

from .predicted import Predicted


class CoreML(Predicted):
    name = "coreml"
    table = "coreml_supported_mlprogram_ops.md"
    max_rank = 5


BACKEND = CoreML
