"""An image file as the value of an image input. Pillow is slow to import, so that waits."""

import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import dtype_name
from ..runtime.values import Array
from ..shapes import Shapes
from ..support.errors import InputError
from .formats import Budget
from .preprocessing import ImageSteps
from .sizes import fit_sizes

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
_MODES = {3: "RGB", 1: "L", 4: "RGBA"}  # by channel count, the likeliest first


class ImageAxes(NamedTuple):
    """The axes of an image input. Any other axis is the batch."""

    channels: int
    height: int
    width: int


def image_layout(declared: ir.Value) -> ImageAxes | None:
    """Channels first or last, whichever axis is declared 3, 1 or 4. None if it is no image."""
    shape = declared.shape
    if not isinstance(declared.type, ir.TensorType) or shape is None or len(shape) not in (3, 4):
        return None
    first = len(shape) - 3
    layouts = (ImageAxes(first, first + 1, first + 2), ImageAxes(first + 2, first, first + 1))
    fitting = (layout for count in _MODES for layout in layouts if shape[layout.channels] == count)
    return next(fitting, None)


def read_image(
    shapes: Shapes, declared: ir.Value, contents: bytes, budget: Budget, steps: ImageSteps
) -> Array:
    """The image after the steps, stretched to the input's size and repeated along a fixed batch."""
    layout = image_layout(declared)
    if layout is None:
        raise InputError(
            f"The input '{declared.name}' is no image: that takes 3 or 4 axes, with 1, 3 or 4 "
            "channels before or after the height and width."
        )
    assert declared.shape is not None
    sizes = [size if isinstance(size := declared.shape[axis], int) else 0 for axis in layout]
    image = _in_mode(_decoded(contents, budget), _MODES[sizes[0]])
    image = _resized_and_cropped(image, steps, sizes[1], sizes[2], budget)
    shape = _fitted_shape(shapes, declared, layout, image)
    budget.spend(f"The input '{declared.name}'", 4 * int(np.prod(shape, dtype=object)))
    channels, height, width = (shape[axis] for axis in layout)
    if not (height and width):
        raise InputError(f"The input '{declared.name}' has an empty axis, so it holds no image.")
    pixels = np.asarray(image.resize((width, height), steps.resample))
    pixels = pixels.reshape(height, width, channels)
    pixels = _scaled(pixels[..., ::-1] if steps.is_bgr else pixels, declared, steps)
    if layout.channels < layout.height:
        pixels = pixels.transpose(2, 0, 1)
    return np.ascontiguousarray(np.broadcast_to(pixels, shape))


def _resized_and_cropped(
    image: "Image", steps: ImageSteps, fixed_height: int, fixed_width: int, budget: Budget
) -> "Image":
    """The input's sizes are 0 where they are dynamic."""
    size, crop = steps.resize, steps.crop
    if isinstance(size, int):
        shorter = min(image.size)
        size = size * image.height // shorter, size * image.width // shorter
        crop = crop or (fixed_height or size[0], fixed_width or size[1])
    for height, width in filter(None, (size, crop)):
        budget.spend("The resized image", 4 * height * width)
    if size is not None:
        image = image.resize(size[::-1], steps.resample)
    if crop is not None:
        top, left = (image.height - crop[0]) // 2, (image.width - crop[1]) // 2
        image = image.crop((left, top, left + crop[1], top + crop[0]))
    return image


def _decoded(contents: bytes, budget: Budget) -> "Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(contents), formats=_FORMATS)
        budget.spend("The image", 4 * image.width * image.height)
        return ImageOps.exif_transpose(image)
    except UnidentifiedImageError as error:
        raise InputError("It is not an image in a known format.") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"The image cannot be read ({error}).") from error


def _fitted_shape(
    shapes: Shapes, declared: ir.Value, layout: ImageAxes, image: "Image"
) -> list[int]:
    """A dynamic axis takes the image's own size, or the nearest that the model accepts."""
    sizes = shapes[declared].sizes or ()
    own = {layout.height: image.height, layout.width: image.width}
    wishes = {
        symbol: own.get(axis, 1) for axis, size in enumerate(sizes) if (symbol := size.as_symbol())
    }
    fitted = fit_sizes(wishes, {}, shapes.constraints) or wishes
    return [size.evaluate(fitted) for size in sizes]


def _in_mode(image: "Image", mode: str) -> "Image":
    from PIL import Image

    if image.mode.startswith("I;16"):  # converting would clip it, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert(mode)


def _scaled(pixels: Array, declared: ir.Value, steps: ImageSteps) -> Array:
    """An integer input takes the pixels as they are."""
    dtype = declared.dtype or ir.DataType.UNDEFINED
    if dtype.is_floating_point():
        if not {len(steps.mean), len(steps.std)} <= {1, pixels.shape[-1]}:
            raise InputError(
                f"The mean and std need one number, or one for each of the {pixels.shape[-1]} "
                f"channels of '{declared.name}'."
            )
        return ((pixels * steps.rescale - steps.mean) / steps.std).astype(dtype.numpy())
    if dtype is ir.DataType.INT8:
        return (pixels.astype(np.int16) - 128).astype(np.int8)
    if dtype.is_integer() and dtype.bitwidth >= 8:
        return pixels.astype(dtype.numpy())
    raise InputError(f"The input '{declared.name}' is {dtype_name(dtype)}, which holds no pixels.")
