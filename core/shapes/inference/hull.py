"""Facts that hold for a value whichever of several it turns out to be."""

from collections.abc import Callable, Sequence

from ...symbolic.algebra import maximum
from ...symbolic.expr import Expr
from .info import Contents, TensorInfo

# Makes a symbol for a role, with an upper bound if one is known.
NewSize = Callable[[str, Expr | None], Expr]


def hull(options: Sequence[TensorInfo], new_size: NewSize, role: str) -> TensorInfo:
    first = options[0]
    if all(option == first for option in options):
        return first
    contents = [option.contents for option in options if option.contents]
    if len(contents) == len(options) and len({c.is_optional for c in contents}) == 1:
        length = _either([c.length for c in contents], new_size, f"{role}_length")
        merged = merge_contents(contents, length)
        return TensorInfo(contents=merged._replace(is_optional=contents[0].is_optional))
    dtype = first.dtype if all(option.dtype == first.dtype for option in options) else None
    if first.sizes is None or any(option.rank != first.rank for option in options):
        return TensorInfo(dtype)
    columns = zip(*(option.sizes or () for option in options), strict=True)
    sizes = tuple(_either(c, new_size, f"{role}_{axis}") for axis, c in enumerate(columns))
    if sizes != first.sizes or any(o.elements is None or o.dtype != dtype for o in options):
        return TensorInfo(dtype, sizes)
    numbers: list[Expr | None] = []
    for index, column in enumerate(zip(*(o.elements or () for o in options), strict=True)):
        are_sizes = all(number is not None and number.is_nonnegative() for number in column)
        if are_sizes or len(set(column)) == 1:
            numbers.append(_either(column, new_size, f"{role}_element{index}"))
        else:
            numbers.append(None)
    return TensorInfo(dtype, sizes, tuple(numbers))


def _either(options: Sequence[Expr], new_size: NewSize, role: str) -> Expr:
    distinct = dict.fromkeys(options)
    return options[0] if len(distinct) == 1 else new_size(role, maximum(*distinct))


def merge_contents(parts: Sequence[Contents], length: Expr) -> Contents:
    """A sequence whose tensors each come from one of the parts."""
    dtypes = {part.item.dtype for part in parts}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    filled = [part for part in parts if part.length != 0]
    ranks = {part.item.rank for part in filled}
    if len(ranks) != 1 or None in ranks:
        return Contents(length, TensorInfo(dtype))
    columns = [set(c) for c in zip(*(part.item.sizes or () for part in filled), strict=True)]
    ragged = {axis for axis, column in enumerate(columns) if len(column) > 1}
    item = TensorInfo(dtype, tuple(maximum(*column) for column in columns))
    return Contents(length, item, frozenset(ragged).union(*(part.ragged for part in filled)))
