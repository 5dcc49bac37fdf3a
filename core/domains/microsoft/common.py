"""What the kernels and shape rules of several families need."""

from collections.abc import Callable

from ...runtime.values import Array, Packed
from ...shapes import Expr, TensorInfo
from ...shapes.inference.op import Op, ShapeError
from ...support.text import format_shape


def refuse(**is_used: object) -> None:
    """Fail on the first of these attributes or inputs that the node uses."""
    for name, used in is_used.items():
        if used:
            raise NotImplementedError(f"Passlens does not implement its '{name}'")


def check_shape(name: str, array: Array | Packed | None, *shape: int) -> None:
    """NumPy would broadcast or cut, and so hide a model that onnxruntime refuses."""
    if array is not None and array.shape != shape:
        raise ValueError(f"its {name} must be {format_shape(shape)}")


def check_indices(name: str, indices: Array, count: int) -> None:
    """NumPy would count a negative one from the end."""
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise ValueError(f"its {name} must lie between 0 and {count - 1}")


def head_size(op: Op, width: Expr, heads: int) -> Expr:
    if heads < 1 or (width % heads).as_int():
        raise ShapeError(f"{heads} heads do not divide a width of {width}")
    return op.divide(width, heads)


def demand_sizes(op: Op, index: int, what: str, *sizes: Expr | int | None) -> None:
    """An optional input must have these sizes. None stands for any."""
    if op.has(index):
        for given, size in zip(op.sizes(index, len(sizes)), sizes, strict=True):
            if size is not None:
                op.equal(given, size, what)


def cache_length(op: Op, index: int, axis: int) -> Expr:
    """The length of a cache, which has one more axis after it. At the first step it is 0."""
    length = op.sizes(index, axis + 2)[axis]
    op.scope.findings.concatenated |= length.symbols & op.scope.run.inputs.keys()
    return length


def apply_rule(rule: Callable[[Op], TensorInfo], op: Op, *inputs: TensorInfo | None) -> TensorInfo:
    """What a standard operator's rule gives for this node's attributes and these inputs."""
    plain = Op(op.node, op.scope, list(inputs), op.caveats)
    result = rule(plain)
    op.caveats = plain.caveats
    return result
