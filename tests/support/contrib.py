"""One of onnxruntime's own operators as a model, run there and here."""

import io
import os
import re

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from passlens.core.model.load import load_stream
from passlens.core.model.weight_files import no_files
from passlens.core.runtime import NodeError, Plan
from passlens.core.shapes import infer_shapes
from support import ort_run
from support.soundness import audit


def one_node(op_type, inputs, outputs=1, *, domain="com.microsoft", constants=(), **attributes):
    """The model and its feeds. `outputs` is a count, or the positions that are wanted."""
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"out{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
    names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
    given = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    weights = [ir.tensor(given.pop(n), name=n) for i in constants if (n := f"in{i}") in given]
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, "it", domain=domain, **attributes)],
        "one node",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [ir.serde.serialize_tensor(weight) for weight in weights],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), given


def load(proto):
    """As from a file, where large weights of 4 bits stay packed."""
    return load_stream(io.BytesIO(proto.SerializeToString()), "it.onnx", no_files)


def ours(proto, feeds):
    return list(Plan(load(proto)).run(feeds).values())


def theirs(proto, feeds):
    return list(ort_run(proto, feeds).values())


def assert_agrees(proto, feeds, tolerance=None):
    """Our kernel gives onnxruntime's values, and our shape rule their types and sizes."""
    expected = theirs(proto, feeds)
    model = load(proto)
    shapes = infer_shapes(model)
    assert not shapes.problems
    for value, got, want in zip(model.graph.outputs, ours(proto, feeds), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), value.name
        assert (shapes[value].dtype.numpy(), shapes[value].static_shape) == (want.dtype, want.shape)
        if want.dtype.kind in "iu" and want.itemsize == 1:
            # A result next to a tie may round the other way.
            steps = np.abs(got.astype(int) - want)
            assert steps.max() <= 1 and steps.sum() <= 1 + steps.size // 20
            continue
        close = tolerance or (1e-2 if expected[0].dtype == np.float16 else 1e-4)
        np.testing.assert_allclose(got, want, rtol=close, atol=close, err_msg=value.name)
    assert_formulas_hold(proto, feeds)


def assert_formulas_hold(proto, feeds):
    """With a symbol for each axis of each input, too."""
    model = load(proto)
    for value in model.graph.inputs:
        value.shape = ir.Shape([f"{value.name}_{axis}" for axis in range(len(value.shape))])
    auditor = audit(model, feeds)
    assert auditor.bounded == auditor.checked > 0


def shape_errors(proto):
    return [(p.node, p.message) for p in infer_shapes(load(proto)).problems]


def assert_refused(proto, feeds, words):
    """Both inference and a run blame the node, in these words."""
    ((node, message),) = shape_errors(proto)
    assert node == "it" and re.search(words, message), message
    with pytest.raises(NodeError, match=f"Node 'it' .*({words})"):
        ours(proto, feeds)


def assert_not_implemented(proto, feeds, name):
    with pytest.raises(NodeError, match=f"Node 'it' .* does not implement its '{name}'"):
        ours(proto, feeds)


def each_draw(test, half=True):
    """Run a test on seeded draws. `PASSLENS_TEST_DRAWS` asks for more."""

    def run():
        for seed in range(int(os.environ.get("PASSLENS_TEST_DRAWS", 24))):
            try:
                test(Draw(seed, half))
            except Exception as error:
                error.add_note(f"with seed {seed}")
                raise

    return run


def each_float32_draw(test):
    """For an operator that onnxruntime's CPU kernels have in no other float type."""
    return each_draw(test, half=False)


class Draw:
    """Seeded choices and tensors. Every fourth seed draws float16, if `half`."""

    def __init__(self, seed, half=True):
        self.rng = np.random.default_rng(seed)
        self.dtype = np.float16 if half and seed % 4 == 3 else np.float32

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype(self.dtype)

    def ints(self, low, high, *shape, dtype=np.int32):
        return self.rng.integers(low, high, shape, endpoint=True).astype(dtype)

    def quantized(self, dtype, *shape):
        return self.ints(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape, dtype=dtype)

    def weights(self, dtype, *shape):
        """Of 7 bits, since onnxruntime's sums of larger ones saturate on some processors."""
        return np.asarray(self.quantized(dtype, *shape) // 2)

    def scales(self, *shape):
        return self.rng.uniform(0.02, 0.1, shape).astype(np.float32)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def maybe(self, value, chance=0.5):
        return value if self.rng.random() < chance else None

    def some(self, chance=0.4, **attributes):
        return {name: value for name, value in attributes.items() if self.rng.random() < chance}
