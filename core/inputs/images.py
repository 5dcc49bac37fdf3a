"""An image file as the value of an image input. Pillow is slow to import, so that waits."""

import io
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import dtype_name
from ..runtime.values import Array
from ..shapes import infer_shapes
from ..support.errors import InputError
from .formats import Budget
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


def read_image(model: ir.Model, declared: ir.Value, contents: bytes, budget: Budget) -> Array:
    """The image, stretched to the input's size and repeated along a fixed batch axis."""
    from PIL.Image import Resampling

    layout = image_layout(declared)
    if layout is None:
        raise InputError(
            f"The input '{declared.name}' is no image: that takes 3 or 4 axes, with 1, 3 or 4 "
            "channels before or after the height and width."
        )
    image = _decoded(contents, budget)
    shape = _fitted_shape(model, declared, layout, image)
    budget.spend(f"The input '{declared.name}'", 4 * int(np.prod(shape, dtype=object)))
    channels, height, width = (shape[axis] for axis in layout)
    if not (height and width):
        raise InputError(f"The input '{declared.name}' has an empty axis, so it holds no image.")
    image = _in_mode(image, _MODES[channels]).resize((width, height), Resampling.BILINEAR)
    pixels = np.asarray(image).reshape(height, width, channels)
    if layout.channels < layout.height:
        pixels = pixels.transpose(2, 0, 1)
    return np.ascontiguousarray(np.broadcast_to(_scaled(pixels, declared), shape))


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
    model: ir.Model, declared: ir.Value, layout: ImageAxes, image: "Image"
) -> list[int]:
    """A dynamic axis takes the image's own size, or the nearest that the model accepts."""
    shapes = infer_shapes(model)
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


def _scaled(pixels: Array, declared: ir.Value) -> Array:
    dtype = declared.dtype or ir.DataType.UNDEFINED
    if dtype.is_floating_point():
        return (pixels / np.float32(255)).astype(dtype.numpy())
    if dtype is ir.DataType.INT8:
        return (pixels.astype(np.int16) - 128).astype(np.int8)
    if dtype.is_integer() and dtype.bitwidth >= 8:
        return pixels.astype(dtype.numpy())
    raise InputError(f"The input '{declared.name}' is {dtype_name(dtype)}, which holds no pixels.")
