"""A sheet as SVG."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from .sheet import Sheet
from .strokes import Curves, Rectangle, Stroke, Text, Triangle

_FONTS = "'Source Sans 3', 'Source Sans Pro', 'Segoe UI', Helvetica, Arial, sans-serif"


def to_svg(sheet: Sheet) -> str:
    size = {"width": str(sheet.width), "height": str(sheet.height)}
    root = Element("svg", size, xmlns="http://www.w3.org/2000/svg")
    root.set("viewBox", f"0 0 {sheet.width} {sheet.height}")
    root.set("font-family", _FONTS)
    SubElement(root, "rect", size, fill=sheet.background)
    for right, down, strokes in sheet.figures:
        group = SubElement(root, "g", transform=f"translate({right} {down})")
        group.extend(_element(s) for s in strokes if not isinstance(s, Text) or s.text)
    return tostring(root, encoding="unicode")


def _element(stroke: Stroke) -> Element:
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
    text = _make("text", {"x": stroke.x, "y": stroke.y, **font, "fill": stroke.colour})
    text.text = stroke.text
    return text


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


def _make(tag: str, attributes: dict[str, object]) -> Element:
    return Element(tag, {name: str(value) for name, value in attributes.items()})
