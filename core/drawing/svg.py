"""A sheet as SVG."""

from collections.abc import Mapping, Sequence
from html import escape

from .sheet import Sheet
from .strokes import Curves, Rectangle, Stroke, Triangle

_FONTS = "'Source Sans 3', 'Source Sans Pro', 'Segoe UI', Helvetica, Arial, sans-serif"


def to_svg(sheet: Sheet) -> str:
    size = {"width": sheet.width, "height": sheet.height}
    parts = [_make("rect", {**size, "fill": sheet.background})]
    written: dict[int, str] = {}  # by identity, since figures share their strokes
    for right, down, strokes in sheet.figures:
        parts.append(f'<g transform="translate({right} {down})">')
        for stroke in strokes:
            if id(stroke) not in written:
                written[id(stroke)] = _element(stroke)
            parts.append(written[id(stroke)])
        parts.append("</g>")
    view = {"viewBox": f"0 0 {sheet.width} {sheet.height}", "font-family": _FONTS}
    return _make("svg", {**size, "xmlns": "http://www.w3.org/2000/svg", **view}, "".join(parts))


def _element(stroke: Stroke) -> str:
    if isinstance(stroke, Rectangle):
        x, y, width, height, r = stroke.x, stroke.y, stroke.width, stroke.height, stroke.radius
        line = _line(stroke.outline, stroke.thickness, stroke.dashes) if stroke.outline else {}
        paint = _fill(stroke.fill) | line
        if stroke.square_bottom:
            arc = f"a{r} {r} 0 0 1 {r}"
            top = f"{arc} {-r}h{width - 2 * r}{arc} {r}"
            return _make("path", {"d": f"M{x} {y + height}V{y + r}{top}V{y + height}z", **paint})
        return _make("rect", {"x": x, "y": y, "width": width, "height": height, "rx": r, **paint})
    if isinstance(stroke, Curves):
        path = "".join(f"M{x} {y}C{_spaced(rest)}" for x, y, *rest in stroke.curves)
        line = _line(stroke.colour, stroke.thickness, stroke.dashes)
        return _make("path", {"d": path, "fill": "none", **line})
    if isinstance(stroke, Triangle):
        return _make("polygon", {"points": _spaced(stroke.corners), "fill": stroke.colour})
    font = {"font-size": stroke.size, "font-weight": stroke.weight, "text-anchor": stroke.align}
    attributes = {"x": stroke.x, "y": stroke.y, **font, "fill": stroke.colour}
    return stroke.text and _make("text", attributes, escape(stroke.text, quote=False))


def _fill(colour: str | None) -> dict[str, object]:
    # SVG 1.1 viewers do not know #rrggbbaa.
    if colour and len(colour) == 9:
        return {"fill": colour[:7], "fill-opacity": int(colour[7:], 16) / 255}
    return {"fill": colour or "none"}


def _line(colour: str, thickness: float, dashes: Sequence[int]) -> dict[str, object]:
    dashed = {"stroke-dasharray": _spaced(dashes)} if dashes else {}
    return {"stroke": colour, "stroke-width": thickness, **dashed}


def _spaced(numbers: Sequence[float]) -> str:
    return " ".join(map(str, numbers))


def _make(tag: str, attributes: Mapping[str, object], markup: str = "") -> str:
    """The attributes are our own numbers and words, and never a model's."""
    start = " ".join([tag, *(f'{name}="{value}"' for name, value in attributes.items())])
    return f"<{start}>{markup}</{tag}>" if markup else f"<{start} />"
