"""Showing and saving the values of a run."""

import zipfile
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..query.printing import quote
from ..runtime.values import map_values
from ..support.text import format_number, format_shape, plural
from .tensor_summary import is_numeric, summarise

_MOST_SHOWN = 3  # of a map's entries or a tensor's strings, in one line
_LONGEST_TEXT = 120


def describe_value(value: Any) -> str:
    """`float32 2×10, from -0.3 to 1.2`."""
    if isinstance(value, dict):
        return f"a map {{{entries_text(value, _MOST_SHOWN)}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        first = entries_text(value[0], _MOST_SHOWN)
        return f"a sequence of {plural(len(value), 'map')}, the first {{{first}}}"
    if not isinstance(value, np.ndarray):
        return "absent" if value is None else f"a sequence of {plural(len(value), 'item')}"
    words = f"{'string' if value.dtype == object else value.dtype} {format_shape(value.shape)}"
    if value.dtype == object and value.size:
        texts = map(element_text, value.flat[:_MOST_SHOWN])
        return f"{words}, {', '.join([*texts, *['…'] * (value.size > _MOST_SHOWN)])}"
    if not is_numeric(value) or value.size == 0:
        return words
    if value.size == 1:
        return f"{words}, {format_number(value.reshape(-1)[0])}"
    summary = summarise(value)
    if summary.finite:
        words += f", from {format_number(summary.low)} to {format_number(summary.high)}"
    faults = {"NaN": summary.nans, "infinite": summary.infinities}
    return words + "".join(f", {count:,} {kind}" for kind, count in faults.items() if count)


def entries_text(entries: Mapping[Any, Any], most: int, separator: str = ", ") -> str:
    """A map's first entries: `"cat": 0.9, "dog": 0.1`."""
    pairs = (": ".join(map(element_text, entry)) for entry in islice(entries.items(), most))
    return separator.join([*pairs, *["…"] * (len(entries) > most)])


def element_text(item: Any) -> str:
    """A string is quoted, so that an empty one shows, and its control characters do nothing."""
    if isinstance(item, bytes):
        item = item.decode(errors="replace")
    if not isinstance(item, str):
        return format_number(item)
    return quote(item if len(item) <= _LONGEST_TEXT else f"{item[:_LONGEST_TEXT]}…")


def save_npz(values: Mapping[str, Any], stream: BinaryIO) -> None:
    """Keyed by name; the items of a sequence are NAME/0, NAME/1 and so on."""
    # np.savez takes names as keywords, so it could not save an output called "file".
    with zipfile.ZipFile(stream, "w") as archive:
        for name, value in values.items():
            for key, array in _arrays(name, value):
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, _storable(array), allow_pickle=False)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, np.ndarray):
        yield name, value
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _arrays(f"{name}/{position}", item)
    elif isinstance(value, dict):
        yield f"{name}/keys", np.array(list(value))
        yield f"{name}/values", map_values(value)


def _storable(array: NDArray[Any]) -> NDArray[Any]:
    """The format has no bfloat16, float8 or int4, and would pickle strings."""
    if array.dtype == object:
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
