"""Drawing the categories, texts and maps that a graph knows, so that a run on them tells much."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import MapType
from ..runtime.values import Array
from .categories import Known
from .values import Draw, Style, draw_tensor

_PHRASES = 3  # in a text
_PHRASE_WORDS = 4
_MOST_ENTRIES = 16


def with_known(drawn: Array, known: Array, draw: Draw, style: Style) -> Array:
    """`drawn`, with a known value wherever there is one. A wide draw keeps a few strangers."""
    values = drawn.copy()
    places = np.broadcast_to(np.arange(known.size).reshape(known.shape), drawn.shape).ravel()
    by_place = np.argsort(places, kind="stable").reshape(known.size, -1)
    for entry, spots in zip(known.flat, by_place, strict=True):
        if entry is None:
            continue
        spots = spots[1:] if style is Style.WIDE and len(spots) > 1 else spots
        if entry.are_words:
            chosen = [_text(entry, draw.rng) for _ in spots]
        else:  # each in turn, so that few rows meet many categories
            order = draw.rng.choice(len(entry.values), min(len(entry.values), len(spots)), False)
            chosen = [entry.values[position] for position in np.resize(order, len(spots))]
        if drawn.dtype.hasobject:
            values.flat[spots] = [str(value) for value in chosen]
        elif not any(isinstance(value, str) for value in chosen):
            values.flat[spots] = np.array(chosen).astype(drawn.dtype)
    return values


def _text(known: Known, rng: "np.random.Generator") -> str:
    """Words that stand together in a vocabulary are likely to be one of its n-grams."""
    starts = rng.integers(len(known.values), size=rng.integers(1, _PHRASES, endpoint=True))
    phrases = (known.values[start : start + _PHRASE_WORDS] for start in starts)
    text = " ".join(str(word) for phrase in phrases for word in phrase)
    return text[:1].upper() + text[1:]


def draw_map(
    kind: MapType, known: Known | None, rng: "np.random.Generator", style: Style
) -> dict[Any, Any]:
    """Most of the keys that are known, or else a few. Its strings can be read as numbers."""
    has_words = kind.key is ir.DataType.STRING
    keys = known.values if known else list(map(str if has_words else int, range(4)))
    count = min(len(keys) - len(keys) // 4, _MOST_ENTRIES)
    chosen = [keys[position] for position in sorted(rng.choice(len(keys), count, replace=False))]
    is_text = kind.value is ir.DataType.STRING
    dtype = ir.DataType.INT64 if is_text else kind.value or ir.DataType.FLOAT
    values = draw_tensor(Draw(rng, (count,), dtype, {}, is_setting=False), [], style).tolist()
    return dict(zip(chosen, map(str, values) if is_text else values, strict=True))
