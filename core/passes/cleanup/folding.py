"""Computing now what every run would compute alike."""

import math
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx_ir as ir

from ...model import constant_tensor, make_tensor, subgraphs_of
from ...model.tensors import Tensor, stored_array, tensor_bytes
from ...ops import Trait, is_kind, operator_of, why_unrepeatable
from ...ops.schemas import gives_tensors
from ...rewrite import Decline, Pass, Rewriter, option, register
from ...rewrite.edit import is_used, needs_identity
from ...rewrite.matching import attribute, is_only_read_by, require_tensor
from ...runtime import evaluate_node
from ...support.errors import LimitError, RunError
from ...support.text import format_bytes
from ...symbolic.expr import product
from ...symbolic.ranges import Ranges

# A result of which only a bound is known, such as NonZero's, is tried if it is at most this large.
_TRIAL_BYTES = 1 << 24
_STRING = ir.DataType.STRING
_STRING_BYTES = 8  # a guess, until the strings are there
_NODE_BYTES = 32  # about the least that a node takes in a file, with its operands' names

_Inputs = list[ir.TensorProtocol | None]
_Results = dict[ir.Value, ir.TensorProtocol]


@register
@dataclass(frozen=True)
class FoldConstants(Pass):
    """Computes each operator whose inputs are all constants, and stores its result as a weight.

    Exporters leave such work in the graph: a Transpose of a weight, or the arithmetic that builds
    a Pad's amounts. Folding does it once, not in every run.

    A fold must not swell the file, so the result's size is worked out first and set against the
    constants that it frees. Folds that do grow it are made only if they fit `max-growth` together.

    Random operators stay, and so does DequantizeLinear, which keeps a weight small and tells a
    runtime to use integer kernels. An initializer that is also a graph input is no constant,
    because a caller can override it.
    """

    name = "fold-constants"
    needs_weights = True

    max_growth: int = option(1024, "The most bytes by which all folds together may grow the model.")

    def run(self, rewriter: Rewriter) -> None:
        # All or none: with room for some, each further run would fold a few more.
        together = _growth_together(rewriter, self.max_growth)
        rewriter.apply(partial(self.fold, crowded=together > self.max_growth), name="fold")

    def fold(self, node: ir.Node, rewriter: Rewriter, crowded: bool = False) -> None:
        if not _reads_only_stored(node) or not any(map(is_used, node.outputs)):
            return
        if node.op_type == "Identity":
            _share_constant(node, rewriter)
            return
        inputs = [
            None if value is None else require_tensor(value, f"its input '{value.name}'")
            for value in node.inputs
        ]
        if reason := why_unrepeatable(node, rewriter.model):
            raise Decline(reason)
        if node.op_type == "DequantizeLinear":
            raise Decline("it keeps its weight quantized, in the file and for integer kernels")
        freed = _NODE_BYTES + _freed_bytes(node, rewriter)
        expected = _most_bytes(node, rewriter)
        if expected == math.inf:
            raise Decline("the size of its result is not known without computing it")
        is_exact = all(rewriter.shapes[v].static_shape is not None for v in node.outputs if v.name)
        if is_exact or expected > _TRIAL_BYTES:
            self._require_small(expected - freed, crowded)
        results = _transposed_in_file(node, inputs) or _evaluate(node, inputs, rewriter)
        stored = sum(map(tensor_bytes, results.values()))
        self._require_small(stored - freed, crowded)
        readers = [reader for value in results for reader in value.consumers()]
        sentence = f"Computed {node.name} ahead of time: all its inputs are constants."
        with rewriter.rewrite(node, sentence) as edit:
            for value, tensor in results.items():
                edit.replace(value, edit.weight(tensor))
            # Their turn comes later in this pass, and their sizes may rest on the new values.
            for reader in sorted(filter(_reads_only_stored, readers), key=lambda n: str(n.name)):
                if any(rewriter.shapes[value].static_shape is None for value in reader.outputs):
                    edit.infer_again(reader)

    def _require_small(self, growth: float, crowded: bool) -> None:
        if growth > (0 if crowded else self.max_growth):
            others = "" if growth > self.max_growth else " for all such folds together"
            raise Decline(
                f"storing its result would grow the model by {format_bytes(growth)}, "
                f"and max-growth is {format_bytes(self.max_growth)}{others}"
            )


def _growth_together(rewriter: Rewriter, most_each: int) -> float:
    """The net bytes that all folds would add, chains included, but for those too large alone."""
    total = 0.0
    folded: dict[ir.Value, float] = {}
    for node in rewriter.nodes():
        if not _will_fold(node, folded) or why_unrepeatable(node, rewriter.model):
            continue
        size = _most_bytes(node, rewriter)
        passed_on = {v for v in node.inputs if v and v in folded and is_only_read_by(v, node)}
        freed = _NODE_BYTES + _freed_bytes(node, rewriter) + sum(folded[v] for v in passed_on)
        growth = 0 if node.op_type == "Identity" else size - freed
        if growth <= most_each:
            total += growth
            folded |= dict.fromkeys(node.outputs, size / len(node.outputs) if size else 0)
    return total


def _reads_only_stored(node: ir.Node) -> bool:
    """Whether this is a standard operator whose inputs are all in the file."""
    for value in node.inputs:
        if value is not None and not value.is_initializer() and constant_tensor(value) is None:
            return False
    return _computes_tensors(node)


def _computes_tensors(node: ir.Node) -> bool:
    is_plain = not (node.op_type == "Constant" or node.domain or subgraphs_of(node))
    return is_plain and gives_tensors(node.domain, node.op_type)


def _share_constant(identity: ir.Node, rewriter: Rewriter) -> None:
    source, copy = identity.inputs[0], identity.outputs[0]
    if source is None or constant_tensor(source) is None or needs_identity(copy, source):
        return
    sentence = f"Removed {identity.name}: its readers now share the constant '{source.name}'."
    with rewriter.rewrite(identity, sentence) as edit:
        edit.replace(copy, source)


def _most_bytes(node: ir.Node, rewriter: Rewriter) -> float:
    """An upper bound on the size of a node's results, from their shapes alone."""
    total = 0.0
    for info in (rewriter.shapes[value] for value in node.outputs if is_used(value)):
        if info.sizes is None or info.dtype is None:
            return math.inf
        _, count = Ranges({}).interval(product(info.sizes))
        total += count * (_STRING_BYTES if info.dtype == _STRING else info.dtype.itemsize)
    return total


def _freed_bytes(node: ir.Node, rewriter: Rewriter) -> float:
    """The bytes of the inputs that go once the node is folded.

    A weight that several foldable nodes read, such as three Slices of it, goes with the last. Each
    may count what is left of it after the others' results.
    """
    freed = 0.0
    for value in dict.fromkeys(node.inputs):
        tensor = constant_tensor(value)
        if value is None or tensor is None or value.is_graph_output():
            continue
        size = tensor_bytes(tensor)
        others = (reader for reader in value.consumers() if reader is not node)
        left = float(size)
        for other in others:
            left -= _most_bytes(other, rewriter) if _will_fold(other) else size
            if left <= 0:
                break
        freed += max(left, 0)
    return freed


def _will_fold(node: ir.Node, folded: Container[ir.Value] = ()) -> bool:
    """`folded` holds the values that earlier folds will have made constants."""
    for value in node.inputs:
        if value is not None and value not in folded and constant_tensor(value) is None:
            return False
    return _computes_tensors(node) and node.op_type != "DequantizeLinear"


def _require_portable(node: ir.Node, inputs: list[Any], rewriter: Rewriter) -> None:
    """Where runtimes disagree, the one that runs the model must decide."""
    if is_kind(node, Trait.DIVIDES) and inputs[-1].dtype.kind in "iu" and not inputs[-1].all():
        raise Decline("it divides an integer by 0")
    if is_kind(node, Trait.CONVERTS) and rewriter.shapes[node.outputs[0]].dtype == _STRING:
        raise Decline("runtimes spell numbers differently")
    is_pool = operator_of(node).family == "pooling"
    is_dilated = is_pool and max(attribute(node, "dilations", [1])) > 1
    if is_dilated and attribute(node, "auto_pad", "").startswith("SAME"):
        raise Decline("runtimes differ on how SAME pads a dilated pool")
    steps = inputs[4] if node.op_type == "Slice" and len(inputs) > 4 else None
    if steps is not None and ((steps < 0) & (inputs[2] >= 2**31 - 1)).any():
        raise Decline("runtimes differ on a backward Slice that ends at the largest integer")


def _transposed_in_file(node: ir.Node, inputs: _Inputs) -> _Results | None:
    """Exporters transpose most of a model's weights. That needs none of their values yet."""
    source = inputs[0] if node.op_type == "Transpose" and len(inputs) == 1 else None
    if source is None or source.dtype.bitwidth < 8 or (stored := stored_array(source)) is None:
        return None
    axes = range(len(stored.shape))
    perm = attribute(node, "perm", axes[::-1])
    if not isinstance(perm, tuple | range) or sorted(perm) != list(axes):
        return None
    shape = ir.Shape([source.shape.numpy()[axis] for axis in perm])
    return {node.outputs[0]: Tensor(stored.transposed(perm), source.dtype, shape=shape)}


def _evaluate(node: ir.Node, tensors: _Inputs, rewriter: Rewriter) -> _Results:
    inputs = [None if tensor is None else tensor.numpy() for tensor in tensors]
    _require_portable(node, inputs, rewriter)
    try:
        arrays = evaluate_node(node, inputs, rewriter.opsets(node))
    except (RunError, LimitError) as error:
        raise Decline(f"it cannot be computed here: {str(error).rstrip('.')}") from error
    pairs = zip(node.outputs, arrays, strict=False)
    return {value: make_tensor(array) for value, array in pairs if is_used(value)}
