"""A sheet as PNG."""

import functools
import importlib.metadata
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .sheet import Sheet
from .strokes import Curves, Rectangle, Stroke, Triangle

# Viewers refuse larger pictures, so a huge graph is drawn smaller. SVG has no such limit.
_MOST_PIXELS = 88e6
_LONGEST_SIDE = 32_000  # only some refuse more, so this gives way to legibility
_SHARP = 2  # pixels for each unit of the layout
_LEGIBLE = 0.75
_ANCHORS = {"start": "ls", "middle": "ms", "end": "rs"}


def is_legible(sheet: Sheet) -> bool:
    return _scale(sheet) >= _LEGIBLE


def _scale(sheet: Sheet) -> float:
    by_area = math.sqrt(_MOST_PIXELS / (sheet.width * sheet.height))
    return min(_SHARP, by_area, max(_LEGIBLE, _LONGEST_SIDE / max(sheet.width, sheet.height)))


def to_png(sheet: Sheet) -> bytes:
    scale = _scale(sheet)
    size = math.ceil(sheet.width * scale), math.ceil(sheet.height * scale)
    image = Image.new("RGB", size, sheet.background)
    pen = ImageDraw.Draw(image, "RGBA")
    for right, down, strokes in sheet.figures:
        for stroke in strokes:
            _draw(pen, stroke, np.array([right, down]), scale)
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=3)
    return file.getvalue()


def _draw(pen: ImageDraw.ImageDraw, stroke: Stroke, shift: np.ndarray, scale: float) -> None:
    def placed(numbers: Sequence[float] | np.ndarray) -> list[tuple[float, float]]:
        pixels = np.round((np.reshape(numbers, (-1, 2)) + shift) * scale)  # Pillow truncates
        return [(x, y) for x, y in pixels.tolist()]

    if isinstance(stroke, Rectangle):
        corners = placed([stroke.x, stroke.y, stroke.x + stroke.width, stroke.y + stroke.height])
        rounded = True, True, not stroke.square_bottom, not stroke.square_bottom
        radius, thickness = round(stroke.radius * scale), max(1, round(stroke.thickness * scale))
        pen.rounded_rectangle(
            corners, radius, stroke.fill, stroke.outline, thickness, corners=rounded
        )
    elif isinstance(stroke, Curves):
        for curve in stroke.curves:
            points = placed(_flatten(curve))
            dashes = (points[i : i + 2] for i in range(0, len(points), 2))
            for piece in dashes if stroke.dashes else [points]:
                pen.line(piece, stroke.colour, max(1, round(stroke.thickness * scale)))
    elif isinstance(stroke, Triangle):
        pen.polygon(placed(stroke.corners), stroke.colour)
    elif stroke.text:
        font = _font(stroke.size * scale, stroke.weight)
        (at,) = placed([stroke.x, stroke.y])
        pen.text(at, stroke.text, stroke.colour, font, _ANCHORS[stroke.align])


def _flatten(numbers: Sequence[float]) -> np.ndarray:
    """Points about four units apart along the Bézier segments."""
    points = np.reshape(numbers, (-1, 2))
    pieces = []
    for start in range(0, len(points) - 3, 3):
        a, b, c, d = points[start : start + 4]
        t = np.linspace(0, 1, 2 + int(np.hypot(*(d - a)) / 4))[:, None]
        pieces.append((1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t**3 * d)
    return np.concatenate(pieces)


@functools.lru_cache(maxsize=16)
def _font(size: float, weight: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """The page's own font, which Streamlit ships, so that no system font is needed."""
    shipped = importlib.metadata.files("streamlit") or []
    file = next((file for file in shipped if file.name.startswith("SourceSansVF-Upright")), None)
    if file is None:
        return ImageFont.load_default(size)
    font = ImageFont.truetype(str(file.locate()), size)
    font.set_variation_by_axes([weight])
    return font
