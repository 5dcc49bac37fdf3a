"""The sizes at which a group is compiled, padding its inputs, and cutting its outputs back.

The facts about the border only say what to expect. Each run checks the real inputs against them,
and if they do not fit, the group is compiled for those very inputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ..model import make_tensor
from ..runtime.state import reserve
from ..runtime.values import Array
from ..shapes import BoundShapes, Expr, TensorInfo, const, symbol
from ..shapes.inference.standalone import infer_alone
from ..support.advice import RAISE_BOUND
from ..support.errors import InputError
from .groups import boundary_inputs, group_model
from .rows import obstacle

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class SlicingInfo:
    """The part of a padded output that is real."""

    begins: tuple[int, ...]
    ends: tuple[Expr, ...]
    only_first_axis: bool  # no other shrinks, so the real part is one piece of memory

    def cut(self, array: Array, sizes: Sizes) -> Array:
        limits = zip(self.begins, self.ends, strict=True)
        return array[tuple(slice(begin, end.evaluate(sizes)) for begin, end in limits)]


class BorderSizes:
    """A group's dynamic sizes. Each formula at its border, even `batch*seq`, counts as one."""

    def __init__(self, bound: BoundShapes, call: ir.Node) -> None:
        self._bound, self._call = bound, call
        self.limits: dict[str, int | None] = {}
        self.inputs = boundary_inputs(call)
        self.outputs = [value for value in call.outputs if value.name]
        self._expected = [self._own_terms(bound.shapes[value]) for value in self.inputs]
        graph = group_model(bound.model, call, bound.shapes).graph
        facts = infer_alone(
            graph, dict(zip(graph.inputs, self._expected, strict=True)), graph.opset_imports
        )
        self._results = [facts(value) for value in graph.outputs]
        # For each size, why it cannot be padded, or None.
        self.obstacles = {
            name: obstacle(graph, facts, name, frozenset(self.limits))
            if limit
            else "it has no bound"
            for name, limit in self.limits.items()
        }
        self.padded = {
            n: limit for n, limit in self.limits.items() if limit and not self.obstacles[n]
        }

    def _own_terms(self, info: TensorInfo) -> TensorInfo:
        if info.sizes is None:
            return TensorInfo(info.dtype)
        elements = info.elements
        if elements is not None and all(e is not None and self._is_size(e) for e in elements):
            elements = tuple(self._term(element) for element in elements if element is not None)
        else:
            elements = None
        return TensorInfo(info.dtype, tuple(map(self._term, info.sizes)), elements)

    def _is_size(self, element: Expr) -> bool:
        """A symbol is never negative."""
        return element.as_int() is not None or element.is_nonnegative(element.symbols)

    def _term(self, size: Expr) -> Expr:
        if size.as_int() is not None:
            return size
        self.limits[str(size)] = self._bound.maximum(size)
        return symbol(str(size))

    def slicing_info(self) -> list[SlicingInfo | None]:
        """For each output. None where it has no padded axis."""
        result: list[SlicingInfo | None] = []
        for info in self._results:
            ends = info.sizes or ()
            axes = [axis for axis, end in enumerate(ends) if end.symbols & self.padded.keys()]
            result.append(SlicingInfo((0,) * len(ends), ends, axes == [0]) if axes else None)
        return result

    def measure(self, arrays: Sequence[Array]) -> dict[str, int] | None:
        """The real sizes, or None if the inputs are not as expected. Past a bound is an error."""
        sizes: dict[str, int] = {}
        for info, array in zip(self._expected, arrays, strict=True):
            if info.sizes is None:
                continue
            if not _agrees(info.sizes, array.shape, sizes):
                return None
            if info.elements and not _agrees(info.elements, array.ravel().tolist(), sizes):
                return None
        for name, size in sizes.items():
            check_bound(name, size, self.limits[name])
        return sizes

    def target(self, sizes: Sizes) -> dict[str, int]:
        """The sizes to compile for. The proof needs each size to be at least 1."""
        return {**sizes, **self.padded} if min(sizes.values(), default=0) > 0 else dict(sizes)

    def pad(self, arrays: Sequence[Array], target: Sizes) -> list[Array]:
        """The last row is repeated, since zeros need not be valid: think of a divisor."""
        padded = []
        for info, array in zip(self._expected, arrays, strict=True):
            if info.elements:
                array = _evaluated(info, target, array)
            elif info.sizes and (shape := _shape(info, target)) != array.shape:
                reserve(shape, array.dtype)
                amounts = [(0, new - old) for new, old in zip(shape, array.shape, strict=True)]
                array = np.pad(array, amounts, mode="edge" if array.size else "constant")
            padded.append(array)
        return padded

    def cut(self, arrays: Sequence[Array], sizes: Sizes) -> list[Array]:
        results = []
        for info, slicing, array in zip(self._results, self.slicing_info(), arrays, strict=True):
            if any(e is not None and e.symbols & self.padded.keys() for e in info.elements or ()):
                array = _evaluated(info, sizes, array) if _is_formula(info, sizes) else array
            results.append(array if slicing is None else slicing.cut(array, sizes))
        return results

    def constant_inputs(self) -> list[bool]:
        """Which inputs hold sizes. A compiler of fixed shapes needs them as constants."""
        return [bool(info.elements) for info in self._expected]

    def static_model(self, arrays: Sequence[Array]) -> ir.Model:
        """The group alone, for inputs that look like these."""
        shapes = self._bound.shapes
        declared = {value: TensorInfo(shapes[value].dtype) for value in self.outputs}
        fixed = {}
        for value, array, is_constant in zip(
            self.inputs, arrays, self.constant_inputs(), strict=True
        ):
            dtype = ir.DataType.from_numpy(array.dtype)
            declared[value] = TensorInfo(dtype, tuple(map(const, array.shape)))
            if is_constant:
                fixed[value] = make_tensor(array.copy())
        return group_model(self._bound.model, self._call, declared, fixed)


def check_bound(what: str, size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise InputError(
            f"{what} is {size}, which is past the bound of {limit} that the groups are made for. "
            + RAISE_BOUND
        )


def _agrees(expected: Sequence[Expr | None], found: Sequence[int], sizes: dict[str, int]) -> bool:
    """It adds to `sizes` those that it meets for the first time."""
    if len(expected) != len(found):
        return False
    for term, number in zip(expected, found, strict=True):
        name = term.as_symbol() if term else None
        if (sizes.setdefault(name, number) if name else term) != number:
            return False
    return True


def _shape(info: TensorInfo, sizes: Sizes) -> tuple[int, ...]:
    return tuple(size.evaluate(sizes) for size in info.sizes or ())


def _is_formula(info: TensorInfo, sizes: Sizes) -> bool:
    return all(e is not None and e.symbols <= sizes.keys() for e in info.elements or ())


def _evaluated(info: TensorInfo, sizes: Sizes, like: Array) -> Array:
    numbers = [element.evaluate(sizes) for element in info.elements or () if element is not None]
    return np.array(numbers).astype(like.dtype).reshape(like.shape)
