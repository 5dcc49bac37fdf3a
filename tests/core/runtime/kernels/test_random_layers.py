"""The layers of vision, text and speech models, against onnxruntime."""

import numpy as np
import pytest

from support.random_nodes import Makers, check_against_onnxruntime

MAKERS = Makers()


def geometry(d, kernel):
    """Attributes that place windows. Each pad is smaller than the kernel, as pooling requires."""
    rank = len(kernel)
    attributes = {"kernel_shape": kernel, "strides": d.maybe(d.ints(rank, 1, 3))}
    if auto_pad := d.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"):
        if auto_pad != "VALID":
            # For a stride beyond the kernel onnxruntime pads by a negative amount.
            attributes["strides"] = [d.int(1, size) for size in kernel]
        return attributes | {"auto_pad": auto_pad}
    pads = d.maybe([d.int(0, size - 1) for size in kernel * 2])
    return attributes | {"pads": pads, "dilations": d.maybe(d.ints(rank, 1, 2))}


@MAKERS.of("Conv")
def conv(d):
    rank, group, dtype = d.pick(1, 2, 2, 3), d.pick(1, 1, 2, 5), d.pick(np.float32, np.float16)
    kernel, depth = d.pick([1] * rank, d.ints(rank, 1, 4), d.ints(rank, 1, 4)), d.pick(1, 1, 3)
    x = d.array([d.pick(0, 1, 1, 2, 3), group * depth, *d.ints(rank, 1, 11)], dtype)
    w = d.array([group * d.pick(1, 1, 3), depth, *kernel], dtype)
    return d.node(x, w, d.maybe(d.array([len(w)], dtype)), group=group, **geometry(d, kernel))


@MAKERS.of("ConvTranspose")
def conv_transpose(d):
    rank, group = d.pick(1, 2, 2, 3), d.int(1, 3)
    kernel = d.ints(rank, 1, 4)
    x = d.array([d.int(1, 2), group * d.int(1, 3), *d.ints(rank, 1, 5)])
    w = d.array([x.shape[1], d.int(1, 3), *kernel])
    attributes = geometry(d, kernel)
    strides = attributes["strides"] or [1] * rank
    if d.int(0, 3) == 0:
        axes = zip(x.shape[2:], strides, kernel, strict=True)
        attributes["output_shape"] = [max((n - 1) * s + k - d.int(0, 3), 1) for n, s, k in axes]
    elif "auto_pad" not in attributes:
        attributes["output_padding"] = d.maybe([d.int(0, stride - 1) for stride in strides])
    return d.node(x, w, d.maybe(d.array([w.shape[1] * group])), group=group, **attributes)


@MAKERS.of("MaxPool AveragePool LpPool")
def pool(d):
    rank = d.pick(1, 2, 2, 3)
    dtype = d.dtype((np.float32, np.float32, np.float16, np.int8))
    # The input may be smaller than the window, but onnxruntime then counts pads inconsistently.
    smallest = d.pick(1, 7)
    x = d.array([d.pick(0, 1, 1, 2), d.int(1, 3), *d.ints(rank, smallest, 11)], dtype)
    return d.node(
        x,
        **geometry(d, d.ints(rank, 1, 4)),
        ceil_mode=d.pick(0, 1),
        count_include_pad=d.pick(0, 1) if smallest > 1 else 0,
        storage_order=d.pick(0, 1),
        p=d.int(1, 3),
        outputs=d.int(1, 2),
    )


@MAKERS.of("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    return d.node(d.tensor(low=3, high=5, empty=False), p=d.int(1, 3))


@MAKERS.of("MaxUnpool")
def max_unpool(d):
    x = d.array([1, 2, *d.ints(2, 1, 4)])
    indices = d.rng.permutation(x.size * 4)[: x.size].reshape(x.shape)
    return d.node(x, indices, kernel_shape=[2, 2], strides=d.ints(2, 2, 3))


@MAKERS.of("BatchNormalization")
def batch_normalization(d):
    x = d.tensor(low=2, empty=False)
    spatial = d.pick(0, 1) if d.opset < 9 else 1
    scale, bias, mean, root = d.array([4, *(x.shape[1:2] if spatial else x.shape[1:])], x.dtype)
    training = int(d.opset >= 14 and x.dtype != np.float16 and x[:, 0].size > 3 and d.pick(0, 1))
    attributes = {"epsilon": d.maybe(0.1), "momentum": d.maybe(0.7), "training_mode": training}
    operands = x, scale, bias, mean, root * root + 1
    return d.node(*operands, spatial=spatial, outputs=1 + 2 * training, **attributes)


@MAKERS.of("LayerNormalization RMSNormalization")
def layer_normalization(d):
    x = d.array([*d.shape(0, 2), d.int(4, 9)], d.dtype())
    axis = d.axis(x.ndim)
    scale, bias = d.array([2, *x.shape[axis:]], x.dtype)
    return d.node(x, scale, d.maybe(bias), axis=axis, epsilon=d.maybe(0.1), outputs=d.pick(1, 3))


@MAKERS.of("InstanceNormalization GroupNormalization")
def group_normalization(d):
    groups = d.int(1, 3)
    x = d.array([d.int(1, 2), groups * d.int(1, 3), *d.ints(d.int(1, 3), 4, 6)], d.dtype())
    return d.node(x, *d.array([2, x.shape[1]], x.dtype), num_groups=groups, epsilon=d.maybe(0.1))


@MAKERS.of("LpNormalization")
def lp_normalization(d):
    x = d.tensor(low=1, empty=False).round()
    return d.node(x, axis=d.axis(x.ndim), p=d.pick(1, 2))


@MAKERS.of("LRN")
def local_response(d):
    attributes = {"alpha": d.maybe(0.3), "beta": d.maybe(0.5), "bias": d.maybe(2.0)}
    return d.node(d.array(d.ints(4, 1, 6)), size=d.pick(1, 3, 5, 7), **attributes)


@MAKERS.of("Resize")
def resize(d):
    x, mode = d.array([*d.ints(2, 1, 2), *d.ints(2, 2, 9)]), d.pick("nearest", "linear", "cubic")
    scales = np.float32([1, 1, *[d.pick(0.5, 0.6, 0.8, 1, 1.5, 2, 2.7, 3) for _ in range(2)]])
    if d.opset < 11:
        return d.node(x, scales, mode=d.pick("nearest", "linear"))
    coordinates = d.pick(
        *("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"),
        *["half_pixel_symmetric"] * (d.opset >= 19),
        *["tf_half_pixel_for_nn"] * (d.opset < 13 and mode == "nearest"),
    )
    crops = coordinates == "tf_crop_and_resize"
    first = d.pick(0, 2) if d.opset >= 18 else 0
    region = np.float32([[0, 0, 0.13, -0.21], [1, 1, 0.87, 1.13]])[:, first:].ravel()
    nothing = np.float32([]) if d.opset < 13 else None
    sizes = [*x.shape[:2], *d.ints(2, 1, 13)][first:]
    target = d.pick((scales[first:], None), (nothing, sizes))
    if crops:  # onnxruntime does not crop an axis whose size stays
        target = nothing, [*x.shape[:2], *d.ints(2, 10, 13)][first:]
    policy = d.pick("stretch", "not_larger", "not_smaller") if first and not crops else None
    return d.node(
        x,
        region if crops else nothing,
        *target,
        axes=[2, 3] if first else None,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        cubic_coeff_a=d.maybe(-0.5),
        exclude_outside=d.pick(0, 1) if mode == "cubic" else 0,
        extrapolation_value=d.maybe(7.0),
        antialias=d.pick(0, 0, 1) if mode != "nearest" and not crops else 0,
        keep_aspect_ratio_policy=policy if target[1] else None,
    )


@MAKERS.of("Upsample")
def upsample(d):
    scales = [1.0, 1.0, d.pick(1.0, 1.5, 2.0), d.pick(2.0, 2.7, 3.0)]
    x = d.array(d.ints(4, 1, 5))
    return d.node(x, np.float32(scales), scales=scales, mode=d.pick("nearest", "linear"))


@MAKERS.of("GridSample")
def grid_sample(d):
    rank, batch = d.pick(2, 2, 3) if d.opset >= 20 else 2, d.int(1, 2)
    x, grid = d.array([batch, 2, *d.ints(rank, 2, 6)]), d.array([batch, *d.ints(rank, 1, 4), rank])
    mode = d.pick("nearest", *[("bi" if d.opset < 20 else "") + m for m in ("linear", "cubic")])
    padding = d.pick("zeros", "border", "reflection")
    return d.node(x, grid / 2, mode=mode, padding_mode=padding, align_corners=d.pick(0, 1))


@MAKERS.of("RoiAlign")
def roi_align(d):
    count = d.int(0, 4)
    corners = d.array([count, 2]) + 2
    return d.node(
        d.array([2, 3, 7, 9]),
        np.hstack([corners, corners + np.abs(d.array([count, 2])) * 2]),
        d.ints(count, 0, 1),
        coordinate_transformation_mode=d.pick(None, "half_pixel", "output_half_pixel"),
        mode=d.pick("avg", "max"),
        output_height=d.int(1, 3),
        output_width=d.int(1, 3),
        sampling_ratio=d.int(0, 2),
        spatial_scale=d.maybe(0.5),
    )


@MAKERS.of("RNN GRU LSTM")
def recurrent(d):
    gates, activations = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op_type]
    direction = d.pick("forward", "reverse", "bidirectional")
    ways, (steps, batch, width, size) = 1 + (direction == "bidirectional"), d.ints(4, 1, 4)
    names = [d.pick("Sigmoid", "Tanh", "Softsign") for _ in range(activations * ways)]
    return d.node(
        d.array([steps, batch, width]),
        d.array([ways, gates * size, width]) / 4,
        d.array([ways, gates * size, size]) / 4,
        d.maybe(d.array([ways, 2 * gates * size]) / 4),
        d.maybe(np.int32(d.ints(batch, 0, steps))),
        d.maybe(d.array([ways, batch, size])),
        d.maybe(d.array([ways, batch, size])),
        d.maybe(d.array([ways, 3 * size]) / 4),
        activations=d.maybe(names),
        clip=d.pick(None, None, 0.8),
        direction=direction,
        hidden_size=size,
        input_forget=d.pick(0, 0, 1),
        linear_before_reset=d.pick(0, 1),
        outputs=3,
    )


@MAKERS.of("DFT")
def dft(d):
    parts, inverse, rank = d.pick(1, 2), d.pick(0, 1), d.int(2, 3)
    x, axis = d.array([*d.ints(rank, 2, 9), parts]), d.int(1, rank - 1)
    onesided = d.pick(0, 1) if (parts == 2) == bool(inverse) else 0
    # onnxruntime does not cut or pad a one-sided spectrum to fit another length.
    length = 2 * x.shape[axis] - 2 if inverse and onesided else d.int(2, 12)
    return d.node(x, d.maybe(length), axis, axis=axis, inverse=inverse, onesided=onesided)


@MAKERS.of("STFT")
def stft(d):
    parts, length = d.pick(1, 2), d.int(2, 12)
    signal = d.array([d.int(1, 2), d.int(12, 40), parts])
    window = d.maybe(d.array([length]))
    return d.node(signal, d.int(1, 5), window, length, onesided=d.pick(0, 1) if parts == 1 else 0)


@MAKERS.of("Attention")
def attention(d):
    (batch, shared, queries, keys, size, past), flat = d.ints(6, 1, 4), d.pick(0, 1)
    heads, past = shared * d.int(1, 2), past * d.pick(0, 1)
    if past:  # onnxruntime takes a lone query after a cache to see every key
        keys = queries
    shapes = (heads, queries, size), (shared, keys, size), (shared, keys, size + 1)
    q, k, v = (d.array([batch, n, h * s] if flat else [batch, h, n, s]) for h, n, s in shapes)
    mask_shape = [*d.broadcastable([batch, heads]), queries, past + keys]
    mask = d.pick(None, d.array(mask_shape), d.array(mask_shape, bool))
    cache = [d.array([batch, shared, past, s]) if past else None for s in (size, size + 1)]
    return d.node(
        *(q, k, v, mask, *cache),
        is_causal=d.pick(0, 1),
        kv_num_heads=shared if flat else None,
        q_num_heads=heads if flat else None,
        scale=d.maybe(0.3),
        softcap=d.maybe(2.0),
        outputs=3 if past else 1,
    )


@MAKERS.of("RotaryEmbedding")
def rotary_embedding(d):
    (batch, heads, length, half), flat = d.ints(4, 1, 4), d.pick(0, 1)
    x = d.array([batch, length, heads * 2 * half] if flat else [batch, heads, length, 2 * half])
    part = d.maybe(d.int(1, half))
    positions = d.maybe(d.rng.integers(0, 6, [batch, length]))
    cos, sin = d.array([2, *([batch, length] if positions is None else [6]), part or half])
    attributes = {"interleaved": d.pick(0, 1), "rotary_embedding_dim": part and 2 * part}
    return d.node(x, cos, sin, positions, num_heads=heads, **attributes)


@pytest.mark.parametrize("op_type", MAKERS)
def test_matches_onnxruntime(op_type):
    check_against_onnxruntime(op_type, MAKERS[op_type])
