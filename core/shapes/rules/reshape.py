"""Operators that keep the elements in their order and change the shape."""

from collections.abc import Iterable

from ...symbolic.algebra import maximum
from ...symbolic.expr import ONE, Expr, product
from ..inference.info import Sizes, TensorInfo
from ..inference.op import NotKnownError, Op, ShapeError
from ..inference.registry import shape_rule


def _reshaped(info: TensorInfo, sizes: Iterable[Expr]) -> TensorInfo:
    result = TensorInfo(info.dtype, tuple(sizes), info.numbers, info.denominator, info.span)
    if result.numbers is not None and product(result.sizes or ()) != len(result.numbers):
        return TensorInfo(info.dtype, result.sizes, span=info.span)
    return result


@shape_rule("Reshape")
def reshape(op: Op) -> TensorInfo:
    target = op.elements(1) if op.has(1) else tuple(ONE * n for n in op.required("shape"))
    source = op[0].sizes
    if sum(size == -1 for size in target) > 1:
        raise ShapeError("the target shape has more than one -1")
    sizes = [_target_size(op, target, axis) for axis in range(len(target))]
    open_axes = [axis for axis, size in enumerate(sizes) if size is None]
    if source is None:
        return _reshaped(op[0], (size or op.fresh(axis) for axis, size in enumerate(sizes)))
    left, others = _cancel(source, [size for size in sizes if size is not None])
    count, known = product(left), product(others)
    if not open_axes:
        _demand_count(op, count, known, sizes)
    elif len(open_axes) == 1 and _takes_the_rest(op, target[open_axes[0]], left + others, sizes):
        if known == 0 and count == 0:  # onnxruntime leaves the zeros out of both products
            count, known = (product(maximum(s, 1) for s in side) for side in (left, others))
        sizes[open_axes[0]] = op.divide(count, known)
    else:
        # An empty tensor can take any size on an axis, so nothing bounds those.
        limit = count // known if known != 0 and op.is_filled(source) else None
        for axis in open_axes:
            sizes[axis] = op.fresh(axis, limit)
    return _reshaped(op[0], (size for size in sizes if size is not None))


def _takes_the_rest(
    op: Op, asked: Expr | None, uncancelled: list[Expr], sizes: list[Expr | None]
) -> bool:
    """Whether the one open axis is the element count over the product of the other axes."""
    if asked != -1:
        return len(sizes) == 1 or op.is_filled(op.sizes(0))
    if not op.attr("allowzero", 0):
        return True
    # The specification forbids -1 beside a 0. onnxruntime then leaves the zeros out of both
    # products. Bounds can ignore that, since the tensor is empty. Passes cannot.
    if all(op.knows(size - 1) for size in uncancelled):
        return True
    return op.is_filled(filter(None, sizes)) or op.is_filled(uncancelled) or op.may_assume()


def _cancel(first: Sizes, second: list[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Both lists without the symbolic sizes that they share."""
    left, others = list(first), []
    for size in second:
        if size.symbols and size in left:
            left.remove(size)
        else:
            others.append(size)
    return left, others


def _demand_count(op: Op, count: Expr, wanted: Expr, sizes: list[Expr | None]) -> None:
    if count == wanted:
        return
    if not any(size and size.symbols for size in (*op.sizes(0), *sizes)):
        raise ShapeError(f"{count} elements do not fill the shape {sizes}")
    # Equal factors have been cancelled, so an empty tensor could still get through.
    whole = product(op.sizes(0))
    if _proves_positive(op, whole) and (count.at_least(wanted + 1) or wanted.at_least(count + 1)):
        raise ShapeError(f"{whole} elements do not fill the shape {sizes}")
    op.demand("equal", count, wanted, advised=count != whole)


def _target_size(op: Op, target: tuple[Expr | None, ...], axis: int) -> Expr | None:
    """The size that one element of the target asks for. None if the others decide it."""
    size, source = target[axis], op[0].sizes
    if size is None or size == -1:
        return None
    copies_zero = not op.attr("allowzero", 0)
    copied = source[axis] if source is not None and axis < len(source) else None
    if (number := size.as_int()) is not None:
        if number < 0:
            raise ShapeError(f"the target shape holds {number}")
        if number == 0 and copies_zero and source is not None and copied is None:
            raise ShapeError(f"the 0 on axis {axis} of the target has no size to copy")
        return copied if number == 0 and copies_zero else size
    if size == copied or op.knows(size - 1):
        return size
    is_size = op.knows(size)
    if is_size and (not copies_zero or (source is not None and copied is None)):
        return size
    if (needed := _needs_to_be_positive(op, size, copied)) is not None:
        op.assume_nonempty(needed)
        return size
    if copied is not None and is_size:
        if _zero_fails(op, target, axis) or _is_an_even_split(op, target, size):
            return size
        return op.at_most(axis, maximum(size, copied))
    return None


def _needs_to_be_positive(op: Op, size: Expr, copied: Expr | None) -> frozenset[str] | None:
    """The symbols to take as non-empty, so that a computed size is not read as "copy"."""
    # Where a symbol at 0 makes the copied size 0 as well, copying changes nothing.
    harmless = {name for name in size.symbols if copied and _agree_at_zero(name, size, copied)}
    needed = op.assumable(size) - harmless
    return needed if _proves_positive(op, size, harmless | needed) else None


def _agree_at_zero(name: str, first: Expr, second: Expr) -> bool:
    try:
        return first.substitute({name: 0}) == 0 and second.substitute({name: 0}) == 0
    except ZeroDivisionError:
        return False


def _proves_positive(op: Op, size: Expr, nonempty: Iterable[str] | None = None) -> bool:
    nonempty = frozenset(op.assumable(size) if nonempty is None else nonempty)
    for factor in op[0].sizes or ():
        if factor.symbols and op.knows(factor - 1):
            size = size.exact_div(factor) or size
    return op.knows(size - 1, nonempty)


def _zero_fails(op: Op, target: tuple[Expr | None, ...], axis: int) -> bool:
    """Whether a 0 here, read as "copy", would ask an empty tensor to fill a non-empty shape."""
    source, size = op.sizes(0), target[axis]
    others = [other for index, other in enumerate(target) if index != axis and other is not None]
    if size is None or len(others) < len(target) - 1 or product(source).exact_div(size) is None:
        return False
    # If the copied size is a factor of this one, it is either 0 too, or fills its axis.
    copied = [] if size.exact_div(source[axis]) is not None else [source[axis]]
    return op.is_filled([*copied, *others])


def _is_an_even_split(op: Op, target: tuple[Expr | None, ...], size: Expr) -> bool:
    """In [n//2, 2], the first size is not 0 once `n` is even, as the node's constraint demands.

    That is good enough for bounds, which are shown beside the constraints, and not for passes.
    """
    if any(other is None or other == -1 for other in target):
        return False
    whole = product(op.sizes(0))
    if (
        whole == product(filter(None, target))
        or not op.may_assume()
        or not op.is_filled(op.sizes(0))
    ):
        return False
    op.demand("at_least", size, ONE, advised=True)
    return True


@shape_rule("Flatten")
def flatten(op: Op) -> TensorInfo:
    if (sizes := op[0].sizes) is None:
        return op.tensor([op.fresh(0), op.fresh(1)])
    axis = op.attr("axis", 1)
    axis = axis if axis == len(sizes) else op.axis(axis, len(sizes))
    return _reshaped(op[0], [product(sizes[:axis]), product(sizes[axis:])])


@shape_rule("Unsqueeze")
def unsqueeze(op: Op) -> TensorInfo:
    sizes = list(op.sizes(0))
    if op.has(1) and None in op.elements(1):
        largest = maximum(ONE, *sizes)
        return op.tensor(
            op.fresh(axis, largest) for axis in range(len(sizes) + len(op.elements(1)))
        )
    axes = op.ints(1, "axes") or ()
    for axis in sorted(op.axes(axes, len(sizes) + len(axes))):
        sizes.insert(axis, ONE)
    return _reshaped(op[0], sizes)


@shape_rule("Squeeze")
def squeeze(op: Op) -> TensorInfo:
    sizes = op.sizes(0)
    if op.has(1) and None in op.elements(1):
        rank = len(sizes) - len(op.elements(1))
        return op.tensor(op.fresh(axis, maximum(*sizes[axis:])) for axis in range(rank))
    given = op.ints(1, "axes")
    if given:
        axes = op.axes(given, len(sizes))
        for axis in axes:
            op.equal(sizes[axis], 1, "squeezed size")
    else:
        axes = [axis for axis, size in enumerate(sizes) if size == 1]
        # The rank depends on which sizes are 1, and runtimes differ on an empty list of axes.
        if (axes and given is not None) or any(s.symbols and not op.knows(s - 2) for s in sizes):
            raise NotKnownError
    return _reshaped(op[0], (size for axis, size in enumerate(sizes) if axis not in axes))
