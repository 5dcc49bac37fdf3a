"""A view as a file: SVG and PNG as the canvas draws it, or DOT for Graphviz's own tools."""

import html
from collections.abc import Mapping

from ..support.cache import Cache
from ..support.errors import LimitError, PasslensError
from .picture import draw
from .scene import Card
from .sheet import to_sheet
from .style import CHANGE_SIGNS, FAMILY_COLOURS, THEMES
from .svg import to_svg
from .view import View

FORMATS = {"svg": "image/svg+xml", "png": "image/png", "dot": "text/vnd.graphviz"}


def export(view: View, file_format: str, theme: str = "light", cache: Cache | None = None) -> bytes:
    if file_format not in FORMATS:
        raise PasslensError(
            f"A picture's name must end in .svg, .png, .dot or .html, not .{file_format}."
        )
    if file_format == "dot":
        return _to_dot(view, THEMES[theme]).encode()
    if file_format == "svg":
        return to_svg(to_sheet(draw(view, cache), theme)).encode()
    return _to_png(view, theme, cache)


def _to_png(view: View, theme: str, cache: Cache | None) -> bytes:
    """A graph whose text would be too small to read is drawn as blocks."""
    from .png import is_legible, to_png  # Pillow is slow to import

    if is_legible(sheet := to_sheet(draw(view, cache), theme)):
        return to_png(sheet)
    picture = draw(view.as_blocks(), cache)
    if is_legible(sheet := to_sheet(picture, theme, "Collapsed to fit a PNG. An SVG shows all.")):
        return to_png(sheet)
    raise LimitError("This graph is too large for a PNG that can be read. Save it as SVG.")


def _to_dot(view: View, theme: Mapping[str, str]) -> str:
    import graphviz

    font = {"fontname": "Helvetica", "fontsize": "10", "fontcolor": theme["text"]}
    dot = graphviz.Digraph(
        graph_attr={**font, "bgcolor": theme["background"], "ranksep": "0.3"},
        node_attr={**font, "shape": "plain"},
        edge_attr={**font, "color": theme["edge"], "arrowsize": "0.6"},
    )
    for number, (title, scene) in enumerate(zip(view.titles, view.scenes, strict=True)):
        names = {spot: f"n{number}_{position}" for position, spot in enumerate(scene.cards)}
        part = graphviz.Digraph(f"cluster{number}" if title else None)
        if title:
            part.attr(label=f"<{_escape(title)}>", color=theme["border"])
        for spot, card in scene.cards.items():
            part.node(names[spot], _table(card, theme))
        for link in scene.links:
            style = "dashed" if link.captured else None
            ends = names[link.source], names[link.target]
            part.edge(*ends, style=style, xlabel=link.badge or None, color=theme.get(link.change))
        dot.subgraph(part)
    return str(dot.source)


def _table(card: Card, theme: Mapping[str, str]) -> str:
    """Shapes go in the card's last row: as edge labels they slow Graphviz twentyfold."""
    colour = card.colour or FAMILY_COLOURS.get(card.family)
    title = _escape(f"{CHANGE_SIGNS.get(card.change, '')} {card.title}".strip())
    ink = theme["onColour"] if colour else theme["text"]
    cells = [f'<td bgcolor="{colour or theme["terminal"]}"><font color="{ink}">{title}</font></td>']
    lines = [f"{role}  {text}".strip() for role, text in card.rows]
    lines += [f"→ {card.label}"] if card.label else []
    cells += [f'<td align="left">{_escape(line)}</td>' for line in lines]
    border, outline = (3, theme[card.change]) if card.change else (1, theme["border"])
    frame = f'border="{border}" color="{outline}" bgcolor="{theme["card"]}"'
    rows = "".join(f"<tr>{cell}</tr>" for cell in cells)
    return f'<<table {frame} cellborder="0" cellspacing="0" cellpadding="3">{rows}</table>>'


def _escape(text: str) -> str:
    # Graphviz expands \N and its like even in HTML labels, and refuses an empty one.
    return html.escape(text).replace("\\", "\\\\") or " "
