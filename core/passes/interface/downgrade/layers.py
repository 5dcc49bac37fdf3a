"""Adapters and expansions for products, normalizations, pools and resampling."""

import numpy as np
import onnx_ir as ir

from .axes import from_the_front
from .layout import spread
from .lowering import Down, adapter, expansion
from .sketch import Operands

_T = ir.DataType


@adapter(29, "Gemm")
def _matrices_only(down: Down) -> None:
    if down.rank() != 2:
        down.refuse("before opset 29 its input must be a matrix")
    if down.get("beta") == 0:  # or a NaN in C would come through
        down.drop_inputs(2)


@adapter(11, "Gemm")
def _bias_is_required(down: Down) -> None:
    if down.input(2) is None:
        down.set_input(2, down.like_input([0]))


@adapter(24, "Attention")
def _mask_covers_all_keys(down: Down) -> None:
    if down.input(3) is None:
        return
    keys, mask, past = (down.sketch[down.input(index)].sizes for index in (1, 3, 4))
    if keys and mask and (past or down.input(4) is None):
        down.sketch.rely_on(*down.node.inputs)
        if mask[-1] == keys[-2] + (past[-2] if past else 0):
            return
    down.refuse("its mask may be shorter than its keys, which needs opset 24")


@expansion("Attention")
def _attention(down: Down) -> Operands | None:
    """Both only prepare the node for ONNX's body."""
    return _attend_in_float32(down) or _attend_to_every_key(down)


def _attend_in_float32(down: Down) -> Operands | None:
    """Added in float16, a mask of -65504 would swallow the scores, or overflow."""
    dtype = down.sketch.dtype
    if dtype(down.input(3)) is not _T.FLOAT16:
        return None
    inputs = (down.cast(v, _T.FLOAT) if dtype(v) is _T.FLOAT16 else v for v in down.node.inputs)
    results = zip(down.again(*inputs), down.node.outputs, strict=False)
    return [new and down.cast(new, dtype(old) or _T.FLOAT16) for new, old in results]


def _attend_to_every_key(down: Down) -> Operands | None:
    """Without a mask, ONNX's body builds one of zeros in each run. One zero does as well."""
    windows = ("left_window_size", "right_window_size")
    is_masked = down.input(3) or down.input(6) or down.get("is_causal")
    if is_masked or any(down.get(name, -1) >= 0 for name in windows) or down.sketch.to >= 23:
        return None
    for name in windows:
        down.take(name)
    down.opset = 23  # in which a mask broadcasts along the keys
    down.set_input(3, down.like_input([[0]]))
    return down.again(*down.node.inputs[:6])


# ONNX's bodies for the next two take the variance as mean(x²) - mean(x)², which loses its digits
# where the mean is large. These are the forms that exporters write, and that runtimes fuse again.


@expansion("LayerNormalization")
def _layer_norm(down: Down) -> Operands:
    axis, stash = down.get("axis", -1), _T(down.get("stash_type", 1))
    wide = _T.DOUBLE if down.dtype() is _T.DOUBLE else stash  # as onnxruntime computes it
    axes = down.constant(range(axis, 0 if axis < 0 else down.rank()))
    x = down.cast(down.input(0), wide)
    mean = down.op("ReduceMean", x, axes)
    centred = down.op("Sub", x, mean)
    variance = down.op("ReduceMean", down.op("Pow", centred, down.constant(2, wide.numpy())), axes)
    epsilon = down.constant(down.get("epsilon", 1e-5), wide.numpy())
    deviation = down.op("Sqrt", down.op("Add", variance, epsilon))
    y = down.op("Mul", down.cast(down.op("Div", centred, deviation), down.dtype()), down.input(1))
    if down.input(2) is not None:
        y = down.op("Add", y, down.input(2))
    if len(down.node.outputs) == 1:
        return [y]
    return [y, down.cast(mean, stash), down.cast(down.op("Reciprocal", deviation), stash)]


@expansion("GroupNormalization")
def _group_norm(down: Down) -> ir.Value:
    groups, stash = down.get("num_groups"), _T(down.get("stash_type", 1))
    rows = down.op("Reshape", down.cast(down.input(0), stash), down.constant([0, groups, -1]))
    is_per_group = down.sketch.rewriter.opset(down.sketch.original) < 21
    scale, bias = (
        down.cast(down.input(index), stash)
        if is_per_group
        else down.constant([neutral] * groups, stash.numpy())
        for index, neutral in ((1, 1), (2, 0))
    )
    rows = down.op("InstanceNormalization", rows, scale, bias, epsilon=down.get("epsilon"))
    y = down.cast(down.op("Reshape", rows, down.op("Shape", down.input(0))), down.dtype())
    if is_per_group:
        return y
    column = down.constant([-1] + [1] * (down.rank() - 2))
    y = down.op("Mul", y, down.op("Reshape", down.input(1), column))
    return down.op("Add", y, down.op("Reshape", down.input(2), column))


@adapter(22, "AveragePool MaxPool")
def _no_window_in_the_padding(down: Down) -> None:
    """With ceil_mode, a last window that starts past the input's end used to count."""
    if not down.get("ceil_mode") or down.get("auto_pad", "NOTSET").startswith("SAME"):
        return
    kernel = down.get("kernel_shape")
    count = len(kernel)
    strides, pads = down.get("strides", [1] * count), down.get("pads", [0] * 2 * count)
    is_floor, is_ceiling = True, True
    for axis, dilation in enumerate(down.get("dilations", [1] * count)):
        window, stride, end = dilation * (kernel[axis] - 1) + 1, strides[axis], pads[count + axis]
        if end + stride <= window:  # no window can start there
            is_floor &= stride == 1
        elif (size := down.size(2 + axis)) is None:
            is_floor = is_ceiling = False
        else:
            whole, left = divmod(size + pads[axis] + end - window, stride)
            is_dropped = (whole + bool(left)) * stride >= size + pads[axis]
            is_floor &= bool(left) == is_dropped
            is_ceiling &= not is_dropped
    if is_floor:
        down.take("ceil_mode")
    elif not is_ceiling:
        down.refuse("its last window may start in the padding, and would count before opset 22")


@adapter(18, "LpPool")
@adapter(19, "AveragePool")
def _no_dilations(down: Down) -> None:
    if set(down.get("dilations", ())) <= {1}:
        down.take("dilations")


@adapter(10, "MaxPool")
def _plain_windows(down: Down) -> None:
    _no_dilations(down)


@adapter(11, "ConvTranspose")
def _explicit_padding(down: Down) -> None:
    if down.get("output_shape") or down.get("auto_pad", "").startswith("SAME"):
        down.refuse("before opset 11 it shares automatic padding between the sides another way")


@adapter(16, "RoiAlign")
def _old_coordinates(down: Down) -> None:
    if down.take("coordinate_transformation_mode") != "output_half_pixel":
        down.refuse("before opset 16 it cannot have coordinate_transformation_mode=half_pixel")


@adapter(20, "GridSample")
def _images_only(down: Down) -> None:
    if down.rank() != 4:
        down.refuse("before opset 20 it takes only images")
    if (mode := down.get("mode")) in ("linear", "cubic"):
        down.set("mode", f"bi{mode}")


@adapter(19, "Resize")
def _not_symmetric(down: Down) -> None:
    if down.get("coordinate_transformation_mode") == "half_pixel_symmetric":
        down.refuse("before opset 19 it has no half_pixel_symmetric")


@adapter(18, "Resize")
def _resize_every_axis(down: Down) -> None:
    has_sizes = down.input(3) is not None and down.size(0, 3) != 0
    if not has_sizes:
        down.take("keep_aspect_ratio_policy")  # it applies only to sizes
    if not (listed := down.take("axes")):
        return
    axes = from_the_front(down, list(listed))
    if down.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        given = down.fixed(1, "roi")
        region = np.array([[0], [1]], given.dtype).repeat(down.rank(), axis=1)
        region[:, axes] = given.reshape(2, -1)
        down.set_input(1, down.sketch.constant(region.ravel()))
    else:
        down.set_input(1, None)
    rest = down.op("Shape", down.input(0)) if has_sizes else down.constant([1], np.float32)
    index = 3 if has_sizes else 2
    down.set_input(index, spread(down, down.input(index), axes, rest))


@adapter(13, "Resize")
def _empty_for_omitted(down: Down) -> None:
    for index in (1, 2):
        if down.input(index) is None:
            down.set_input(index, down.constant([], np.float32))


@adapter(11, "Resize")
def _old_sampling(down: Down) -> None:
    """Opset 10 samples at x / scale. Nearest rounds down where it enlarges, and otherwise up."""
    mode, coordinates = down.get("mode", "nearest"), down.get("coordinate_transformation_mode")
    if mode == "cubic" or coordinates != "asymmetric" or down.input(3) is not None:
        down.refuse("before opset 11 it is only nearest or linear, by scales, and asymmetric")
    if mode == "nearest":
        scales, rounding = down.fixed(2, "scales"), down.get("nearest_mode")
        if not ((scales == 1) | (np.where(scales > 1, "floor", "ceil") == rounding)).all():
            down.refuse("before opset 11 it rounds down to enlarge, and up to shrink")
    down.node.attributes.clear()
    down.set("mode", mode)
    down.set_input(1, down.input(2))
    down.drop_inputs(2)


@adapter(10, "Resize")
def _resize_to_upsample(down: Down) -> None:
    if (down.fixed(1, "scales") < 1).any():
        down.refuse("before opset 10 it cannot shrink")
    down.become("Upsample")


@adapter(9, "Upsample")
def _scales_to_attribute(down: Down) -> None:
    down.set("scales", down.fixed(1, "scales").tolist())
    down.drop_inputs(1)
