"""Making an input a constant."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from ...model import dtype_name, make_tensor
from ...model.history import Fixed, record
from ...rewrite import Pass, Rewriter, option, register
from ...runtime.feeds import check_shape
from ...support.errors import InputError, PipelineError
from ...support.text import format_shape, short_name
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
    an input of a fixed shape. Any other value is a list, as in `0.6,1,0.8` or `[[1,2],[3,4]]`.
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
            tensor = make_tensor(self._array_for(declared))
        except InputError as error:
            raise PipelineError(f"fix-input: {error}") from error
        shown, readers = short_name(self.value.strip(), 40) or "its default", declared.consumers()
        sentence = f"Fixed '{declared.name}' at {shown}. The model no longer takes it."
        refusal = f"fix-input cannot set '{declared.name}' to {shown}"
        with (
            rewriter.rewrite(next(iter(readers), anchor), sentence) as edit,
            keeping_valid(rewriter, edit, refusal),
        ):
            edit.fix_input(declared, tensor)
            for node in readers:
                edit.alter(node)
            record(model, Fixed(self.name_, tensor))

    def _array_for(self, declared: ir.Value) -> Array:
        from ...inputs.literals import from_literal  # kept out of start-up

        if not isinstance(declared.type, ir.TensorType):
            raise InputError(f"'{self.name_}' is no plain tensor, so no constant can stand for it.")
        if not self.value.strip() and declared.const_value is not None:
            return declared.const_value.numpy()
        array = from_literal(self.name_, self._literal(declared.type.dtype), declared.dtype)
        if declared.shape is None:
            return array
        if array.ndim == 0 or (array.ndim == 1 and len(declared.shape) > 1):
            array = self._shaped(array, declared.shape)
        check_shape(self.name_, array, declared.shape)
        return array

    def _literal(self, dtype: ir.DataType) -> Any:
        literal = read_texts(self.value) if dtype.is_string() else read_numbers(self.value)
        if literal is None:
            example = "true" if dtype is ir.DataType.BOOL else "1"
            raise InputError(
                f"'{self.name_}' is {dtype_name(dtype)}, so its value reads like {example} or "
                f"[{example},{example}], not '{self.value}'."
            )
        return literal

    def _shaped(self, array: Array, shape: ir.Shape) -> Array:
        """One number fills the shape, and a flat list of as many elements takes it."""
        sizes = [dim for dim in shape if isinstance(dim, int) and dim >= 0]
        if len(sizes) < len(shape):
            dims = format_shape(dim if isinstance(dim, int) else dim.value or "?" for dim in shape)
            raise InputError(
                f"'{self.name_}' is {dims}, which leaves its size open. Write the value as lists "
                f"{len(shape)} deep, or pin the size first with set-input-types."
            )
        if array.ndim == 0:
            if math.prod(sizes) > _MOST_FILLED:
                raise InputError(f"'{self.name_}' is {format_shape(sizes)}, too large to store.")
            return np.full(sizes, array, array.dtype)
        return array.reshape(sizes) if array.size == math.prod(sizes) else array
