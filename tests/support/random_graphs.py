"""Seeded random graphs with dynamic axes, and a check that passes keep their outputs."""

import copy
import itertools
import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from passlens.core.model import from_proto, to_bytes
from passlens.core.rewrite import Pipeline, Stage, all_passes, run_pipeline
from passlens.core.rewrite.default import DEFAULT_PASSES
from support import ort_session, signed
from support.random_steps import STEPS, Unfit, need

INPUTS = {"x": ["n", "m", 6], "y": ["n", 4, "m"], "z": ["k", 1, 6], "w": [2, 6]}
PROBES = [{"n": 5, "m": 7, "k": 3}, {"n": 9, "m": 4, "k": 8}]
SIZES = [
    *PROBES,
    *({"n": n, "m": m, "k": k} for n, m, k in [(1, 1, 1), (2, 1, 2), (1, 3, 1), (2, 2, 1)]),
    *({"n": n, "m": m, "k": k} for n, m, k in [(0, 3, 2), (2, 0, 3), (3, 2, 0)]),
]
MOST_ELEMENTS = 4000
# The opset in which these attributes became inputs.
ONCE_ATTRIBUTES = {
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads",)),
    "Slice": (10, ("starts", "ends", "axes")),
}


def feeds(sizes, dtype=np.float32):
    return {
        name: 2 * signed(*[sizes.get(size, size) for size in shape], seed=seed, dtype=dtype)
        for seed, (name, shape) in enumerate(INPUTS.items())
    }


class Builder:
    """One graph under construction. onnxruntime tells it the shapes of what it has made."""

    def __init__(self, seed, plain):
        self.random = random.Random(seed)
        self.opset = self.pick([7, 8, 9, 10, 11, 12, 13, 13, 14, 15, 16, 18, 21, 23])
        self.dtype = np.dtype(self.pick([np.float32] * 3 + [np.float16] * (not plain)))
        self.float = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.plain, self.constants, self.sequence_outputs = plain, {}, []
        self.numbers = itertools.count(1)  # tensors are named "1", "2", ...
        self.nodes, self.weights, self.functions = [], [], []
        self.probes = {
            name: [feeds(sizes, self.dtype)[name] for sizes in PROBES] for name in INPUTS
        }
        self.tensors, self.raw = list(INPUTS), set(INPUTS)
        self.depth, self.in_function = 0, False

    def declared(self, name, dtype=None, shape=None):
        return helper.make_tensor_value_info(name, dtype or self.float, shape)

    def declared_sequence(self, name):
        return helper.make_tensor_sequence_value_info(name, self.float, None)

    def pick(self, options):
        return self.random.choice(options)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def integer(self, below):
        return self.random.randrange(below)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def tensor(self):
        return self.pick(self.tensors[-3:] if self.chance(0.7) else self.tensors)

    def tensor_like(self, x):
        return self.pick([x, *(t for t in self.tensors if self.sizes(t) == self.sizes(x))])

    def sizes(self, x):
        """An int for a fixed size, and for a dynamic one its value at each probe."""
        first, second = (array.shape for array in self.values(x))
        return [a if a == b else (a, b) for a, b in zip(first, second, strict=True)]

    def rank(self, x):
        return len(self.sizes(x))

    def axis(self, x):
        return self.axis_of(self.rank(x))

    def axis_of(self, rank):
        need(rank)
        return self.integer(2 * rank) - rank if self.opset >= 11 else self.integer(rank)

    def op(self, op_type, *inputs, **attributes):
        name = str(next(self.numbers))
        since, keys = ONCE_ATTRIBUTES.get(op_type, (0, ()))
        if self.opset < since:
            need(len(inputs) <= 1 + len(keys) and self.constants.keys() >= set(inputs[1:]))
            values = [self.constants[operand].tolist() for operand in inputs[1:]]
            inputs, attributes = inputs[:1], attributes | dict(zip(keys, values, strict=False))
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def constant(self, array):
        fits_a_node = self.opset >= 9 or array.dtype.kind == "f"
        if fits_a_node and (self.in_function or self.chance()):
            name = self.op("Constant", value=numpy_helper.from_array(array))
        else:
            need(not self.in_function)
            self.weights.append(numpy_helper.from_array(array, name := str(next(self.numbers))))
        self.constants[name] = array
        return name

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def floats(self, values):
        return self.constant(np.array(values, self.dtype))

    def weight(self, *shape):
        return self.floats(signed(*shape, seed=self.integer(2)) / 2)

    def to_float(self, x):
        return self.op("Cast", x, to=self.float)

    def with_axes(self, op_type, x, axes, **attributes):
        if self.opset >= 13:
            return self.op(op_type, x, self.ints(axes), **attributes)
        return self.op(op_type, x, axes=axes, **attributes)

    def reduced(self, x, axes, keepdims):
        # onnxruntime does not reduce an empty tensor over a negative axis.
        return self.with_axes("ReduceSum", x, [a % self.rank(x) for a in axes], keepdims=keepdims)

    def size_of(self, x, axis):
        """One size as a vector of one element, measured on any tensor of that shape."""
        axis, source, way = axis % self.rank(x), self.tensor_like(x), self.integer(5)
        if way == 0 and self.opset >= 15:
            return self.op("Shape", source, start=axis, end=axis + 1)
        shape = self.op("Shape", source)
        if way == 1:
            return self.op("Slice", shape, self.ints([axis]), self.ints([axis + 1]))
        if way == 2:
            narrow = self.op(
                "Gather", self.op("Cast", shape, to=TensorProto.INT32), self.ints([axis])
            )
            return self.op("Cast", narrow, to=TensorProto.INT64)
        return self.with_axes("Unsqueeze", self.op("Gather", shape, self.ints(axis)), [0])

    def grow(self, steps):
        for _ in range(steps):
            counts = len(self.nodes), len(self.weights), len(self.functions)
            sequences = len(self.sequence_outputs)
            try:
                result = self.pick(STEPS)(self, self.tensor())
                arrays = self.values(result)
                need(all(0 < array.size <= MOST_ELEMENTS and array.ndim < 6 for array in arrays))
                need(arrays[0].ndim == arrays[1].ndim)
                need(all(np.abs(array).max() < 100 for array in arrays))
                self.tensors.append(result)
            except Unfit:
                del self.sequence_outputs[sequences:]
                del self.nodes[counts[0] :], self.weights[counts[1] :], self.functions[counts[2] :]

    def _inner(self, steps, **changes):
        inner = copy.copy(self)
        inner.nodes, inner.weights, inner.depth = [], [], self.depth + 1
        inner.tensors, inner.probes = list(self.tensors), dict(self.probes)
        vars(inner).update(changes)
        inner.grow(steps)
        return inner

    def _result_like(self, x):
        """A tensor of x's shape that depends on what this body has computed."""
        summary = self.op("Tanh", self.op("ReduceSum", self.tensors[-1], keepdims=0))
        return self.op("Add", self.tensor_like(x), self.op("Mul", summary, self.floats(0.1)))

    def branch(self, condition, x):
        self.values(x)
        bodies = {}
        for side in ("then_branch", "else_branch"):
            inner = self._inner(2)
            results = [inner.op("Identity", inner.tensor_like(x)), inner._result_like(x)]
            declared = list(map(self.declared, results))
            bodies[side] = helper.make_graph(inner.nodes, side, [], declared, inner.weights)
        outputs = [str(next(self.numbers)) for _ in range(2)]
        self.nodes.append(helper.make_node("If", [condition], outputs, **bodies))
        return self.pick(outputs) if self.chance() else self.op("Add", *outputs)

    def sequence_branch(self, condition, *makers):
        """An If whose branches give sequences. Each maker gets the builder of its branch."""
        bodies = {}
        for side, make in zip(("then_branch", "else_branch"), makers, strict=True):
            inner = self._inner(0)
            result = self.declared_sequence(make(inner))
            bodies[side] = helper.make_graph(inner.nodes, side, [], [result], inner.weights)
        return self.op("If", condition, **bodies)

    def loop(self, count, x):
        index, going, state, last, stacked = (str(next(self.numbers)) for _ in range(5))
        probes = {**self.probes, state: self.values(x)}
        inner = self._inner(2, tensors=[*self.tensors, state], probes=probes)
        result = inner._result_like(state)
        if self.chance(0.3):  # a state that grows with each iteration
            result = inner.op("Concat", result, x, axis=self.axis(x))
        row = inner.op("ReduceSum", state, keepdims=0)
        flags = [
            self.declared(n, TensorProto.BOOL, []) for n in (going, inner.op("Identity", going))
        ]
        inputs = [self.declared(index, TensorProto.INT64, []), flags[0], self.declared(state)]
        outputs = [flags[1], self.declared(result), self.declared(row)]
        body = helper.make_graph(inner.nodes, "body", inputs, outputs, inner.weights)
        operands = [count, self.constant(np.array(True)), x]
        self.nodes.append(helper.make_node("Loop", operands, [last, stacked], body=body))
        return last

    def call(self, x):
        formal, name = str(next(self.numbers)), f"f{next(self.numbers)}"
        probes = {formal: self.values(x)}
        inner = self._inner(3, tensors=[formal], probes=probes, in_function=True)
        result = inner.op("Identity", inner.tensors[-1])
        function = helper.make_function(
            "local", name, [formal], [result], inner.nodes, self.opsets()
        )
        self.functions.append(function)
        first = self.op(name, x, domain="local")
        if self.chance():
            return first
        alike = [t for t in self.tensors if self.rank(t) == self.rank(x)]
        if any(node.op_type in ("If", "Loop") for node in inner.nodes):
            # onnxruntime refuses to load a body that does not fit, even one that never runs.
            alike = [self.tensor_like(x)]
        second = self.op(name, self.pick(alike), domain="local")
        return self.op("Add", first, self.op("Tanh", self.op("ReduceSum", second, keepdims=0)))

    def opsets(self):
        return [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]

    def _model(self, nodes, inputs, outputs):
        graph = helper.make_graph(nodes, "random", inputs, outputs, self.weights)
        return helper.make_model(
            graph, opset_imports=self.opsets(), functions=self.functions, ir_version=10
        )

    def values(self, x):
        """The tensor at each probe, from a run of the nodes added since the last known tensor."""
        if x not in self.probes:
            known = {name: self.probes[name] for name in self.tensors}
            made = [i for i, node in enumerate(self.nodes) if known.keys() & set(node.output)]
            nodes = self.nodes[made[-1] + 1 :] if made else self.nodes
            try:
                session = ort_session(
                    self._model(nodes, list(map(self.declared, known)), [self.declared(x)])
                )
                runs = [{name: pair[i] for name, pair in known.items()} for i in range(2)]
                self.probes[x] = [session.run(None, inputs)[0] for inputs in runs]
            except Exception as error:  # onnxruntime's errors share no base class
                raise Unfit from error
        need(self.probes[x][0].ndim == self.probes[x][1].ndim)
        return self.probes[x]

    def finish(self):
        results = self.tensors[len(INPUTS) :] or [self.op("Neg", "x")]
        chosen = dict.fromkeys([*results[-2:], *(r for r in results if self.chance(0.3))])
        # Some graphs have fixed sizes, and some leave their axes unnamed.
        written = self.pick([{}, {}, {}, {"n": PROBES[0]["n"]}, PROBES[0], {"m": None}])
        inputs = [
            self.declared(name, shape=[written.get(size, size) for size in shape])
            for name, shape in INPUTS.items()
        ]
        outputs = [self.declared(name, shape=[None] * self.rank(name)) for name in chosen]
        outputs += map(self.declared_sequence, [] if self.plain else self.sequence_outputs)
        return self._model(self.nodes, inputs, outputs)


def random_model(seed, plain=False):
    """The inputs and outputs of a `plain` one are all float32 tensors."""
    builder = Builder(seed, plain)
    builder.grow(4 + builder.integer(10))
    return builder.finish()


def exact_passes():
    """Those that keep the interface and can run with no option, in pipeline form."""
    passes = all_passes().items()
    names = {name for name, found in passes if found.exact and not found.changes_interface}
    names.remove("onnxruntime-optimize")  # each run starts a process, and its faults are not ours
    names.remove("downgrade-opset")  # it may refuse a model, and has random tests of its own
    return sorted(names - {"upgrade-opset"} | {"upgrade-opset{to=23}"})


def random_pipeline(seed, model):
    """`default`, in its own or another order, or some exact passes once each."""
    draw = random.Random(seed)
    order = draw.sample(DEFAULT_PASSES, len(DEFAULT_PASSES))
    some = draw.choices(exact_passes(), k=20)
    reordered = f"default{{order={','.join(order)}}}"
    dims = (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim)
    symbols = ",".join(sorted({dim.dim_param for dim in dims} - {""}))
    careful = f'default{{may-be-empty="{symbols}"}}'
    return draw.choice(["default", careful, reordered, ",".join(some)])


def check_seed(seed, passes=None):
    """Optimise one random graph, compare it at every size that it accepts, and return the run."""
    before = random_model(seed)
    pipeline = Pipeline.parse(passes or random_pipeline(seed, before))
    run = run_pipeline(Stage(from_proto(before)), pipeline, keep_stages=False)
    assert [row.error for row in run.rows if row.error] == []
    assert run.settled
    after = to_bytes(run.final.model)
    onnx.checker.check_model(after, full_check=True)
    dtype = helper.tensor_dtype_to_np_dtype(before.graph.input[0].type.tensor_type.elem_type)
    original, optimised = ort_session(before), ort_session(after)
    for sizes in SIZES:
        # An unnamed axis, which is always `m`, goes by its input and position.
        if any(sizes.get(symbol, sizes["m"]) == 0 for symbol in run.assumes_nonempty):
            continue
        try:
            expected = original.run(None, feeds(sizes, dtype))
        except Exception:  # not a valid input of this graph
            continue
        _assert_close(optimised.run(None, feeds(sizes, dtype)), expected, str(sizes))
    return run


def _assert_close(got, want, message):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            _assert_close(*pair, message)
        return
    tolerance = 1e-3
    if want.dtype == np.float16:
        tolerance = 2e-2 * np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, 1e-3, tolerance, err_msg=message, strict=True)
