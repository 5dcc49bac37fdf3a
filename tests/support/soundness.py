"""Holding inferred shapes against the values of a real run."""

import numpy as np
import onnx_ir as ir

from passlens.core.runtime import Plan
from passlens.core.runtime.values import map_values
from passlens.core.shapes import Bounds, bound_shapes, infer_shapes


def _items(contents, real):
    if contents.key is not None:
        assert {type(key) for key in real} <= {str if contents.key is ir.DataType.STRING else int}
        return list(map_values(real))
    if not contents.is_optional:
        return real
    return [] if real is None else [real]


class Auditor:
    """Asserts, value by value, that a run agrees with every fact and stays within every bound.

    The bounds are the inputs' real sizes plus `slack`.
    """

    def __init__(self, model, inputs, shapes=None, slack=0):
        self.shapes = shapes or infer_shapes(model)
        self.sizes = {}
        self._made_in = {}
        self._undefined = False
        self.checked = self.bounded = self.tight = 0
        for name, real in inputs.items():
            self._bind_input(self.shapes.inputs[name], real)
        named = {name: size + slack for name, size in self.sizes.items()}
        self.bound = None
        if self.shapes.visit is not None:
            self.bound = bound_shapes(model, self.shapes, Bounds(named=named))

    def _bind_input(self, info, real):
        if info.contents is not None:
            items = _items(info.contents, real)
            self.sizes[info.contents.length.as_symbol()] = len(items)
            for item in items:
                self._bind_input(info.contents.item, item)
            return
        for size, number in zip(info.sizes or (), np.shape(real), strict=False):
            if name := size.as_symbol():
                self.sizes[name] = max(number, self.sizes.get(name, 0))

    def check_constraints(self):
        """For a run that has succeeded."""
        for constraint in self.shapes.constraints:
            if not (constraint.branch or constraint.advised):
                assert constraint.holds(self.sizes), (str(constraint), self.sizes)

    def hook(self, step):
        graph = step.node.graph
        # A body that runs again settles its data-dependent sizes again.
        if graph is not None and step.node is next(
            n for n in graph if n.op_type != "Constant" or n is step.node
        ):
            for name in self._made_in.pop(graph, ()):
                self.sizes.pop(name, None)
        for value, real in zip(step.node.outputs, step.outputs, strict=False):
            if value.name:
                self.check(value, real)

    def check(self, value, real):
        if any(self.sizes.get(name) == 0 for name in self.shapes.assumed_nonempty(value)):
            if self.bound and not self._undefined and list(self.sizes.values()).count(0) == 1:
                self._check_reported(value, real)
            return
        info, node = self.shapes[value], value.producer()
        if self.bound and node and node.op_type == "Loop" and self._is_empty_stack(value, real):
            self._undefined = True  # a loop that never ran leaves its outputs' other axes open
        if self._undefined:
            return
        self._check_info(info, real, value)
        if self.bound is not None and isinstance(real, np.ndarray | np.generic):
            bound = self.bound[value]
            maxima = [dim.max for dim in bound.dims or ()]
            pairs = zip(maxima, real.shape, strict=False)
            assert all(most is None or most >= size for most, size in pairs), (value.name, maxima)
            if bound.bytes is not None and (real.dtype == object or info.dtype.bitwidth >= 8):
                assert bound.bytes >= real.nbytes, value.name
            self.checked += 1
            self.bounded += bound.is_bounded
            self.tight += bound.dims is not None and tuple(maxima) == real.shape

    def _check_reported(self, value, real):
        """What a user is told must hold even where the facts assume a symbol to be filled."""
        sizes = self.shapes[value].sizes or ()
        dims = self.bound[value].dims or ()
        for size, dim, number in zip(sizes, dims, np.shape(real) if dims else (), strict=True):
            where = (value.name, dim, number, self.sizes)
            assert dim.max is None or dim.assumed or dim.max >= number, where
            assert not dim.exact or size.evaluate(self.sizes) == number, where

    @staticmethod
    def _is_empty_stack(value, real):
        return value.index() >= len(value.producer().inputs) - 2 and len(real) == 0

    def _check_info(self, info, real, value):
        where = (value.name, str(info), np.shape(real) if not isinstance(real, list) else len(real))
        if info.contents is not None:
            self._check_contents(info.contents, real, value, where)
            return
        if real is None or isinstance(real, list):
            assert info.sizes is None, where
            return
        real = np.asarray(real)
        if info.dtype is not None:
            is_text = real.dtype.kind in "OSU"
            assert info.dtype == (
                ir.DataType.STRING if is_text else ir.DataType.from_numpy(real.dtype)
            ), where
        if info.sizes is not None:
            assert len(info.sizes) == real.ndim, where
            for size, dim, number in zip(info.sizes, info.dims, real.shape, strict=True):
                self._check_equal(size, number, value, where)
                assert self._value(dim.expr) is None or self._value(dim.expr) >= number, where
        if info.elements is not None:
            for element, number in zip(info.elements, real.ravel().tolist(), strict=True):
                if element is not None:
                    self._check_equal(element, number, value, (*where, info.elements, real))
        if info.span is not None and real.size:
            low, high = (end and self._value(end) for end in info.span[:2])
            assert low is None or low <= real.min(), where
            assert high is None or high >= real.max(), where
            assert high is None or not info.span.reached or high == real.max(), where

    def _check_contents(self, contents, real, value, where):
        items = _items(contents, real)
        self._check_equal(contents.length, len(items), value, where)
        for index, item in enumerate(items):
            if contents.items is not None:
                self._check_info(contents.items[index], item, value)
            elif not contents.ragged:
                self._check_info(contents.item, item, value)
            for size, number in zip(
                contents.item.sizes or (), np.shape(item) if contents.ragged else (), strict=False
            ):
                assert self._value(size) is None or self._value(size) >= number, where

    def _value(self, expr):
        try:
            return expr.evaluate(self.sizes)
        except (KeyError, ZeroDivisionError):
            return None

    def _check_equal(self, expr, number, value, where):
        name = expr.as_symbol()
        if name and name not in self.sizes:
            self.sizes[name] = number
            self._made_in.setdefault(value.graph, []).append(name)
            limit = self.shapes.symbols[name].limit
            assert limit is None or self._value(limit) is None or self._value(limit) >= number, (
                where
            )
        elif expr.symbols <= self.sizes.keys():
            assert expr.evaluate(self.sizes) == number, (*where, self.sizes)


def audit(model, inputs, shapes=None, slack=0):
    """Run a model, and check every value that it makes, in subgraphs and functions too."""
    auditor = Auditor(model, inputs, shapes, slack)
    Plan(model).run(inputs, hook=auditor.hook)
    assert not [str(p) for p in auditor.shapes.problems if p.kind == "error"]
    auditor.check_constraints()
    return auditor
