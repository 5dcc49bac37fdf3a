"""A model whose two weights files have one name."""

import numpy as np
from onnx import TensorProto

from . import parse_proto


def two_layers(scale, shift, prefix="", locations=("l0/w.bin", "l1/w.bin")):
    """The files, by path, of y = x * scale + shift."""
    proto = parse_proto("g (float[1] x) => (float[1] y) { h = Mul(x, a) y = Add(h, b) }")
    files = {}
    for name, location, number in zip("ab", locations, (scale, shift), strict=True):
        tensor = proto.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[1])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=location)
        files[prefix + location] = np.float32(number).tobytes()
    return {f"{prefix}model.onnx": proto.SerializeToString(), **files}
