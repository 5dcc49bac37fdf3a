"""Running the precision passes on calibration data."""

import io

import numpy as np
import onnx

from passlens.core.inputs import Samples
from passlens.core.model import from_proto, to_proto
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.runtime import Plan
from passlens.core.support.files import DataFile
from support import ort_run, parse_proto, signed
from support.rewriting import Rewritten


def npz(batch):
    stream = io.BytesIO()
    np.savez(stream, **batch)
    return stream.getvalue()


def in_memory(batches):
    return tuple(DataFile(f"batch{i}.npz", lambda b=b: npz(b)) for i, b in enumerate(batches))


def calibration_files(folder, batches):
    for file in in_memory(batches):
        (folder / file.name).write_bytes(file.read())
    return [folder / file.name for file in in_memory(batches)]


def lower(passes, proto, batches=()):
    """As `rewriting.rewrite`, with calibration batches."""
    model = from_proto(proto)
    data = PassData(calibration=Samples.of_files(model, in_memory(batches)))
    run = run_pipeline(Stage(model), Pipeline.parse(passes), data=data)
    assert [row.error for row in run.rows if row.error] == []
    after = to_proto(run.final.model)
    onnx.checker.check_model(after, full_check=True)
    return Rewritten(proto, after, run)


def run_both(proto, **inputs):
    """The outputs of our runtime, and those of onnxruntime."""
    return Plan(from_proto(proto)).run(inputs), ort_run(proto, inputs)


def snr(expected, actual):
    expected = expected.astype(np.float64)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))


LAYERS = """g (float[n, 3, 6, 6] x) => (float[n, 5] y) {
    [conv] c = Conv(x, w, b)
    [relu] r = Relu(c)
    [pool] p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r)
    [flatten] f = Flatten(p)
    [dense] product = MatMul(f, m)
    [shift] y = Add(product, offset) }"""


def layers(text=LAYERS, opset=17, **changed):
    weights = {"w": signed(4, 3, 3, 3), "b": signed(4), "m": signed(16, 5), "offset": signed(5)}
    return parse_proto(text, opset, **(weights | changed))


def images(count=3):
    return [{"x": signed(8, 3, 6, 6, seed=seed)} for seed in range(count)]


def floats(*values):
    return np.array(values, np.float32)
