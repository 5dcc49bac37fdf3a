"""Recognising the two loops that PyTorch's exporters write for EmbeddingBag.

Both cut a list at a *fence*, a rising list of positions: trip i sums the part from fence[i] to
fence[i+1]. The matchers follow what values mean, not how they are spelled, since `default` respells
them.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...model import constant_array
from ...ops import Trait, is_kind
from ...rewrite import Decline
from ...rewrite.matching import attribute, is_only_read_by, operand, producer
from ...runtime.values import Array
from ...shapes import Expr, Shapes, const
from ...shapes.inference.info import as_ints
from ...symbolic.algebra import maximum

_SAME_NUMBER = (Trait.RESHAPES, Trait.CONVERTS)
_TO_THE_END = 2**31 - 1


@dataclass(frozen=True)
class Bag:
    table: ir.Value
    indices: ir.Value
    weights: ir.Value | None
    fence: ir.Value | Array
    result: ir.Value


class BagMatcher:
    def __init__(self, loop: ir.Node, shapes: Shapes) -> None:
        self._loop, self._shapes = loop, shapes
        self._body: ir.Graph = attribute(loop, "body")

    def match(self) -> Bag | None:
        shape = len(self._loop.inputs), len(self._body.inputs), len(self._body.outputs)
        if shape == (2, 2, 2):
            return self._counted_loop()
        return self._while_loop() if shape == (4, 4, 3) else None

    # The TorchScript exporter: each trip looks its own rows up, and the Loop stacks the sums.

    def _counted_loop(self) -> Bag | None:
        loop, (trip, go), (go_on, result) = self._loop, self._body.inputs, self._body.outputs
        reduce = producer(result, Trait.REDUCES)
        if reduce is None or (rows := self._rows(reduce.inputs[0])) is None:
            return None
        table, some_indices, some_weights = rows
        if (cut := self._cut(some_indices)) is None:
            return None
        indices, begin, end = cut
        weights = None
        if some_weights is not None:
            if (cut := self._cut(some_weights)) is None:
                return None
            weights = cut[0]
            if [self._post(v, trip) for v in cut[1:]] != [
                self._post(v, trip) for v in (begin, end)
            ]:
                return None
        if (fence := self._fence(begin, end, trip, loop.inputs[0])) is None:
            return None
        self._require_sum(reduce, keepdims=0)
        starts = loop.inputs[1] is None or self._ints(loop.inputs[1]) == (1,)
        if not starts or not (self._unwrapped(go_on) is go or self._ints(go_on) == (1,)):
            raise Decline("it may stop before the last bag")
        return self._bag(table, indices, weights, fence, loop.outputs[0])

    # The dynamo exporter: all rows are looked up first, and the sums are put in a sequence.

    def _while_loop(self) -> Bag | None:
        loop, (_, _, counter, sums) = self._loop, self._body.inputs
        go_on, next_counter, more_sums = self._body.outputs
        insert = producer(more_sums, "SequenceInsert")
        if insert is None or insert.inputs[0] is not sums or operand(insert, 2) is not None:
            return None
        if (choice := producer(insert.inputs[1], "If")) is None:
            return None
        zeros, summed = (attribute(choice, f"{b}_branch").outputs[0] for b in ("then", "else"))
        reduce = producer(summed, Trait.REDUCES)
        cut = self._cut(reduce.inputs[0]) if reduce else None
        if reduce is None or cut is None or (rows := self._rows(cut[0])) is None:
            return None
        count = self._limit(go_on, next_counter)
        if (fence := self._fence(cut[1], cut[2], counter, count)) is None:
            return None
        self._require_sum(reduce, keepdims=1)
        is_empty = producer(choice.inputs[0], "Equal")
        if is_empty is None or set(is_empty.inputs) != set(cut[1:]):
            return None
        join = next(iter(loop.outputs[1].consumers()), None)
        counts_bags = (
            loop.inputs[0] is None
            and self._ints(loop.inputs[2]) == (0,)
            and self._step(next_counter, counter) == 1
            and self._starts_if_any(count)
        )
        if not counts_bags or join is None or not self._only_joins(join):
            raise Decline("it does more than stack the sums of all bags")
        if not self._is_zero_row(zeros, rows[0]):
            raise Decline("an empty bag does not give a row of zeros")
        return self._bag(*rows, fence, join.outputs[0])

    def _limit(self, test: ir.Value | None, counter: ir.Value | None) -> ir.Value | None:
        """The n of `counter < n`."""
        less = producer(test, "Less")
        return less.inputs[1] if less is not None and less.inputs[0] is counter else None

    def _starts_if_any(self, count: ir.Value | None) -> bool:
        less, number = producer(self._loop.inputs[1], "Less"), self._number(count)
        if less is None:
            return self._ints(self._loop.inputs[1]) == (1,) and bool(number and number.at_least(1))
        return self._ints(less.inputs[0]) == (0,) and self._number(less.inputs[1]) == number

    def _only_joins(self, join: ir.Node) -> bool:
        counter, sums = self._loop.outputs
        return (
            producer(self._loop.inputs[3], "SequenceEmpty") is not None
            and is_only_read_by(counter)
            and is_only_read_by(sums, join)
            and is_kind(join, "ConcatFromSequence")
            and (attribute(join, "axis"), attribute(join, "new_axis", 0)) == (0, 0)
        )

    def _is_zero_row(self, value: ir.Value, table: ir.Value) -> bool:
        row = (const(1), *(self._shapes[table].sizes or ())[1:])
        source = producer(value, "Expand", "Identity")
        array = constant_array(source.inputs[0] if source else value)
        return array is not None and not array.any() and self._shapes[value].sizes == row

    # What the two share

    def _bag(
        self,
        table: ir.Value,
        indices: ir.Value,
        weights: ir.Value | None,
        fence: ir.Value | Array,
        result: ir.Value,
    ) -> Bag | None:
        parts = [v for v in (table, indices, weights, fence) if isinstance(v, ir.Value)]
        if any(value.graph is self._body for value in parts):
            return None
        if any(self._shapes[value].rank != 1 for value in parts[1:]):
            raise Decline("its indices, offsets and weights are not known to have rank 1")
        if weights is not None:
            own, wanted = self._shapes[weights].sizes, self._shapes[indices].sizes
            if self._shapes[table].rank != 2 or (own == (const(1),) and own != wanted):
                raise Decline("its weights are not one for each row")
        return Bag(table, indices, weights, fence, result)

    def _rows(self, value: ir.Value | None) -> tuple[ir.Value, ir.Value, ir.Value | None] | None:
        """The table, indices and weights of `table[indices] * weights[:, None]`."""
        value, weights = self._unwrapped(value, ("Identity",)), None
        if (scale := producer(value, "Mul")) is not None:
            value, column = sorted(scale.inputs, key=lambda v: producer(v, "Gather") is None)
            widen = producer(column, "Unsqueeze")
            if widen is not None and self._axes(widen) in ((1,), (-1,)):
                weights = widen.inputs[0]
            if self._is_ones(weights or column):
                weights = None
                if self._shapes[scale.outputs[0]].sizes != self._shapes[value].sizes:
                    return None
            elif weights is None:
                return None
        gather = producer(value, "Gather")
        if gather is None or attribute(gather, "axis", 0) != 0:
            return None
        table, indices = gather.inputs
        assert table is not None and indices is not None
        return table, indices, weights

    def _is_ones(self, value: ir.Value | None) -> bool:
        """A column of them, as the dynamo exporter makes for a bag without weights."""
        spread = producer(value, "Expand")
        array = constant_array(spread.inputs[0] if spread else value)
        sizes = self._shapes[value].sizes
        is_column = sizes is not None and sizes[1:] in ((), (const(1),))
        return is_column and array is not None and bool(np.all(array == 1))

    def _cut(self, value: ir.Value | None) -> tuple[ir.Value, ir.Value, ir.Value] | None:
        """The x, begin and end of `x[begin:end]`."""
        node = producer(value, "Slice")
        if node is None or len(node.inputs) < 3:
            return None
        for index, usual in ((3, (0,)), (4, (1,))):
            if operand(node, index) is not None and self._ints(node.inputs[index]) != usual:
                return None
        whole, begin, end = node.inputs[:3]
        if whole is None or begin is None or end is None:
            return None
        return (whole, begin, end) if self._shapes[begin].rank == 1 else None

    def _fence(
        self, begin: ir.Value, end: ir.Value, counter: ir.Value, count: ir.Value | None
    ) -> ir.Value | Array | None:
        """The list whose neighbouring items these are, on each of `count` trips."""
        first, second = self._post(begin, counter), self._post(end, counter)
        if first is None or second is None or (trips := self._number(count)) is None:
            return None
        (fence, at), (other, later) = first, second
        begins, ends = constant_array(fence), constant_array(other)
        if begins is not None and ends is not None and (number := trips.as_int()):
            begins, ends = begins[at : at + number], ends[later : later + number]
            if len(begins) == len(ends) == number and np.array_equal(begins[1:], ends[:-1]):
                return np.concatenate([begins[:1], ends])
        if other is not fence or (at, later) != (0, 1):
            return None
        bags = (self._shapes[fence].sizes or (const(0),))[0] - 1
        if trips not in (bags, maximum(bags, 0)):
            raise Decline("it is not known to run once for each bag")
        return fence

    def _post(self, value: ir.Value, counter: ir.Value) -> tuple[ir.Value, int] | None:
        """The list and the k of `list[counter + k]`."""
        item = self._unwrapped(value)
        source, step = None, None
        if (gather := producer(item, "Gather")) is not None:
            source, step = gather.inputs[0], self._step(gather.inputs[1], counter)
        elif (cut := self._cut(item)) is not None:
            source, step = cut[0], self._step(cut[1], counter)
            if step is not None and self._step(cut[2], counter) != step + 1:
                return None
        if source is None or step is None or step < 0 or self._shapes[source].rank != 1:
            return None
        tail = self._cut(source)
        if tail and self._ints(tail[1]) == (1,) and (self._ints(tail[2]) or (0,)) >= (_TO_THE_END,):
            return tail[0], step + 1
        return source, step

    def _step(self, value: ir.Value | None, counter: ir.Value) -> int | None:
        """The k of `counter + k`."""
        if (value := self._unwrapped(value)) is counter:
            return 0
        add = producer(value, "Add")
        for rest, number in (add.inputs, add.inputs[::-1]) if add else ():
            if len(known := self._ints(number) or ()) == 1:
                step = self._step(rest, counter)
                return None if step is None else step + known[0]
        return None

    def _unwrapped(
        self, value: ir.Value | None, kinds: tuple[str, ...] = _SAME_NUMBER
    ) -> ir.Value | None:
        """The value before the nodes that change neither its numbers nor its type."""
        while (node := producer(value, *kinds)) is not None:
            dtype = self._shapes[value].dtype
            if dtype is None or dtype != self._shapes[node.inputs[0]].dtype:
                break
            value = node.inputs[0]
        return value

    def _require_sum(self, reduce: ir.Node, keepdims: int) -> None:
        if reduce.op_type != "ReduceSum":
            raise Decline(f"its bags take a {reduce.op_type}, and SparseLengthsSum only sums")
        if self._axes(reduce) != (0,) or attribute(reduce, "keepdims", 1) != keepdims:
            raise Decline(f"{reduce.name} does not sum just over the rows of a bag")

    def _axes(self, node: ir.Node) -> tuple[int, ...] | None:
        given = operand(node, 1)
        return tuple(attribute(node, "axes", ())) if given is None else self._ints(given)

    def _ints(self, value: ir.Value | None) -> tuple[int, ...] | None:
        elements = self._shapes[value].elements
        return None if elements is None else as_ints(elements)

    def _number(self, value: ir.Value | None) -> Expr | None:
        elements = self._shapes[value].elements
        return elements[0] if elements and len(elements) == 1 else None
