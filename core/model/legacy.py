"""What legacy nodes mean: the forms from before opset 7, and the operators that ONNX withdrew.

Each is defined once, by respelling it in standard operators. The runtime runs that spelling, shape
inference reads it, and `upgrade-opset` writes it into the model.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from .respelling import Facts, Respelling, alone
from .tensors import make_tensor

# The first opset with NumPy's broadcasting, and the first without experimental operators.
FIRST_MODERN, FIRST_WITHOUT_EXPERIMENTS = 7, 10
# Hints to the runtimes of the time, which never changed a result.
_HINTS = ("consumed_inputs", "output_sequence")

Definition = Callable[[Respelling], None]


class Form(NamedTuple):
    opset: int  # in which the new spelling is written
    define: Definition

    def respell(self, old: Respelling) -> None:
        for hint in _HINTS:
            old.take(hint)
        self.define(old)


_CHANGED: dict[str, Form] = {}  # legacy before the form's opset
WITHDRAWN: dict[str, Form] = {}  # legacy in every opset
_ONLY_HINTED = Form(FIRST_MODERN, lambda old: None)


def legacy_form(node: ir.Node, opset: int) -> Form | None:
    if node.domain:
        return None
    if (form := _CHANGED.get(node.op_type)) is not None and opset < form.opset:
        return form
    if opset < FIRST_MODERN and any(hint in node.attributes for hint in _HINTS):
        return _ONLY_HINTED
    return WITHDRAWN.get(node.op_type)


def standard_graph(
    node: ir.Node, attributes: Mapping[str, ir.Attr], opset: int, operands: Sequence[Facts | None]
) -> ir.Graph:
    """A graph that computes what a legacy node does. None stands for an omitted input."""
    form = legacy_form(node, opset)
    assert form is not None
    graph = alone(node, attributes, [i for i, facts in enumerate(operands) if facts is not None])
    graph.opset_imports[""] = form.opset
    form.respell(Respelling(graph[0], opset, [facts for facts in operands if facts is not None]))
    return graph


def _defines(table: dict[str, Form], opset: int, names: str) -> Callable[[Definition], Definition]:
    def add(define: Definition) -> Definition:
        table.update(dict.fromkeys(names.split(), Form(opset, define)))
        return define

    return add


def _changed(names: str, opset: int = FIRST_MODERN) -> Callable[[Definition], Definition]:
    return _defines(_CHANGED, opset, names)


def _withdrawn(name: str) -> Callable[[Definition], Definition]:
    return _defines(WITHDRAWN, FIRST_WITHOUT_EXPERIMENTS, name)


@_changed("Add Sub Mul Div Pow And Or Xor Equal Greater Less Gemm")
def _broadcast(old: Respelling) -> None:
    """`axis` is where the second input's axes begin among those of the first."""
    stretches, axis = old.take("broadcast"), old.take("axis")
    if stretches and axis is not None and old.rank(1):
        _align_second_input(old, axis + old.rank(0) if axis < 0 else axis)


@_changed("PRelu")
def _slope_for_each_channel(old: Respelling) -> None:
    if old.rank(1) == 1:
        _align_second_input(old, 1)


def _align_second_input(old: Respelling, axis: int) -> None:
    if trailing := list(range(old.rank(1), old.rank(0) - axis)):
        old.set_input(1, old.op("Unsqueeze", old.node.inputs[1], axes=trailing))


@_changed("BatchNormalization Dropout")
def _is_test(old: Respelling) -> None:
    """From opset 7 only BatchNormalization can ask for training, by having further outputs."""
    shows_training = old.node.op_type != "Dropout" and any(v.name for v in old.node.outputs[1:])
    if (is_test := old.take("is_test")) is not None and bool(is_test) == shows_training:
        mode = "test mode with the outputs of training" if is_test else "training mode (is_test=0)"
        old.refuse(f"it is in {mode}, which opset 7 cannot express")


@_changed("Cast")
def _type_by_name(old: Respelling) -> None:
    if isinstance(name := old.get("to"), str):
        if name.upper() not in ir.DataType.__members__:
            old.refuse(f"there is no type '{name}'")
        old.set("to", int(ir.DataType[name.upper()]))


@_changed("Concat")
def _default_axis(old: Respelling) -> None:
    old.set("axis", old.get("axis", 1))


@_changed("Pad")
def _paddings(old: Respelling) -> None:
    if (pads := old.take("paddings")) is not None:
        old.set("pads", pads)


@_changed("Reshape")
def _shape_attribute(old: Respelling) -> None:
    if old.opset < 5:
        old.set_input(1, old.constant(old.require("shape")))


@_changed("Selu")
def _rounded_defaults(old: Respelling) -> None:
    if old.opset < 6:
        old.set("alpha", old.get("alpha", 1.6732))
        old.set("gamma", old.get("gamma", 1.0507))


@_changed("Tile")
def _tiles_on_one_axis(old: Respelling) -> None:
    if len(old.node.inputs) == 3:
        rank = old.rank(0)
        tiles, axis = (old.op("Cast", v, to=int(ir.DataType.INT64)) for v in old.node.inputs[1:])
        on_axis = old.op("Gather", old.constant(np.eye(rank)), axis)
        more = old.op("Mul", on_axis, old.op("Sub", tiles, old.constant(1)))
        repeats = old.op("Reshape", old.op("Add", more, old.constant(1)), old.constant([rank]))
        old.set_input(1, repeats)
        old.set_input(2, None)
        old.node.resize_inputs(2)


@_changed("Upsample")
def _height_and_width(old: Respelling) -> None:
    if old.get("scales") is None:
        old.set("scales", [1.0, 1.0, old.require("height_scale"), old.require("width_scale")])
    if old.get("mode") == "bilinear":
        old.set("mode", "linear")


@_changed("MeanVarianceNormalization", 9)
def _across_channels(old: Respelling) -> None:
    """The batch is among the axes, as in onnxruntime."""
    x, axes = old.node.inputs[0], [0, 1, 2, 3] if old.take("across_channels") else [0, 2, 3]
    if old.take("normalize_variance", 1):
        old.set("axes", old.get("axes", axes))
    else:
        old.become("Sub", x, old.op("ReduceMean", x, axes=axes))


def _times(old: Respelling, value: ir.Value | None, factor: float) -> ir.Value:
    return old.op("Mul", value, old.like_input(factor))


@_withdrawn("Affine")
def _affine(old: Respelling) -> None:
    scaled = _times(old, old.node.inputs[0], old.take("alpha", 1.0))
    old.become("Add", scaled, old.like_input(old.take("beta", 0.0)))


@_withdrawn("ImageScaler")
def _image_scaler(old: Respelling) -> None:
    scaled = _times(old, old.node.inputs[0], old.take("scale", 1.0))
    old.become("Add", scaled, old.like_input(np.reshape(old.take("bias") or 0, (-1, 1, 1))))


@_withdrawn("Scale")
def _scale(old: Respelling) -> None:
    old.become("Mul", old.node.inputs[0], old.like_input(old.take("scale", 1.0)))


@_withdrawn("ScaledTanh ParametricSoftplus")
def _scaled_activation(old: Respelling) -> None:
    """alpha * f(beta * x)"""
    function = "Tanh" if old.node.op_type == "ScaledTanh" else "Softplus"
    activated = old.op(function, _times(old, old.node.inputs[0], old.require("beta")))
    old.become("Mul", activated, old.like_input(old.require("alpha")))


@_withdrawn("Crop")
def _crop(old: Respelling) -> None:
    """`scale` is the height and width to keep. It overrides the right and bottom borders."""
    border, size = old.require("border"), old.take("scale")
    if len(border) != 4 or len(size or (0, 0)) != 2:
        old.refuse("it needs four borders, and a scale of two numbers or none")
    left, top, right, bottom = border
    ends = [-cut or np.iinfo(np.int64).max for cut in (bottom, right)]
    if size:
        ends = [top + size[0], left + size[1]]
    old.become("Slice", old.node.inputs[0], *map(old.constant, ([top, left], ends, [2, 3])))


@_withdrawn("DynamicSlice")
def _dynamic_slice(old: Respelling) -> None:
    old.become("Slice")


@_withdrawn("ConstantFill")
def _constant_fill(old: Respelling) -> None:
    fill = np.array([old.take("value", 0.0)]).astype(ir.DataType(old.take("dtype", 1)).numpy())
    old.become("ConstantOfShape", _shape_to_fill(old))
    old.set("value", make_tensor(fill))


@_withdrawn("GivenTensorFill")
def _given_tensor_fill(old: Respelling) -> None:
    old.become("Reshape", old.constant(old.require("values"), np.float32), _shape_to_fill(old))


def _shape_to_fill(old: Respelling) -> ir.Value:
    """An attribute, or else the input's shape or values with `extra_shape` after them."""
    shape, extra, is_shape = map(old.take, ("shape", "extra_shape", "input_as_shape"))
    if not old.operands:
        return old.constant(shape or [])
    x = old.node.inputs[0]
    sizes = old.op("Cast", x, to=int(ir.DataType.INT64)) if is_shape else old.op("Shape", x)
    return old.op("Concat", sizes, old.constant(extra), axis=0) if extra else sizes
