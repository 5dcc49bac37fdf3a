"""Making an input a constant."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import dtype_name, make_tensor, required_inputs
from ...model.axes import shared_names
from ...model.history import Fixed, Sizes, record
from ...rewrite import Edit, Pass, Rewriter, option, register
from ...runtime.feeds import check_shape
from ...support.errors import InputError, PipelineError
from ...support.text import format_shape, listing, short_name
from ..common.fusing import Array
from .declarations import first_node, keeping_valid
from .literals import read_numbers, read_texts
from .naming import among

_MOST_FILLED = 1 << 26  # elements


@register
@dataclass(frozen=True)
class FixInput(Pass):
    """Makes an input a constant, so that `default` can drop the branches that are not taken.

    In `fix-input{name=sr value=16000},default` the model loses the input `sr`. One number fills
    the whole input, and a dynamic axis then follows that of the same name in another input. Any
    other value is a list, as in `0.6,1,0.8` or `[[1,2],[3,4]]`.
    """

    name = "fix-input"
    changes_interface = True
    is_edit = True
    before_default = True

    name_: str = option("", "The input.")
    value: str = option("", "Its value. Without it, the default in the file.")

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(self.fix_input, [first_node(rewriter)])

    def fix_input(self, anchor: ir.Node, rewriter: Rewriter) -> None:
        model = rewriter.model
        if not (self.name_ or self.value):
            rewriter.remark(anchor, "Nothing was fixed: give an input's `name` and its `value`.")
            return
        [declared] = among(self.name, "input", [self.name_], model.graph.inputs, model)
        try:
            array, sizes = self._value_for(declared, model)
        except InputError as error:
            raise PipelineError(f"fix-input: {error}") from error
        shown, readers = short_name(self.value.strip(), 40) or "its default", declared.consumers()
        sentence = f"Fixed '{declared.name}' at {shown}. The model no longer takes it."
        if sources := [f"{size[0]}[{size[1]}]" for size in sizes if not isinstance(size, int)]:
            sentence += f" Its size follows {listing(sources)}."
        refusal = f"fix-input cannot set '{declared.name}' to {shown}"
        with (
            rewriter.rewrite(anchor if sizes or not readers else readers[0], sentence) as edit,
            keeping_valid(rewriter, edit, refusal),
        ):
            record(model, Fixed(self.name_, make_tensor(array), sizes))
            if sizes:
                edit.compute_input(declared, _filled(edit, array, sizes, model))
            else:
                edit.fix_input(declared, make_tensor(array))
            for node in readers:
                edit.alter(node)

    def _value_for(self, declared: ir.Value, model: ir.Model) -> tuple[Array, Sizes]:
        """With sizes only for one number that fills a shape which varies."""
        from ...inputs.literals import from_literal  # kept out of start-up

        if not isinstance(declared.type, ir.TensorType):
            raise InputError(f"'{self.name_}' is no plain tensor, so no constant can stand for it.")
        if not self.value.strip() and declared.const_value is not None:
            return declared.const_value.numpy(), ()
        array = from_literal(self.name_, self._literal(declared.type.dtype), declared.dtype)
        if declared.shape is None:
            return array, ()
        fixed = [dim for dim in declared.shape if isinstance(dim, int) and dim >= 0]
        if len(fixed) < len(declared.shape):
            if array.ndim == 0:
                return array, _sizes_from_others(declared, model)
        elif array.ndim == 0:
            if math.prod(fixed) > _MOST_FILLED:
                raise InputError(f"'{self.name_}' is {format_shape(fixed)}, too large to store.")
            array = np.full(fixed, array, array.dtype)
        elif array.ndim == 1 and fixed and array.size == math.prod(fixed):
            array = array.reshape(fixed)
        check_shape(self.name_, array, declared.shape)
        return array, ()

    def _literal(self, dtype: ir.DataType) -> Any:
        literal = read_texts(self.value) if dtype.is_string() else read_numbers(self.value)
        if literal is None:
            example = "true" if dtype is ir.DataType.BOOL else "1"
            raise InputError(
                f"'{self.name_}' is {dtype_name(dtype)}, so its value reads like {example} or "
                f"[{example},{example}], not '{self.value}'."
            )
        return literal


def _sizes_from_others(declared: ir.Value, model: ir.Model) -> Sizes:
    """Each dynamic axis takes its size from an axis of the same name in another input."""
    others = {v.name for v in required_inputs(model) if isinstance(v.type, ir.TensorType)}
    others.discard(declared.name)
    named, dims = shared_names(model.graph), list(declared.shape or ())
    sizes: list[int | tuple[str, int]] = []
    for axis, dim in enumerate(dims):
        twins = () if isinstance(dim, int) else named.get(dim.value or "", ())
        if isinstance(dim, int) and dim >= 0:
            sizes.append(dim)
        elif twin := next((each for each in twins if each.input in others), None):
            sizes.append((twin.input, twin.axis))
        else:
            raise InputError(
                f"No other input tells the size of {declared.name}[{axis}]. Write the whole value, "
                f"as in {'[' * len(dims)}0,0{']' * len(dims)}, or pin it with set-input-types."
            )
    return tuple(sizes)


def _filled(edit: Edit, number: Array, sizes: Sizes, model: ir.Model) -> ir.Value:
    inputs = {value.name: value for value in model.graph.inputs}
    sources = dict.fromkeys(size[0] for size in sizes if not isinstance(size, int))
    shapes = {name: edit.op("Shape", inputs[name]) for name in sources}
    parts = [
        edit.constant([size])
        if isinstance(size, int)
        else edit.op("Gather", shapes[size[0]], edit.constant([size[1]]))
        for size in sizes
    ]
    return edit.op("Expand", edit.constant(number), edit.op("Concat", *parts, axis=0))
