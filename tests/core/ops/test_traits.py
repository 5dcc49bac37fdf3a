"""Each declared trait is a promise that passes rely on. ONNX's reference runtime is the witness.

The nodes and their operands come from ONNX's own node tests.
"""

import functools
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from passlens.core.ops import Trait, find_operator
from passlens.core.ops.operators import DECLARED
from support.conformance import node_cases
from support.rewriting import rewrite

SCHEMAS = {(schema.domain, schema.name): schema for schema in onnx.defs.get_all_schemas()}
SAMPLES_OF_EACH = 12
# These only make a pass or the check more careful, or choose how an error is explained.
CAUTIONS = {Trait.JUMPS, Trait.SIZED_BY_FLOATS, Trait.ROUNDS, Trait.SUMS}
# Only lossy passes read these, and the error of those is measured.
FOR_LOSSY = {Trait.HALF_KERNEL, Trait.NEEDS_FLOAT32, Trait.INT8_KERNEL, Trait.FUSES_RELU}
FOR_LOSSY |= {Trait.TOTALS, Trait.PERIODIC, Trait.COMPRESSES, Trait.WEIGHS_SCORES}
FOR_LOSSY |= {Trait.NEEDS_RESCALING}


@dataclass(frozen=True)
class Sample:
    node: onnx.NodeProto
    opsets: dict
    inputs: list  # None where one is left out

    def __call__(self, *inputs):
        """The first output, with these inputs in place of the first ones."""
        values = [*inputs, *self.inputs[len(inputs) :]]
        names = ["" if value is None else f"in{i}" for i, value in enumerate(values)]
        node = onnx.helper.make_node(
            self.node.op_type, names, self.node.output, domain=self.node.domain
        )
        node.attribute.extend(self.node.attribute)
        feeds = {name: value for name, value in zip(names, values, strict=True) if name}
        given = [declared(name, value) for name, value in feeds.items()]
        graph = onnx.helper.make_graph([node], "g", given, [declared(node.output[0], None)])
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(graph, opsets=self.opsets).run(None, feeds)[0]

    @property
    def operator(self):
        return find_operator(self.node.domain, self.node.op_type)

    def attribute(self, name, default):
        given = (a for a in self.node.attribute if a.name == name)
        return next(map(onnx.helper.get_attribute_value, given), default)


def declared(name, value):
    if not isinstance(value, np.ndarray):
        return onnx.ValueInfoProto(name=name)
    dtype = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, dtype, value.shape)


def is_plain(value):
    if isinstance(value, list):
        return all(map(is_plain, value))
    return isinstance(value, np.ndarray) and value.size and value.dtype.kind in "biufO"


def written(op_type, *inputs, domain="", **attributes):
    node = onnx.helper.make_node(op_type, [], ["y"], domain=domain, **attributes)
    return {(domain, op_type): [Sample(node, {"": 21, "ai.onnx.ml": 4}, list(inputs))]}


ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
WITHOUT_NODE_TEST = (
    written("CastLike", ROWS, np.ones(1, np.int32))
    | written("SequenceAt", list(ROWS), np.array(1))
    | written("ConcatFromSequence", list(ROWS), axis=0)
)
# The reference runtime lacks these.
UNCHECKED = {("", "Scatter"), ("ai.onnx.ml", "CategoryMapper")}


@functools.cache
def samples():
    found = defaultdict(list)
    for case in node_cases().values():
        (given, results), nodes = case.data_sets[0], case.model.graph.node
        given, results = ([as_array(value) for value in values] for values in (given, results))
        if len(nodes) == 1 and is_plain([*given, *results]) and "training" not in case.name:
            named = dict(zip((value.name for value in case.model.graph.input), given, strict=True))
            opsets = {entry.domain: entry.version for entry in case.model.opset_import}
            sample = Sample(nodes[0], opsets, [named.get(name) for name in nodes[0].input])
            found[nodes[0].domain, nodes[0].op_type].append(sample)
    for key, all_ in found.items():
        small = [
            each for each in all_ if all(getattr(x, "size", 0) <= 1000 for x in each.inputs)
        ] or all_[:1]
        found[key] = small[:: -(-len(small) // SAMPLES_OF_EACH)]
    return WITHOUT_NODE_TEST | found


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def same(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    if expected.dtype.kind == "f":
        tolerance = 1e-5 if expected.itemsize > 2 else 1e-2
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def shuffled(array):
    """Arrays of one size are all shuffled alike."""
    order = np.random.default_rng(0).permutation(array.size)
    return array.ravel()[order].reshape(array.shape)


def elements(*values):
    """As text, in which NaN equals NaN."""
    arrays = (a for value in values for a in (value if isinstance(value, list) else [value]))
    return {repr(item) for array in arrays if array is not None for item in array.ravel().tolist()}


def elementwise(f):
    if isinstance(y := f(), list):  # Identity takes sequences too
        return
    spread = [x if x is None or x.size == 1 else np.broadcast_to(x, y.shape) for x in f.inputs]
    same(f(*(x if x is None else shuffled(x) for x in spread)), shuffled(y))
    # It must not depend on the other elements in a way that their order does not affect, either.
    first = (x if x is None else np.full_like(x, x.flat[0]) for x in spread)
    same(f(*first), np.full_like(y, y.flat[0]))


def broadcasts(f):
    y = f()
    for index, x in enumerate(f.inputs):
        same(f(*f.inputs[:index], np.broadcast_to(x, (2, *y.shape))), np.stack([y, y]))


def moves(f):
    assert elements(f()) <= elements(f.inputs[0])


def reshapes(f):
    np.testing.assert_array_equal(f().ravel(), f.inputs[0].ravel())


def assembles(f):
    if f.attribute("reduction", b"none") == b"none":
        assert elements(f()) <= elements(*f.inputs, np.zeros(1, f().dtype))


def converts(f):
    if isinstance(x := f.inputs[0], np.ndarray):
        numbers = np.arange(x.size).reshape(x.shape) % 8
        np.testing.assert_array_equal(f(numbers.astype(x.dtype)), numbers)


def measures(f):
    same(f(np.zeros_like(f.inputs[0])), f())


def reduces(f):
    x, *rest = f.inputs
    axes = tuple(rest[0] if rest else f.attribute("axes", ())) or None
    if axes or not f.attribute("noop_with_empty_axes", 0):
        assert f().shape == np.sum(x, axes, keepdims=bool(f.attribute("keepdims", 1))).shape


def per_image(f):
    x, other = f.inputs[0], shuffled(f.inputs[0]) // 2
    same(f(np.concatenate([x, other])), np.concatenate([f(x), f(other)]))


def commutative(f):
    np.testing.assert_array_equal(f(*f.inputs[::-1]), f())


def idempotent(f):
    np.testing.assert_array_equal(f(f()), f())


def self_inverse(f):
    np.testing.assert_array_equal(f(f()), f.inputs[0])


def keeps_sole(f):
    x = f.inputs[0]
    if Trait.REDUCES in f.operator.traits:
        x = np.full([1] * x.ndim, -3).astype(x.dtype)
        assert f(x).item() == x.item()
    else:
        np.testing.assert_array_equal(replace(f, inputs=[x])(), x)


def has_neutral(f):
    x, other = f.inputs
    np.testing.assert_array_equal(f(x, np.array(f.operator.neutral, other.dtype)), x)


def compares(f):
    a, b = f.inputs
    assert f().dtype == bool
    if a.dtype.kind == "f":  # only the order of the two counts
        same(f(a * 4, b * 4), f())


def keeps_whole(f):
    y = f(*(np.ceil(x) if x is not None and x.dtype.kind == "f" else x for x in f.inputs))
    if y.dtype.kind == "f" and all(np.isfinite(x).all() for x in f.inputs if x is not None):
        assert np.isfinite(y).all() and (y == np.round(y)).all()


def divides(f):
    *others, last = f.inputs
    if last.dtype.kind == "f":
        assert not np.isfinite(f(*others, np.zeros_like(last))).any()


def product(f):
    """But for a bias, it is linear in each factor. Quantized ones are only so between roundings."""
    if f.inputs[0].dtype.kind == "f":
        for index in (0, f.operator.weight):
            at = [f(*f.inputs[:index], f.inputs[index] * k) for k in (0, 1, 2)]
            same(at[2] - at[1], at[1] - at[0])
            assert (at[1] != at[0]).any()


def spare_outputs(f):
    node = onnx.NodeProto.FromString(f.node.SerializeToString())
    del node.output[1:]
    if node.output[0]:
        same(replace(f, node=node)(), f())


BY_RUNNING = {
    Trait.ELEMENTWISE: elementwise,
    Trait.BROADCASTS: broadcasts,
    Trait.MOVES: moves,
    Trait.PICKS: moves,
    Trait.KEEPS_INT8_SCALE: moves,
    Trait.RESHAPES: reshapes,
    Trait.ASSEMBLES: assembles,
    Trait.CONVERTS: converts,
    Trait.MEASURES: measures,
    Trait.REDUCES: reduces,
    Trait.PER_IMAGE: per_image,
    Trait.COMMUTATIVE: commutative,
    Trait.IDEMPOTENT: idempotent,
    Trait.SELF_INVERSE: self_inverse,
    Trait.KEEPS_SOLE: keeps_sole,
    Trait.HAS_NEUTRAL: has_neutral,
    Trait.COMPARES: compares,
    Trait.KEEPS_WHOLE: keeps_whole,
    Trait.DIVIDES: divides,
    Trait.PRODUCT: product,
    Trait.SPARE_OUTPUTS: spare_outputs,
}
BY_SCHEMA = {
    Trait.WINDOWED: lambda s: {"kernel_shape", "strides", "pads"} <= s.attributes.keys(),
    Trait.RECURRENT: lambda s: (
        [i.name for i in s.inputs][3:6] == ["B", "sequence_lens", "initial_h"]
    ),
    Trait.CONTROL_FLOW: lambda s: any(a.type.name == "GRAPH" for a in s.attributes.values()),
    Trait.RANDOM: lambda s: "seed" in s.attributes,
}


def having(trait):
    return {key for key in SCHEMAS if trait in find_operator(*key).traits}


def test_every_operator_of_onnx_is_declared():
    assert SCHEMAS.keys() - DECLARED.operators() == set()


def test_every_trait_has_a_test():
    assert {*BY_RUNNING, *BY_SCHEMA, *CAUTIONS, *FOR_LOSSY} == set(Trait)


@pytest.mark.parametrize("trait", BY_RUNNING, ids=lambda trait: trait.name)
def test_a_trait_holds_in_the_reference_runtime(trait):
    assert having(trait) - samples().keys() <= UNCHECKED
    false = {}
    for key in having(trait) - UNCHECKED:
        for sample in samples().get(key, ()):
            try:
                BY_RUNNING[trait](sample)
            except Exception as error:
                false[key] = error
    assert false == {}


@pytest.mark.parametrize(
    ("trait", "op_type"),
    [
        (Trait.ELEMENTWISE, "Softmax"),
        (Trait.MOVES, "Pad"),
        (Trait.RESHAPES, "Transpose"),
        (Trait.ELEMENTWISE, "DynamicQuantizeLinear"),
        (Trait.ASSEMBLES, "Resize"),
        (Trait.COMMUTATIVE, "Sub"),
        (Trait.KEEPS_SOLE, "ReduceL1"),
        (Trait.KEEPS_WHOLE, "Div"),
    ],
)
def test_a_false_trait_would_be_found(trait, op_type):
    with pytest.raises(AssertionError):
        for sample in samples()["", op_type]:
            BY_RUNNING[trait](sample)


@pytest.mark.parametrize("trait", BY_SCHEMA, ids=lambda trait: trait.name)
def test_a_trait_agrees_with_the_schemas(trait):
    fitting = {key for key, schema in SCHEMAS.items() if BY_SCHEMA[trait](schema)}
    # Only here is it wrong to leave the trait out: the operator would count as pure.
    assert having(trait) == fitting if trait is Trait.RANDOM else having(trait) <= fitting


def test_a_pole_gives_an_infinity():
    keys = [key for key in SCHEMAS if find_operator(*key).pole is not None]
    assert keys
    for key in keys:
        f = next(sample for sample in samples()[key] if sample.inputs[0].dtype.kind == "f")
        pole = f.operator.pole
        assert np.isinf(f(*f.inputs[:pole], np.zeros_like(f.inputs[pole]))).all(), key


def alone(sample):
    """The node on one input of four axes, with varied values."""
    x, rng = sample.inputs[0], np.random.default_rng(0)
    drawn = 2 * rng.standard_normal(24) if x.dtype.kind == "f" else rng.choice(x.ravel(), 24)
    return replace(sample, inputs=[drawn.astype(x.dtype).reshape(2, 3, 1, 4)])


def is_elementwise(sample):
    try:
        elementwise(alone(sample))
        return alone(sample)().shape == (2, 3, 1, 4)
    except Exception:  # it takes no such tensor, or needs more inputs
        return False


def between_transposes(f):
    node = onnx.helper.make_node(f.node.op_type, ["a"], ["b"], domain=f.node.domain)
    node.attribute.extend(f.node.attribute)
    there = onnx.helper.make_node("Transpose", ["x"], ["a"], perm=[2, 0, 3, 1])
    back = onnx.helper.make_node("Transpose", ["b"], ["y"], perm=[1, 3, 0, 2])
    x, y = declared("x", f.inputs[0]), declared("y", f())
    opsets = [onnx.helper.make_opsetid(*entry) for entry in ({"": 21} | f.opsets).items()]
    graph = onnx.helper.make_graph([there, node, back], "g", [x], [y])
    return onnx.helper.make_model(graph, opset_imports=opsets)


def test_transposes_cancel_around_every_unary_elementwise_operator():
    """They are found by running each one that can take one input, not from our declarations."""
    unary = {key for key, schema in SCHEMAS.items() if schema.min_input == 1} & samples().keys()
    found = {
        key[1]: alone(samples()[key][0])
        for key in unary
        if all(map(is_elementwise, samples()[key]))
    }
    assert {"Tan", "Celu", "Not", "IsNaN", "Cast", "Clip", "Binarizer"} <= found.keys()
    kept = []
    for name, f in found.items():
        result = rewrite("remove-passthrough,merge-transposes", between_transposes(f))
        kept += [name] * result.ops.count("Transpose")
        with np.errstate(all="ignore"):
            same(ReferenceEvaluator(result.after).run(None, {"x": f.inputs[0]})[0], f())
    assert kept == []
