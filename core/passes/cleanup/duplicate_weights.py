"""Storing equal weights once."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import onnx_ir as ir

from ...model import constant_tensor
from ...model.links import uses_of
from ...model.tensors import borrowed, has_numbers, stored_array
from ...rewrite import Pass, Rewriter, register
from ...support.text import format_bytes, listing

# Smaller constants, such as axes, are left each beside its node.
_LEAST_BYTES = 64
_SAMPLES = 16
_BLOCK_BYTES = 1 << 22

Weight = tuple[ir.Value, ir.TensorProtocol]


@register
@dataclass(frozen=True)
class MergeDuplicateWeights(Pass):
    """Stores weights that are equal bit for bit only once.

    Weights are told apart by their type and shape, and then by a few elements. Only those that
    still look alike are read in full, so a large model's weights are barely touched.
    """

    name = "merge-duplicate-weights"
    needs_weights = True

    def run(self, rewriter: Rewriter) -> None:
        groups = [list(_weights(rewriter))]
        for key in (_layout, partial(_sample, 1), partial(_sample, _SAMPLES), _checksum):
            groups = [alike for group in groups for alike in _grouped(group, key)]
        place = {node: index for index, node in enumerate(rewriter.nodes())} if groups else {}
        for group in groups:
            while len(group) > 1:
                (kept, tensor), *rest = group
                copies = [v for v, t in rest if _is_in_reach(kept, v) and _same_bits(tensor, t)]
                merged = set(copies)
                group = [weight for weight in rest if weight[0] not in merged]
                if copies:
                    reader = min(copies[0].consumers(), key=place.__getitem__)
                    rule = partial(share_weight, kept, copies, tensor.nbytes)
                    rewriter.apply_at(rule, [reader], name="share-weight")


def share_weight(
    kept: ir.Value, copies: list[ir.Value], size: int, reader: ir.Node, rewriter: Rewriter
) -> None:
    names = listing([f"'{copy.name}'" for copy in copies])
    saved = format_bytes(size * len(copies))
    sentence = f"'{kept.name}' now stands for {names}, with the same values. That saves {saved}."
    with rewriter.rewrite(reader, sentence) as edit:
        for copy in copies:
            for node in sorted(copy.consumers(), key=lambda node: str(node.name)):
                edit.alter(node)
            edit.replace(copy, kept)


def _weights(rewriter: Rewriter) -> Iterator[Weight]:
    """Outer graphs come first, and within a graph what is defined first."""
    for graph in rewriter.graphs():
        constants = (node.outputs[0] for node in graph if node.op_type == "Constant")
        for value in (*graph.initializers.values(), *constants):
            tensor = constant_tensor(value)
            if tensor is None or not has_numbers(tensor):
                continue
            if tensor.nbytes >= _LEAST_BYTES and uses_of(value) and not value.is_graph_output():
                yield value, tensor


def _is_in_reach(kept: ir.Value, copy: ir.Value) -> bool:
    """Whether whatever reads the copy can read the kept one."""
    if kept.graph is copy.graph:
        return True
    return kept.is_initializer() and copy.graph in (kept.graph.subgraphs() if kept.graph else ())


def _grouped(
    weights: Iterable[Weight], key: Callable[[ir.TensorProtocol], Hashable]
) -> list[list[Weight]]:
    groups = defaultdict(list)
    for weight in weights:
        groups[key(weight[1])].append(weight)
    return [group for group in groups.values() if len(group) > 1]


def _layout(tensor: ir.TensorProtocol) -> Hashable:
    return tensor.dtype, tensor.shape.numpy()


def _sample(count: int, tensor: ir.TensorProtocol) -> Hashable:
    """Elements along the diagonal."""
    dims, stored = tensor.shape.numpy(), stored_array(tensor)
    indices = [tuple(size * step // count for size in dims) for step in range(count)]
    if stored is not None and tensor.dtype.bitwidth >= 8:
        return b"".join(map(stored.element, indices))
    array = tensor.numpy()
    return b"".join(array[index].tobytes() for index in indices)


def _checksum(tensor: ir.TensorProtocol) -> Hashable:
    checksum = 0
    for block in _blocks(tensor):
        checksum = zlib.crc32(block, checksum)
    return checksum


def _same_bits(first: ir.TensorProtocol, second: ir.TensorProtocol) -> bool:
    pairs = zip(_blocks(first), _blocks(second), strict=True)
    return all(one == other for one, other in pairs)


def _blocks(tensor: ir.TensorProtocol) -> Iterator[bytes]:
    """Its bytes a few rows at a time, so that no whole copy is made."""
    array = borrowed(tensor)
    rows = max(_BLOCK_BYTES * len(array) // array.nbytes, 1)
    for start in range(0, len(array), rows):
        yield array[start : start + rows].tobytes()
