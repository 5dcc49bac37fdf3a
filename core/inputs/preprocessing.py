"""How an image is resized, cropped and normalised, as a preprocessor_config.json or flags say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..support.errors import InputError

Size = tuple[int, int]  # height and width

IMAGE_FLAGS = ("resize", "crop", "mean", "std")
_PILLOW_FILTERS = range(6)
_BILINEAR = 2
_UNCROPPED_FROM = 384  # with `crop_pct`, transformers stretches to a size this large


@dataclass(frozen=True)
class ImageSteps:
    """By default an image is stretched to the input's size, and its values run from 0 to 1."""

    resize: int | Size | None = None  # one number is for the shorter side
    crop: Size | None = None  # from the centre
    resample: int = _BILINEAR
    rescale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    is_bgr: bool = False

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.rescale, *self.mean, *self.std))) or 0 in self.std:
            raise ValueError("the mean and std must be finite, and the std other than 0")
        if self.resample not in _PILLOW_FILTERS:
            raise ValueError(f"there is no resampling filter {self.resample}")

    @property
    def gives_one_size(self) -> bool:
        return self.crop is not None or isinstance(self.resize, tuple)


def steps_from_config(config: Any) -> ImageSteps:
    """`config` has the keys of the transformers library."""
    if not isinstance(config, Mapping) or not config.keys() & {"size", "crop_size", "image_mean"}:
        raise InputError("It describes no images: it has no size, crop_size or image_mean.")
    try:
        normalises = config.get("do_normalize", True)
        rescales = config.get("do_rescale", True)
        return ImageSteps(
            *_geometry(config),
            resample=int(config.get("resample", _BILINEAR)),
            rescale=float(config.get("rescale_factor", 1 / 255)) if rescales else 1.0,
            mean=_numbers((normalises and config.get("image_mean")) or 0),
            std=_numbers((normalises and config.get("image_std")) or 1),
            is_bgr=bool(config.get("do_flip_channel_order")),
        )
    except (ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"It has a setting that cannot be used: {error}.") from error


def with_flags(steps: ImageSteps, flags: Mapping[str, str]) -> ImageSteps:
    """Each flag is one of IMAGE_FLAGS, with its value as it was typed."""
    for name, text in flags.items():
        try:
            steps = replace(steps, **{name: _flag_value(name, text)})
        except ValueError as error:
            form = "N or HEIGHTxWIDTH" if name in ("resize", "crop") else "numbers, as 0.5,0.5,0.5"
            raise InputError(
                f"The image setting image-{name} takes {form}, and cannot be '{text}'."
            ) from error
    return steps


def _flag_value(name: str, text: str) -> Any:
    if name not in IMAGE_FLAGS:
        raise InputError(f"There is no image setting image-{name}.")
    if name in ("mean", "std"):
        return _numbers(text.split(","))
    size = _size(text.lower().split("x") if "x" in text.lower() else text)
    return _square(size) if name == "crop" else size


def _geometry(config: Mapping[str, Any]) -> tuple[int | Size | None, Size | None]:
    crop = None
    if config.get("crop_size") and config.get("do_center_crop", True):
        crop = _square(_size(config["crop_size"]))
    if not (config.get("size") and config.get("do_resize", True)):
        return None, crop
    size = _size(config["size"])
    if isinstance(size, int) and config.get("crop_pct"):
        if size >= _UNCROPPED_FROM:
            return _square(size), None
        return _size(int(size / config["crop_pct"])), _square(size)
    # In old files a bare number is a square, unless a crop follows.
    return (size if crop or isinstance(config["size"], Mapping) else _square(size)), crop


def _size(value: Any) -> int | Size:
    if isinstance(value, Mapping):
        if "shortest_edge" not in value and not {"height", "width"} <= value.keys():
            raise ValueError("a size needs shortest_edge, or height and width")
        value = value.get("shortest_edge") or [value.get("height"), value.get("width")]
    sides = [int(side) for side in (value if isinstance(value, list | tuple) else [value])]
    if len(sides) not in (1, 2) or min(sides) < 1:
        raise ValueError(f"{value} is no size")
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


def _square(size: int | Size) -> Size:
    return (size, size) if isinstance(size, int) else size


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(float, value if isinstance(value, list | tuple) else [value]))
