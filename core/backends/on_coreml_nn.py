"""Apple's Core ML, with the model in the older form of a NeuralNetwork."""

from .on_coreml import CoreML


class CoreMLNeuralNetwork(CoreML):
    name = "coreml-nn"
    table = "coreml_supported_neuralnetwork_ops.md"


BACKEND = CoreMLNeuralNetwork
