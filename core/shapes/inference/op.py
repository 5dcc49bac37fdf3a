"""A node as its shape rule sees it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from ...model import constant_array
from ...symbolic.algebra import given_at_least
from ...symbolic.expr import Expr, Form, as_expr, const
from ...symbolic.ranges import proves_nonnegative, threshold
from .findings import NO_CAVEATS, Caveats, Constraint, Least, Relation
from .info import MOST_ELEMENTS, UNKNOWN, Elements, Sizes, TensorInfo, as_ints

if TYPE_CHECKING:
    from .scope import Scope


class ShapeError(Exception):
    """No input can make this node run. The message continues "MatMul cannot take A and B: "."""


class NotKnownError(Exception):
    """A rule lacks a fact that it needs for the rank of its outputs."""


class Op:
    __slots__ = (
        "_node",
        "_scope",
        "bodies",
        "caveats",
        "inputs",
        "is_unique",
        "like",
        "outputs",
        "own_caveats",
        "repeats",
    )

    def __init__(
        self, node: ir.Node, scope: Scope, inputs: list[TensorInfo | None], caveats: Caveats
    ) -> None:
        self._node, self._scope, self.inputs, self.caveats = node, scope, inputs, caveats
        self.own_caveats = NO_CAVEATS  # those that its rule has added to its inputs'
        self.outputs: list[TensorInfo] = []
        self.bodies: tuple[Scope, ...] = ()  # the subgraphs or the function that it may run
        self.repeats: Expr | None = None  # how often a loop runs its body
        # Unless the rule takes `node` or `scope`, its results serve for later nodes like it.
        self.is_unique = False
        self.like: Op | None = None  # the earlier node whose results this one has taken

    # Reading the node

    @property
    def node(self) -> ir.Node:
        self.is_unique = True
        return self._node

    @property
    def scope(self) -> Scope:
        self.is_unique = True
        return self._scope

    def may_assume(self) -> bool:
        """Whether the facts are for bounds. Those for passes must hold for every input.

        Ask this last: if no rule asks, one inference serves both.
        """
        self._scope.run.was_asked = True
        return self._scope.run.assume

    @property
    def type(self) -> str:
        return self._node.op_type

    @property
    def opset(self) -> int:
        return self._scope.opsets.get(self._node.domain, 1)

    def attr(self, name: str, default: Any = None) -> Any:
        attribute = self._scope.resolve(self._node.attributes.data.get(name))
        return default if attribute is None else attribute.value

    def required(self, name: str) -> Any:
        if (value := self.attr(name)) is None:
            raise ShapeError(f"its attribute '{name}' is missing")
        return value

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def __getitem__(self, index: int) -> TensorInfo:
        """The facts of an input. All are unknown for one that is left out."""
        return (self.inputs[index] if index < len(self.inputs) else None) or UNKNOWN

    def sizes(self, index: int = 0, rank: int | None = None) -> Sizes:
        """An input's sizes. Stating the rank that it must have lets inference run backwards."""
        info = self[index]
        if info.sizes is not None:
            if rank is not None and len(info.sizes) != rank:
                raise ShapeError(f"input {index} must have rank {rank}")
            return info.sizes
        if rank is None or rank > MOST_ELEMENTS:
            raise NotKnownError
        if info.shaped_like is not None and self._scope.branch is None:
            self._scope.findings.ranks.setdefault(info.shaped_like, rank)
        return tuple(self.fresh(f"in{index}_{axis}") for axis in range(rank))

    def elements(self, index: int) -> Elements:
        """The elements of an integer operand, with None for each that only a run can tell."""
        info = self[index]
        if (elements := info.elements) is not None:
            return elements
        shape = info.static_shape
        if shape is None or len(shape) > 1:
            raise NotKnownError
        if (array := constant_array(self.node.inputs[index])) is not None:
            return tuple(map(const, array.ravel().tolist()))
        if shape and shape[0] > max(MOST_ELEMENTS, len(self.node.outputs)):
            raise NotKnownError
        return (None,) * (shape[0] if shape else 1)

    def scalar(self, index: int) -> Expr | None:
        info = self[index]
        is_whole = info.numbers is not None and len(info.numbers) == 1 and info.denominator == 1
        return info.numbers[0] if is_whole and info.numbers else None

    def ints(self, index: int, attribute: str = "") -> tuple[int, ...] | None:
        """A list that is an input, or in older opsets an attribute. None if it is left out."""
        if not self.has(index):
            values = self.attr(attribute)
            return None if values is None else tuple(values)
        if (values := as_ints(self.elements(index))) is None:
            raise NotKnownError
        return values

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise ShapeError(f"there is no axis {axis} at rank {rank}")
        return axis % rank

    def axes(self, axes: Iterable[int], rank: int) -> list[int]:
        return [self.axis(axis, rank) for axis in axes]

    # Making results

    def tensor(self, sizes: Iterable[Expr | int], dtype: ir.DataType | None = None) -> TensorInfo:
        """A result, of the first input's type unless one is given."""
        return TensorInfo(dtype or self[0].dtype, tuple(map(as_expr, sizes)))

    def fresh(self, role: str | int, limit: Expr | None = None) -> Expr:
        """A size that depends on values. `role`, a word or an axis, ends the symbol's name."""
        return self.scope.new_symbol(self.node, _role_name(role), Form.DATA, limit)

    def at_most(self, role: str | int, limit: Expr | None) -> Expr:
        """A size of which only an upper bound is known, and which is shown as that bound."""
        form = Form.DATA if limit is None else Form.HIDDEN
        return self.scope.new_symbol(self.node, _role_name(role), form, limit)

    # Proving and demanding

    def knows(self, expr: Expr, nonempty: Iterable[str] = ()) -> bool:
        """Whether `expr >= 0` whenever this node runs, which earlier nodes may have shown."""
        if (number := expr.as_int()) is not None:
            return number >= 0
        if expr.is_nonnegative(nonempty):
            return True
        least = self._scope.least
        if (known := least.get(expr - expr.offset)) and known.value + expr.offset >= 0:
            self.rest_on(known.caveats)
            return True
        floors = {name: floor for name in expr.symbols if (floor := least.get(name))}
        lows = dict.fromkeys(nonempty, 1) | {name: floor.value for name, floor in floors.items()}
        if not floors or not proves_nonnegative(expr, frozenset(lows.items())):
            return False
        for floor in floors.values():
            self.rest_on(floor.caveats)
        return True

    def learn(self, expr: Expr) -> None:
        """Note that `expr >= 0` in every run that gets past this node."""
        if self.knows(expr):
            return
        self.scope.repeatable.clear()  # their rules may now prove more
        self._scope.least[expr - expr.offset] = Least(-expr.offset, self.caveats)
        if first := threshold(expr):
            (name,) = expr.symbols
            if name not in self._scope.least or self._scope.least[name].value < first:
                self._scope.least[name] = Least(first, self.caveats)

    def simplest(self, size: Expr) -> Expr:
        """The size, shortened by the least value that earlier nodes have shown it to have."""
        known = self._scope.least.get(size - size.offset)
        short = size if known is None else given_at_least(size, known.value + size.offset)
        if known is None or short == size or not self.may_assume():
            return size
        self.rest_on(known.caveats)
        return short

    def assumable(self, expr: Expr) -> frozenset[str]:
        """Those of its symbols that may be taken to be at least 1."""
        return expr.symbols & self._scope.run.assumable

    def is_filled(self, sizes: Iterable[Expr]) -> bool:
        """Whether no size is 0, taking symbols to be non-empty where that is allowed and needed."""
        doubtful = [size for size in sizes if not self.knows(size - 1)]
        if not all(self.knows(size - 1, self.assumable(size)) for size in doubtful):
            return False
        self.assume_nonempty(frozenset().union(*map(self.assumable, doubtful)))
        return True

    def assume_nonempty(self, symbols: frozenset[str]) -> None:
        if symbols:
            self.rest_on(Caveats(symbols))

    def rest_on(self, caveats: Caveats) -> None:
        self.caveats = self.caveats.merge(caveats)
        self.own_caveats = self.own_caveats.merge(caveats)

    def demand(
        self, kind: Relation, left: Expr, right: Expr, or_one: bool = False, advised: bool = False
    ) -> None:
        if left.symbols or right.symbols:
            node, branch = self._scope.blame(self._node), self._scope.branch
            constraint = Constraint(kind, left, right, node, or_one, branch, advised)
            self._scope.findings.constraints[constraint] = None

    def equal(self, left: Expr, right: Expr | int, what: str = "sizes") -> Expr:
        """Demand that two sizes agree, and return the simpler formula."""
        right = as_expr(right)
        if left == right or (left := self.simplest(left)) == (right := self.simplest(right)):
            return left
        if left.at_least(right + 1) or right.at_least(left + 1):
            raise ShapeError(f"the {what} {left} and {right} differ")
        self.demand("equal", left, right)
        return min(left, right, key=self._scope.run.obscurity)

    def need(self, size: Expr, least: Expr | int, otherwise: str) -> None:
        """Demand that `size >= least`. `otherwise` words the error when it never is."""
        if size.at_least(least):
            return
        if (least - size).at_least(1):
            raise ShapeError(otherwise)
        self.demand("at_least", size, as_expr(least))

    def divide(self, size: Expr, divisor: Expr | int) -> Expr:
        """Demand that the division leaves nothing over, and return the quotient."""
        divisor = as_expr(divisor)
        if (quotient := size.exact_div(divisor)) is not None:
            return quotient
        if divisor == 0 or (size % divisor).as_int():
            raise ShapeError(f"{size} is not a multiple of {divisor}")
        self.demand("multiple_of", size, divisor)
        return size // divisor


def _role_name(role: str | int) -> str:
    return role if isinstance(role, str) else f"axis{role}"
