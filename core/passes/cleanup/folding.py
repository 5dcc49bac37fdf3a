"""Computing now what every run would compute alike."""

import math
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx_ir as ir

from ...model import constant_tensor, make_tensor, subgraphs_of
from ...model.links import uses_of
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
        freeing = _Freeing(rewriter)
        crowded = _growth_together(rewriter, freeing, self.max_growth) > self.max_growth
        rewriter.apply(partial(self.fold, freeing=freeing, crowded=crowded), name="fold")

    def fold_at(self, nodes: Iterable[ir.Node], rewriter: Rewriter) -> None:
        """For another pass, which needs only these folded."""
        rule = partial(self.fold, freeing=_Freeing(rewriter), crowded=False)
        rewriter.apply_at(rule, nodes, name="fold")

    def fold(self, node: ir.Node, rewriter: Rewriter, freeing: "_Freeing", crowded: bool) -> None:
        if not _reads_only_stored(node) or not any(map(is_used, node.outputs)):
            return
        if node.op_type == "Identity":
            with freeing.following(node):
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
        freed = _NODE_BYTES + freeing.bytes_of(node)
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
        with freeing.following(node), rewriter.rewrite(node, sentence) as edit:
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


def _growth_together(rewriter: Rewriter, freeing: "_Freeing", most_each: int) -> float:
    """The net bytes that all folds would add, chains included, but for those too large alone."""
    total = 0.0
    folded: dict[ir.Value, float] = {}
    for node in rewriter.nodes():
        if not _will_fold(node, folded) or why_unrepeatable(node, rewriter.model):
            continue
        size = _most_bytes(node, rewriter)
        passed_on = {v for v in node.inputs if v and v in folded and is_only_read_by(v, node)}
        freed = _NODE_BYTES + freeing.bytes_of(node) + sum(folded[v] for v in passed_on)
        growth = 0 if node.op_type == "Identity" else size - freed
        if growth <= most_each:
            total += growth
            folded |= dict.fromkeys(node.outputs, size / len(node.outputs) if size else 0)
    return total


def _reads_only_stored(node: ir.Node) -> bool:
    """Whether this is a standard operator whose inputs are all in the file."""
    for value in reversed(node.inputs):  # the last is folded last, so it ends the search soonest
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


class _Freeing:
    """The bytes of the inputs that go once a node is folded.

    A weight that several foldable nodes read, such as three Slices of it, goes with the last. Each
    may count what is left of it after the others' results.
    """

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        # For each shared weight: what each reader takes of it, and the sum of that.
        self._shares: dict[ir.Value, dict[ir.Node, float]] = {}
        self._taken: dict[ir.Value, float] = {}

    def bytes_of(self, node: ir.Node) -> float:
        freed = 0.0
        for value in dict.fromkeys(node.inputs):
            tensor = constant_tensor(value)
            if value is not None and tensor is not None and not value.is_graph_output():
                freed += max(tensor_bytes(tensor) - self._taken_by_others(value, node), 0)
        return freed

    def _taken_by_others(self, weight: ir.Value, node: ir.Node) -> float:
        if len(uses_of(weight)) == 1:
            return 0
        if weight not in self._shares:
            self._shares[weight], self._taken[weight] = {}, 0
            for reader in weight.consumers():
                self._count(weight, reader)
        return self._taken[weight] - self._shares[weight].get(node, 0)

    def _count(self, weight: ir.Value, reader: ir.Node) -> None:
        tensor = constant_tensor(weight)
        share: float = 0 if tensor is None or reader.graph is None else tensor_bytes(tensor)
        if share and _will_fold(reader):
            share = min(share, _most_bytes(reader, self._rewriter))
        self._taken[weight] += share - self._shares[weight].get(reader, 0)
        self._shares[weight][reader] = share

    @contextmanager
    def following(self, folded: ir.Node) -> Iterator[None]:
        """Around a fold, after which its readers may fold too."""
        inputs, readers = folded.inputs, folded.successors()
        yield
        changed = [(folded, inputs)]
        for reader in readers:
            if _will_fold(reader):
                changed.append((reader, reader.inputs))
            elif folded.graph is None and folded.op_type == "Identity":  # it now reads the source
                changed.append((reader, inputs))
        for node, values in changed:
            for value in values:
                if value is not None and value in self._shares:
                    self._count(value, node)


def _will_fold(node: ir.Node, folded: Container[ir.Value] = ()) -> bool:
    """`folded` holds the values that earlier folds will have made constants."""
    for value in reversed(node.inputs):  # the last is folded last, so it ends the search soonest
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
