"""How to respell a node for each opset that changed its operator's form or meaning.

An operator that only gained types, or options whose defaults keep its meaning, needs no adapter.
What the runtime too must have respelled is in `model/legacy.py`.
ONNX's own converter is not used: it works on protos, so it loses node ids and copies weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike

from ...model import constant_array
from ...model.legacy import legacy_form
from ...model.respelling import Respelling
from ...rewrite import Edit
from ...rewrite.edit import is_used
from ...rewrite.matching import operand
from ...shapes import Shapes
from ...support.errors import PipelineError

NEWEST = 29  # the last opset whose changes are covered below


def needs_upgrade(node: ir.Node, opset: int, to: int) -> bool:
    if (form := legacy_form(node, opset)) is not None and form.opset <= to:
        return True
    return not node.domain and any(opset < at <= to for at in ADAPTERS.get(node.op_type, ()))


def upgrade(node: ir.Node, opset: int, to: int, edit: Edit, shapes: Shapes) -> None:
    operands = [shapes[value] for value in node.inputs if value is not None]
    up = Upgrade(node, opset, operands, to, edit, shapes)
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        up.refuse("its attributes depend on the caller of its function")
    if (form := legacy_form(node, opset)) is not None and form.opset <= to:
        earlier, opset = len(edit.added), form.opset
        form.respell(up)
        for added in list(edit.added)[earlier:]:
            upgrade(added, opset, to, edit, shapes)
    for version in range(opset + 1, to + 1):
        if adapter := ADAPTERS.get(node.op_type, {}).get(version):
            adapter(up)


@dataclass
class Upgrade(Respelling):
    """One node on its way to the opset `to`. An adapter spells the nodes that it adds for that."""

    to: int
    edit: Edit
    shapes: Shapes

    def set(self, name: str, value: Any) -> None:
        self.edit.set_attribute(self.node, name, value)

    def set_input(self, index: int, value: ir.Value | None) -> None:
        self.edit.set_input(self.node, index, value)

    def become(self, op_type: str, *inputs: ir.Value | None) -> None:
        self.edit.set_operator(self.node, op_type)
        for index, value in enumerate(inputs):
            self.set_input(index, value)

    def op(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return self.edit.node(op_type, inputs, attributes, before=self.node).outputs[0]

    def constant(self, values: ArrayLike, dtype: Any = np.int64) -> ir.Value:
        if self.to < 9:  # a Constant node could hold only floats
            return self.edit.constant(np.array(values, dtype))
        return super().constant(values, dtype)

    def like_input(self, values: ArrayLike) -> ir.Value:
        if self.operands[0].dtype is not None:
            return super().like_input(values)
        if self.to < 15:
            self.refuse("the type of its input is unknown, which is no obstacle from opset 15")
        return self.op("CastLike", self.constant(values, np.float32), self.node.inputs[0])

    def refuse(self, reason: str) -> NoReturn:
        where = f"{self.node.op_type} '{self.node.name}'"
        raise PipelineError(f"Cannot upgrade {where} to opset {self.to}: {reason}.")


Adapter = Callable[[Upgrade], None]
# By operator, and then by the opset that changed it.
ADAPTERS: dict[str, dict[int, Adapter]] = {}


def adapter(opset: int, *op_types: str) -> Callable[[Adapter], Adapter]:
    def add(function: Adapter) -> Adapter:
        for op_type in op_types:
            ADAPTERS.setdefault(op_type, {})[opset] = function
        return function

    return add


@adapter(2, "LpPool", "GlobalLpPool")
def _whole_exponent(up: Upgrade) -> None:
    if (p := up.get("p", 2)) != int(p):
        up.refuse("from opset 2 its p must be a whole number")
    up.set("p", int(p))


@adapter(2, "Split")
def _split_to_attribute(up: Upgrade) -> None:
    if (given := operand(up.node, 1)) is not None:
        if (sizes := constant_array(given)) is None:
            up.refuse("its lengths are not a constant, which opset 2 demands")
        up.set("split", sizes.astype(np.int64).tolist())
        up.edit.drop_inputs(up.node, 1)


@adapter(9, "BatchNormalization")
def _drop_spatial(up: Upgrade) -> None:
    if not up.take("spatial", 1):
        up.refuse("from opset 9 it has no form with spatial=0")


@adapter(9, "Scan")
def _refuse_batched_scan(up: Upgrade) -> None:
    up.refuse("from opset 9 it has no batch axis")


@adapter(9, "Upsample")
def _scales_to_input(up: Upgrade) -> None:
    up.set_input(1, up.constant(up.take("scales"), np.float32))


@adapter(10, "Upsample")
def _upsample_to_resize(up: Upgrade) -> None:
    up.become("Resize")


@adapter(10, "Slice")
def _limits_to_inputs(up: Upgrade) -> None:
    for index, name in enumerate(("starts", "ends", "axes"), start=1):
        if (numbers := up.take(name)) is not None:
            up.set_input(index, up.constant(numbers))


@adapter(10, "TopK")
def _k_to_input(up: Upgrade) -> None:
    up.set_input(1, up.constant([up.take("k")]))


@adapter(10, "Dropout")
def _check_mask(up: Upgrade) -> None:
    for mask in up.node.outputs[1:]:
        if is_used(mask):
            up.refuse("its mask is read, and becomes bool in opset 10")
        up.edit.set_type(mask, None, mask.shape)


@adapter(11, "Clip")
def _bounds_to_inputs(up: Upgrade) -> None:
    for index, name in enumerate(("min", "max"), start=1):
        if (bound := up.take(name)) is not None:
            up.set_input(index, up.like_input(bound))


@adapter(11, "Pad")
def _pads_to_input(up: Upgrade) -> None:
    up.set_input(1, up.constant(up.take("pads")))
    if fill := up.take("value"):
        up.set_input(2, up.like_input(fill))


@adapter(11, "Scatter")
def _scatter_to_elements(up: Upgrade) -> None:
    up.become("ScatterElements")


@adapter(11, "Resize")
def _spell_out_sampling(up: Upgrade) -> None:
    """Opset 10 samples at x / scale. Nearest rounds down where it enlarges, and otherwise up."""
    x, scales = up.node.inputs
    known, no_region = constant_array(scales), up.constant([], np.float32)
    sampling = {"coordinate_transformation_mode": "asymmetric"}
    if up.get("mode", "nearest") != "nearest":
        sampling["mode"] = "linear"
    elif known is not None and (np.all(known >= 1) or np.all(known <= 1)):
        sampling["nearest_mode"] = "floor" if np.all(known >= 1) else "ceil"
    else:
        one = up.constant(1, np.float32)
        shrinks = up.op("Min", scales, one)
        up.set_input(0, up.op("Resize", x, no_region, shrinks, nearest_mode="ceil", **sampling))
        scales, sampling["nearest_mode"] = up.op("Max", scales, one), "floor"
    up.set_input(1, no_region)
    up.set_input(2, scales)
    for name, value in sampling.items():
        up.set(name, value)


@adapter(12, "Dropout")
def _ratio_to_input(up: Upgrade) -> None:
    if (ratio := up.take("ratio")) is not None:
        up.set_input(1, up.constant(ratio, np.float32))


@adapter(13, "Resize")
def _omit_empty_inputs(up: Upgrade) -> None:
    if up.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        up.refuse("opset 13 dropped the mode tf_half_pixel_for_nn")
    for index in (1, 2):
        if up.shapes[operand(up.node, index)].static_shape == (0,):
            up.set_input(index, None)


@adapter(13, "ReduceSum", "Squeeze", "Unsqueeze")
@adapter(18, "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax")
@adapter(18, "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSumSquare")
def _axes_to_input(up: Upgrade) -> None:
    axes = up.take("axes")
    if axes or up.node.op_type == "Unsqueeze":
        up.set_input(1, up.constant(axes))


@adapter(13, "MeanVarianceNormalization")
def _spell_out_axes(up: Upgrade) -> None:
    """From here on, ONNX's checker loses the default when it expands the operator."""
    up.set("axes", up.get("axes", [0, 2, 3]))


@adapter(13, "Split")
def _split_to_input(up: Upgrade) -> None:
    if sizes := up.take("split"):
        up.set_input(1, up.constant(sizes))


@adapter(13, "Softmax", "LogSoftmax", "Hardmax")
def _one_axis(up: Upgrade) -> None:
    """These took every axis from `axis` on as one."""
    x, axis = up.node.inputs[0], up.get("axis", 1)
    sizes = up.shapes[x].sizes
    if axis == -1 or (sizes and all(size.as_int() == 1 for size in sizes[axis:][1:])):
        up.set("axis", axis)
        return
    rows = up.op(up.node.op_type, up.op("Flatten", x, axis=axis), axis=1)
    restored = up.op("Reshape", rows, up.op("Shape", x), allowzero=1 if up.to >= 14 else None)
    up.edit.replace(up.node.outputs[0], restored)


@adapter(14, "BatchNormalization")
def _check_inference_mode(up: Upgrade) -> None:
    if any(value.name for value in up.node.outputs[1:]):
        up.refuse("it is in training mode, whose outputs changed in opset 14")
    up.edit.drop_outputs(up.node, range(1, len(up.node.outputs)))


@adapter(16, "RoiAlign")
def _keep_old_coordinates(up: Upgrade) -> None:
    up.set("coordinate_transformation_mode", "output_half_pixel")


@adapter(18, "Split")
def _count_equal_parts(up: Upgrade) -> None:
    if operand(up.node, 1) is None:
        up.set("num_outputs", len(up.node.outputs))


@adapter(20, "DFT")
def _axis_to_input(up: Upgrade) -> None:
    up.set_input(2, up.constant(up.take("axis", 1)))


@adapter(20, "GridSample")
def _rename_modes(up: Upgrade) -> None:
    if (mode := up.get("mode")) is not None:
        up.set("mode", mode.removeprefix("bi"))


@adapter(21, "GroupNormalization")
def _per_channel(up: Upgrade) -> None:
    """The scale and the bias held a number for each group."""
    channels = up.op("Shape", up.node.inputs[0], start=1, end=2)
    repeats = up.op("Div", channels, up.constant(up.get("num_groups")))
    for index in (1, 2):
        column = up.op("Unsqueeze", up.node.inputs[index], up.constant([1]))
        up.set_input(index, up.op("Reshape", up.op("Expand", column, repeats), channels))


@adapter(29, "HammingWindow")
def _keep_old_coefficients(up: Upgrade) -> None:
    up.set("alpha", 25 / 46)
    up.set("beta", 21 / 46)
