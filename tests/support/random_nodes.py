"""Random single-node models, run by our kernels and by onnxruntime."""

import functools
import os
import warnings
import zlib

import numpy as np
import onnx
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from passlens.core.model import from_proto
from passlens.core.runtime import Plan, how_it_runs
from support import ort_run, ort_session

NEWEST = onnx.defs.onnx_opset_version()
DRAWS = int(os.environ.get("PASSLENS_TEST_DRAWS", "40"))  # for each operator
FLOATS = (np.float32, np.float32, np.float32, np.float16, np.float64)
NUMBERS = (*FLOATS, np.int32, np.int64, np.uint8)
ANY = (*NUMBERS, np.bool_, object)

_REFUSALS = (
    ort_errors.Fail,
    ort_errors.InvalidArgument,
    ort_errors.InvalidGraph,
    ort_errors.NotImplemented,
    ort_errors.RuntimeException,
)


def node_model(op_type, inputs, opset, outputs=1, **attributes):
    """A model of one node, and its feeds. An input or attribute that is None is left out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    while names and not names[-1]:
        names.pop()
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=False) if name}
    results = [f"y{i}" for i in range(outputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    node = helper.make_node(op_type, names, results, name="node", **attributes)
    untyped = list(map(helper.make_empty_tensor_value_info, results))
    graph = helper.make_graph([node], "g", declared, untyped)
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def run_node(op_type, *inputs, opset=NEWEST, outputs=1, **attributes):
    """Our result for one node: an array, or a list of them when there are several outputs."""
    proto, feeds = node_model(op_type, inputs, opset, outputs, **attributes)
    results = list(Plan(from_proto(proto)).run(feeds).values())
    return results[0] if outputs == 1 else results


@functools.cache
def _newest_in_onnxruntime():
    for opset in range(NEWEST, 0, -1):
        try:
            ort_session(node_model("Relu", [np.float32(1)], opset)[0])
        except _REFUSALS:
            continue
        return opset
    raise AssertionError("onnxruntime runs no opset")


class Draw:
    """The random choices behind one node."""

    def __init__(self, op_type, number):
        self.op_type = op_type
        self.rng = np.random.default_rng([zlib.crc32(op_type.encode()), number])
        opsets = [v for v in range(7, NEWEST + 1) if onnx.defs.has(op_type, v)]
        opsets = [v for v in opsets if not onnx.defs.get_schema(op_type, v).deprecated]
        # Half the draws are where the operator changed, which is where kernels go wrong.
        changes = sorted({max(onnx.defs.get_schema(op_type, v).since_version, 7) for v in opsets})
        self.opset = self.pick(*self.pick(opsets, changes))
        # Later opsets than onnxruntime knows only add to an operator, so it can stand in for them.
        self.oracle_opset = min(self.opset, _newest_in_onnxruntime())
        self.schema = onnx.defs.get_schema(op_type, self.oracle_opset)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def maybe(self, value):
        return self.pick(value, None)

    def int(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def shape(self, low=0, high=4, empty=True):
        """Sometimes empty, and sometimes large enough for the fast paths."""
        sizes = self.ints(self.int(low, high), 1, 5)
        if sizes and empty and self.int(0, 9) == 0:
            sizes[self.int(0, len(sizes) - 1)] = 0
        elif len(sizes) in (2, 3) and self.int(0, 7) == 0:
            sizes[-2:] = self.ints(2, 64, 70)
        return sizes

    def broadcastable(self, shape):
        return [self.pick(size, size, 1) for size in shape[self.int(0, len(shape)) :]]

    def axis(self, rank):
        return self.int(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.rng.permutation(rank)[: self.int(least, rank)].tolist()
        return [axis - rank * (self.opset >= 11 and self.pick(0, 1)) for axis in chosen]

    def dtype(self, options=FLOATS, position=0):
        """One of the types that the operator takes in this opset."""
        allowed = self.schema.inputs[position].types
        names = {t: helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in options}
        spelled = {t: onnx.TensorProto.DataType.Name(code).lower() for t, code in names.items()}
        return self.pick(*[t for t in options if f"tensor({spelled[t]})" in allowed])

    def array(self, shape, dtype=np.float32):
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.asarray(self.rng.standard_normal(shape) * 2, dtype)
        if kind == "O":
            return np.asarray(self.rng.choice(["", "a", "bé", "ccc"], tuple(shape)), object)
        low, high = {"i": (-9, 9), "u": (0, 9), "b": (0, 1)}[kind]
        return np.asarray(self.rng.integers(low, high + 1, shape), dtype)

    def tensor(self, options=FLOATS, low=0, high=4, empty=True):
        return self.array(self.shape(low, high, empty), self.dtype(options))

    def node(self, *inputs, outputs=1, **attributes):
        """Attributes that this opset lacks are dropped, and lists among the inputs are int64."""
        arrays = [np.array(x, np.int64) if isinstance(x, list | int) else x for x in inputs]
        known = {
            name: value
            for name, value in attributes.items()
            if name in self.schema.attributes and not (isinstance(value, list) and not value)
        }
        return arrays[: self.schema.max_input], min(outputs, self.schema.max_output), known


def _assert_close(got, want):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            _assert_close(*pair)
        return
    assert isinstance(got, np.ndarray)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
        return
    tolerance = 4e-3 if want.dtype == np.float16 else 2e-5
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * float(scale))


def _relaid(x, draw):
    """The same values, perhaps laid out as a Transpose or a Slice would leave them."""
    return draw.pick(x, x, x.copy(order="F"), np.stack([x, x], axis=-1)[..., 0])


def check_against_onnxruntime(op_type, make):
    """`make(draw)` gives `draw.node(...)`. Nodes that onnxruntime refuses are passed over."""
    compared = 0
    for number in range(DRAWS):
        draw = Draw(op_type, number)
        inputs, outputs, attributes = make(draw)
        proto, feeds = node_model(op_type, inputs, draw.oracle_opset, outputs, **attributes)
        try:
            expected = ort_run(proto, feeds)
        except _REFUSALS:
            continue
        proto.opset_import[0].version = draw.opset
        model = from_proto(proto)
        assert how_it_runs(model.graph[0], model) == "kernel"
        try:
            with warnings.catch_warnings(action="error"):
                actual = Plan(model).run({name: _relaid(x, draw) for name, x in feeds.items()})
            _assert_close(list(actual.values()), list(expected.values()))
        except Exception as error:
            shown = [x.tolist() if x.size < 9 else f"{x.dtype}{x.shape}" for x in feeds.values()]
            error.add_note(f"draw {number}: {op_type}-{draw.opset} {attributes} on {shown}")
            raise
        compared += 1
    assert compared >= DRAWS // 3, f"onnxruntime ran only {compared} of {DRAWS} nodes"


class Makers(dict):
    """For each operator, the function that draws a node of it."""

    def of(self, op_types):
        def register(make):
            self.update(dict.fromkeys(op_types.split(), make))
            return make

        return register
