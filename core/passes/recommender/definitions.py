"""The definitions of the recommender operators in the domain `passlens`.

Exported models hold these, so their names, inputs and attributes never change. Their kernels and
shape rules are in `domains/recommender.py`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx.parser
import onnx_ir as ir

from ...ops import OWN_DOMAIN
from ...rewrite import Edit, Rewriter
from ...rewrite.functions import define_function, import_domain

OLDEST_OPSET = 11  # in which the bodies are valid; that of BatchOneHot needs 15
_SCATTER_OPSET = 16

_CONSTANTS = """
    zero = Constant<value = int64 {0}>()
    start = Constant<value = int64[1] {0}>()
    second = Constant<value = int64[1] {1}>()
"""
# The Reshape fails unless the lengths add up, and none is negative.
_RUNS = """
    counts = Cast<to = 7>(lengths)
    magnitudes = Abs(counts)
    padded = Concat<axis = 0>(start, magnitudes)
    total = ReduceSum(padded)
    checked = Reshape(indices, total)
    edges = CumSum(padded, zero)
"""
_ROWS = """
    looked_up = Gather(table, checked)
    rows = Flatten(looked_up)
"""
_WEIGHTED_ROWS = """
    looked_up = Gather(table, checked)
    flat = Flatten(looked_up)
    factors = Flatten(weights)
    rows = Mul(flat, factors)
"""
_SUMS_SHAPE = """
    last = Constant<value = int64[1] {9223372036854775807}>()
    bags = Shape(lengths)
    table_shape = Shape(table)
    row_shape = Slice(table_shape, second, last)
    sums_shape = Concat<axis = 0>(bags, row_shape)
"""
# The run that a position lies in is the number of runs that end at or before it.
_RUN_NUMBERS = """
    count = Shape(checked)
    places = Add(count, second)
    no_ends = ConstantOfShape<value = int64[1] {0}>(places)
    runs = Shape(lengths)
    ones = ConstantOfShape<value = int64[1] {1}>(runs)
    ends = CumSum(magnitudes, zero)
    ends_at = ScatterElements<reduction = "add">(no_ends, ends, ones)
    ended = CumSum(ends_at, zero)
    run_of = Slice(ended, start, count)
"""
_SUM_BY_SCATTER = """
    rows_shape = Shape(rows)
    run_column = Flatten(run_of)
    targets = Expand(run_column, rows_shape)
    width = Shape<start = 1>(rows)
    flat_shape = Concat<axis = 0>(bags, width)
    float_zeros = ConstantOfShape(flat_shape)
    zeros = CastLike(float_zeros, rows)
    flat_sums = ScatterElements<reduction = "add">(zeros, targets, rows)
    sums = Reshape<allowzero = 1>(flat_sums, sums_shape)
"""
# Before opset 16 no operator adds into an array.
_SUM_BY_LOOP = """
    trips = Size(lengths)
    yes = Constant<value = bool {1}>()
    flat_sums = Loop(trips, yes) <body = one_run (int64 run, bool go) => (bool go_on, sum) {
        at = Add(run, start)
        next = Add(run, second)
        begin = Gather(edges, at)
        end = Gather(edges, next)
        own_rows = Slice(rows, begin, end, start)
        sum = SUM_OF_OWN_ROWS
        go_on = Identity(go)
    }>
    sums = Reshape(flat_sums, sums_shape)
"""
_LOOKUP = """
    one = Constant<value = int64 {1}>()
    dropped = Constant<value = int64 {-1}>()
    given = Cast<to = 7>(checked)
    new_rows = Cast<to = 7>(mapping)
    entries = Size(new_rows)
    head = Slice(new_rows, start, second)
    has_one_entry = Equal(entries, one)
    starts_with_zero = Equal(head, zero)
    is_whole = And(has_one_entry, starts_with_zero)
    wanted = Where(is_whole, zero, given)
    found = Gather(new_rows, wanted)
    is_dropped = Equal(found, dropped)
    is_kept = Not(is_dropped)
    mapped = Where(is_whole, given, found)
    kept_indices = Compress<axis = 0>(mapped, is_kept)
    marks = Cast<to = 7>(is_kept)
    padded_marks = Concat<axis = 0>(start, marks)
    kept_before = CumSum(padded_marks, zero)
    ends = CumSum(magnitudes, zero)
    begins = Sub(ends, magnitudes)
    kept_at_end = Gather(kept_before, ends)
    kept_at_begin = Gather(kept_before, begins)
    kept_lengths = Sub(kept_at_end, kept_at_begin)
"""
_KEPT_WEIGHTS = "kept_weights = Compress<axis = 0>(weights, is_kept)"
_COMPARE_COLUMNS = """
    counts = Cast<to = 7>(lengths)
    magnitudes = Abs(counts)
    total = ReduceSum(magnitudes)
    checked = Reshape(values, total)
    one = Constant<value = int64 {1}>()
    count = Size(checked)
    positions = Range(zero, count, one)
    ends = CumSum(magnitudes, zero)
    end_column = Flatten(ends)
    is_before = Less(positions, end_column)
    is_past = Not(is_before)
    marks = Cast<to = 7>(is_past)
    column_of = SUM_OF_MARKS
    spread = Gather<axis = 1>(classes, column_of)
    hits = Equal(spread, checked)
"""


def definition(name: str, opset: int, by_loop: bool = False) -> onnx.FunctionProto:
    """The function of one of the operators, in a model of this opset."""
    weighted = "Weighted" in name
    weights = "weights, " if weighted else ""
    if name.endswith("Lookup"):
        inputs = "indices, lengths, mapping" + ", weights" * weighted
        outputs = "kept_indices, kept_lengths" + ", kept_weights" * weighted
        body = _RUNS + _LOOKUP + _KEPT_WEIGHTS * weighted
        return _function(name, inputs, outputs, body, opset)
    if name.endswith("Sparse"):
        kept = "kept_weights, " if weighted else ""
        body = f"""
            kept_indices, kept_lengths{", kept_weights" * weighted} =
                {OWN_DOMAIN}.{name}Lookup(indices, lengths, mapping{", weights" * weighted})
            sums = {OWN_DOMAIN}.{name.removesuffix("Sparse")}(
                table, {kept}kept_indices, kept_lengths)
        """
        return _function(name, f"table, {weights}indices, lengths, mapping", "sums", body, opset)
    if name.endswith("Sum"):
        by_loop = by_loop or opset < _SCATTER_OPSET
        summing = _SUM_BY_LOOP if by_loop else _RUN_NUMBERS + _SUM_BY_SCATTER
        body = _RUNS + (_WEIGHTED_ROWS if weighted else _ROWS) + _SUMS_SHAPE + summing
        return _function(name, f"table, {weights}indices, lengths", "sums", body, opset)
    return _function(name, *_ONE_HOTS[name], opset)


_ONE_HOTS = {
    "BatchOneHot": (
        "classes, lengths, values",
        "y",
        _COMPARE_COLUMNS + "y = CastLike(hits, classes)",
    ),
    "CastedBatchOneHot": (
        "x, lengths, values",
        "y",
        "classes = Cast<to = 7>(x)" + _COMPARE_COLUMNS + "y = Cast<to = 1>(hits)",
    ),
    "CastedOneHot": (
        "x, depth, values",
        "y",
        "classes = Cast<to = 7>(x) y = OneHot<axis: int = @axis>(classes, depth, values)",
    ),
}


def _function(name: str, inputs: str, outputs: str, body: str, opset: int) -> onnx.FunctionProto:
    for operand in ("own_rows", "marks"):
        since_13 = f"ReduceSum<keepdims = 0>({operand}, start)"
        before = f"ReduceSum<keepdims = 0, axes = [0]>({operand})"
        body = body.replace(f"SUM_OF_{operand.upper()}", since_13 if opset >= 13 else before)
    imports = f'"": {opset}' + f', "{OWN_DOMAIN}": 1' * (f"{OWN_DOMAIN}." in body)
    header = f'<domain: "{OWN_DOMAIN}", opset_import: [{imports}]> {name}' + " <axis>" * (
        "@axis" in body
    )
    proto = onnx.parser.parse_function(f"{header} ({inputs}) => ({outputs}) {{{_CONSTANTS}{body}}}")
    return _without_unread_nodes(proto)


def _without_unread_nodes(proto: onnx.FunctionProto) -> onnx.FunctionProto:
    """The shared parts above compute a little more than each body needs."""
    needed = set(proto.output)
    for position in reversed(range(len(proto.node))):
        node = proto.node[position]
        if needed.isdisjoint(node.output):
            del proto.node[position]
            continue
        inner = (each for attribute in node.attribute for each in attribute.g.node)
        needed.update(name for reader in (node, *inner) for name in reader.input)
    return proto


def call(
    rewriter: Rewriter,
    edit: Edit,
    name: str,
    inputs: Sequence[ir.Value | None],
    attributes: Mapping[str, Any] | None = None,
) -> ir.Node:
    """Add a call of one of the operators, and its function if the model lacks that."""
    proto = definition(name, rewriter.opset(edit.graph[0]))
    held = rewriter.model.functions.get((OWN_DOMAIN, name, ""))
    # The name fixes what these mean, so a body that is spelled otherwise serves as well.
    if held is not None and len(held.inputs) == len(proto.input):
        import_domain(rewriter, edit)
    else:
        name = define_function(rewriter, edit, ir.serde.deserialize_function(proto))
    return edit.node(name, inputs, attributes, domain=OWN_DOMAIN, outputs=len(proto.output))


def define_for_opset(rewriter: Rewriter, to: int) -> None:
    """Before the model goes down to this opset, give the sums bodies that can go with it."""

    def sum_by_loop(node: ir.Node, rewriter: Rewriter) -> None:
        held = rewriter.model.functions.get(node.op_identifier())
        if held is None or node.overload or all(n.op_type != "ScatterElements" for n in held):
            return
        proto = definition(held.name, held.opset_imports[""], by_loop=True)
        if len(held.inputs) != len(proto.input):
            return
        sentence = f"{held.name} now sums in a Loop: opset {to} cannot add into an array."
        with rewriter.rewrite(node, sentence) as edit:
            edit.drop_function(held)
            define_function(rewriter, edit, ir.serde.deserialize_function(proto))

    if to < _SCATTER_OPSET:
        sums = calls_of(rewriter, "SparseLengthsSum", "SparseLengthsWeightedSum")
        rewriter.apply_at(sum_by_loop, sums, anywhere=True)


def calls_of(rewriter: Rewriter, *names: str) -> list[ir.Node]:
    return [
        node for node in rewriter.nodes() if node.domain == OWN_DOMAIN and node.op_type in names
    ]
