"""Where the sliding windows of a convolution or a pooling lie."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import mul
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..state import allocate, check_time
from ..values import Array
from .common import check_choice, region

Sizes = Sequence[int]  # one number for each spatial axis

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True, eq=False)
class Windows:
    kernel: Sizes
    strides: Sizes
    dilations: Sizes
    before: Sizes  # padding
    after: Sizes
    counts: Sizes  # windows along each axis: the output's sizes
    sizes: Sizes  # of what the windows lie on, without padding

    @cached_property
    def padded_sizes(self) -> tuple[int, ...]:
        """With so much padding that every window lies inside."""
        axes = zip(self.kernel, self.strides, self.dilations, self.counts, strict=True)
        extents = [(count - 1) * stride + span(k, dilation) for k, stride, dilation, count in axes]
        ends = [before + size for before, size in zip(self.before, self.sizes, strict=True)]
        return tuple(map(max, extents, ends))

    @cached_property
    def inside(self) -> tuple[Any, ...]:
        """The subscript that leaves the padding out."""
        return region(self.before, self.sizes)

    @cached_property
    def are_points(self) -> bool:
        """Whether each window is one element, and each element a window."""
        is_dense = max(*self.kernel, *self.strides) == 1
        return is_dense and tuple(self.counts) == tuple(self.sizes)

    def padded(self, x: Array, fill: Any) -> Array:
        if self.padded_sizes == x.shape[2:]:
            return x
        result = allocate(x.shape[:2] + self.padded_sizes, x.dtype, fill)
        result[self.inside] = x
        return result

    def view(self, padded: Array) -> Array:
        """Without copying: an array indexed by [batch, channel, *kernel offset, *window]."""
        outer, steps = padded.strides[:2], padded.strides[2:]
        shape = (*padded.shape[:2], *self.kernel, *self.counts)
        strides = (*outer, *map(mul, steps, self.dilations), *map(mul, steps, self.strides))
        if padded.flags.c_contiguous and padded.size and padded.dtype.kind == "f":
            return np.ndarray(shape, padded.dtype, padded, 0, strides)  # a tenth of the time
        return as_strided(padded, shape, strides)

    def taps(self) -> Iterator[tuple[Any, ...]]:
        """For each kernel offset, the subscript of `view` that takes it from every window."""
        for offset in itertools.product(*map(range, self.kernel)):
            check_time()
            yield (slice(None), slice(None), *offset)


@lru_cache(maxsize=1024)
def within_rows(windows: Windows, rows: int) -> Windows:
    """The windows of one row of the kernel, on each of so many rows of the input."""
    return Windows(
        kernel=(1, *windows.kernel[1:]),
        strides=(1, *windows.strides[1:]),
        dilations=(1, *windows.dilations[1:]),
        before=(0, *windows.before[1:]),
        after=(0, *windows.after[1:]),
        counts=(rows, *windows.counts[1:]),
        sizes=(rows, *windows.sizes[1:]),
    )


def span(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def per_axis(name: str, given: Sizes | None, count: int, default: int) -> list[int]:
    """An attribute that has `count` numbers, none of them below its default."""
    if not given:
        return [default] * count
    if len(given) != count or min(given) < default:
        raise ValueError(f"{name} must be {count} numbers of at least {default}, not {list(given)}")
    return list(given)


def _split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """An odd element goes at the end for SAME_UPPER, and otherwise at the start."""
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


@lru_cache(maxsize=1024)
def place_windows(
    sizes: Sizes,
    kernel: Sizes,
    strides: Sizes | None,
    dilations: Sizes | None,
    pads: Sizes | None,
    auto_pad: str,
    ceil_mode: int | None = None,
) -> Windows:
    """`ceil_mode` is None for a convolution, whose kernel must fit the padded input."""
    check_choice("auto_pad", auto_pad or "NOTSET", *_AUTO_PADS)
    rank = len(sizes)
    if not rank or len(kernel) != rank:
        raise ValueError(f"the input must have rank {len(kernel) + 2}, for this kernel")
    kernel = per_axis("the kernel's shape", kernel, rank, 1)
    strides = per_axis("strides", strides, rank, 1)
    dilations = per_axis("dilations", dilations, rank, 1)
    pads = per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    before, after, counts = pads[:rank], pads[rank:], []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        reach = span(kernel[axis], dilations[axis])
        if auto_pad.startswith("SAME"):
            total = (-(-size // stride) - 1) * stride + reach - size
            before[axis], after[axis] = _split_padding(max(total, 0), auto_pad)
        slack = size + before[axis] + after[axis] - reach
        # As in onnxruntime, a pooling's quotient rounds towards zero: so a window that is a little
        # too large still gives one result, which small images need in deep networks.
        rounds_up = ceil_mode or (ceil_mode is not None and slack < 0)
        count = (-(-slack // stride) if rounds_up else slack // stride) + 1
        if ceil_mode and (count - 1) * stride >= size + before[axis]:
            count -= 1  # no window may start in the padding at the end
        if count < 0 or (count == 0 and size > 0 and ceil_mode is None):
            raise ValueError(f"a window of {reach} does not fit axis {axis + 2}, of size {size}")
        counts.append(count)
    return Windows(kernel, strides, dilations, before, after, counts, sizes)


@lru_cache(maxsize=256)
def place_transposed_windows(
    sizes: Sizes,
    kernel: Sizes,
    strides: Sizes | None,
    dilations: Sizes | None,
    pads: Sizes | None,
    auto_pad: str,
    output_padding: Sizes | None,
    output_shape: Sizes | None,
) -> Windows:
    """A window in the output for each input element."""
    check_choice("auto_pad", auto_pad or "NOTSET", *_AUTO_PADS)
    rank = len(sizes)
    kernel = per_axis("the kernel's shape", kernel, rank, 1)
    strides = per_axis("strides", strides, rank, 1)
    dilations = per_axis("dilations", dilations, rank, 1)
    pads = per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    extra = per_axis("output_padding", output_padding, rank, 0)
    before, after, outputs = pads[:rank], pads[rank:], []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        full = (size - 1) * stride + span(kernel[axis], dilations[axis]) + extra[axis]
        if output_shape:
            wanted = output_shape[axis - rank]  # some exporters list batch and channels too
            before[axis] = _split_padding(max(full - wanted, 0), auto_pad)[0]
            after[axis] = full - wanted - before[axis]
        elif auto_pad.startswith("SAME"):
            before[axis], after[axis] = _split_padding(max(full - size * stride, 0), auto_pad)
        outputs.append(full - before[axis] - after[axis])
    if min(outputs, default=-1) < 0:
        raise ValueError(f"the output would have the sizes {outputs}")
    return Windows(kernel, strides, dilations, before, after, sizes, outputs)
