"""A sheet as SVG."""

from xml.etree.ElementTree import Element, SubElement, tostring

from .strokes import Path, Rectangle, Sheet, Stroke, Text, Triangle

_FONTS = "'Source Sans 3', 'Source Sans Pro', 'Segoe UI', Helvetica, Arial, sans-serif"


def to_svg(sheet: Sheet) -> str:
    size = {"width": str(sheet.width), "height": str(sheet.height)}
    root = Element("svg", size, xmlns="http://www.w3.org/2000/svg")
    root.set("viewBox", f"0 0 {sheet.width} {sheet.height}")
    root.set("font-family", _FONTS)
    SubElement(root, "rect", size, fill=sheet.background)
    for right, down, strokes in sheet.layers:
        layer = SubElement(root, "g", transform=f"translate({right} {down})")
        layer.extend(_element(s) for s in strokes if not isinstance(s, Text) or s.text)
    return tostring(root, encoding="unicode")


def _element(stroke: Stroke) -> Element:
    if isinstance(stroke, Rectangle):
        place = {"x": stroke.x, "y": stroke.y, "width": stroke.width, "height": stroke.height}
        line = _line(stroke.outline, stroke.line, stroke.dashed) if stroke.outline else {}
        return _make("rect", {**place, "rx": stroke.radius, **_fill(stroke.fill), **line})
    if isinstance(stroke, Path):
        x, y, *rest = (f"{number:.1f}" for number in stroke.numbers)
        line = _line(stroke.colour, 1.1, stroke.dashed)
        return _make("path", {"d": f"M{x} {y}C{' '.join(rest)}", "fill": "none", **line})
    if isinstance(stroke, Triangle):
        points = " ".join(f"{number:.1f}" for number in stroke.numbers)
        return _make("polygon", {"points": points, "fill": stroke.colour})
    font = {"font-size": stroke.size, "font-weight": 600 if stroke.bold else 400}
    place = {"x": stroke.x, "y": stroke.y + 0.33 * stroke.size}
    text = _make("text", {**place, **font, "text-anchor": stroke.align, "fill": stroke.colour})
    text.text = stroke.text
    return text


def _fill(colour: str | None) -> dict[str, object]:
    # SVG 1.1 viewers do not know #rrggbbaa.
    if colour and len(colour) == 9:
        return {"fill": colour[:7], "fill-opacity": int(colour[7:], 16) / 255}
    return {"fill": colour or "none"}


def _line(colour: str, width: float, dashed: bool) -> dict[str, object]:
    dashes = {"stroke-dasharray": "5 3"} if dashed else {}
    return {"stroke": colour, "stroke-width": width, **dashes}


def _make(tag: str, attributes: dict[str, object]) -> Element:
    written = (round(v, 2) if isinstance(v, float) else v for v in attributes.values())
    return Element(tag, dict(zip(attributes, map(str, written), strict=True)))
