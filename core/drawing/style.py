"""Sizes and colours."""

from functools import lru_cache

from ..support.text import short_name

HEADER = 22
ROW = 15
PADDING = 8
LABEL_STRIP = 24  # under a card, for its output's shape
TITLE_FONT = 13
ROW_FONT = 11

# No family is red or green: those mark changes.
FAMILY_COLOURS = {
    "layer": "#2f5fa8",
    "activation": "#7d4bab",
    "normalization": "#1c7a85",
    "pooling": "#2a7fb8",
    "math": "#4c5769",
    "shape": "#86684a",
    "data": "#6f6a3c",
    "quantization": "#a3457f",
    "control": "#4f46b8",
    "other": "#6b7280",
    "block": "#33415c",
}

CHANGE_SIGNS = {"removed": "−", "added": "+", "altered": "~"}

_PALETTES = {
    "light": {
        "background": "#f8f9fb",
        "card": "#ffffff",
        "border": "#c3c9d4",
        "text": "#1f2633",
        "muted": "#5d6778",
        "edge": "#8590a3",
        "terminal": "#e6e9ef",
        "frame": "#33415c05",
        "accent": "#2563eb",
        "removed": "#d12f2f",
        "added": "#15883e",
        "altered": "#b86e00",
    },
    "dark": {
        "background": "#12161e",
        "card": "#1e2430",
        "border": "#414b5e",
        "text": "#e6e9ef",
        "muted": "#9ba6b8",
        "edge": "#6b778c",
        "terminal": "#2c3444",
        "frame": "#9ba6b806",
        "accent": "#6ea8ff",
        "removed": "#f0605d",
        "added": "#3dbb6b",
        "altered": "#e0a030",
    },
}
THEMES = {
    name: palette
    | {f"{change}Tint": f"{palette[change]}24" for change in CHANGE_SIGNS}
    | {"edgeLabel": palette["muted"], "onColour": "#ffffff"}
    | {"badge": FAMILY_COLOURS["quantization"]}
    for name, palette in _PALETTES.items()
}


# Each narrow letter becomes an i, and each wide one an m.
_TO_KINDS = str.maketrans(" .,:/[]ljtfMWw", "i" * 11 + "m" * 3)


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    """A slight overestimate for the page's font, which the layout cannot measure."""
    kinds = text.translate(_TO_KINDS)
    narrow, wide = kinds.count("i"), kinds.count("m")
    if not text.isascii():
        wide += sum(character > "\u2e80" for character in text)
    return size * (0.56 * len(text) - 0.24 * narrow + 0.36 * wide)


def elide(text: str, most: int) -> str:
    """One short, printable line."""
    text = short_name(text, most)
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
