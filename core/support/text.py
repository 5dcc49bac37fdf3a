"""Numbers and lists as a person writes them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

# Soft hyphens, zero-width spaces, direction marks and byte-order marks. The two joiners spell words
# in some scripts, so they count only beside ASCII or at an end.
_JOINER, _FOREIGN = "[\u200c\u200d]", r"[^\x00-\x7f]"
_INVISIBLE = re.compile(
    "[\xad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    f"|(?<!{_FOREIGN}){_JOINER}+|{_JOINER}(?!{_FOREIGN})"
)
_QUOTED_OR_NOT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(?P<bare>[^"]+)')


def without_invisibles(text: str) -> str:
    """Without the characters of no width that come along when text is copied from a page."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def as_typed(text: str) -> str:
    """Pasted text with plain spaces and no invisible characters, except inside double quotes."""

    def clean(part: re.Match[str]) -> str:
        return re.sub(r"[^\S\r\n]", " ", without_invisibles(part[0])) if part["bare"] else part[0]

    return text if text.isascii() else _QUOTED_OR_NOT.sub(clean, text)


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(count) < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:,.1f} TiB"


def format_count(count: float) -> str:
    """1234567 as `1.23 M`."""
    for unit, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(count) >= size:
            return (
                f"{count / size:.4g} {unit}"
                if count >= 999 * size
                else f"{count / size:.3g} {unit}"
            )
    return f"{count:.0f}"


def format_number(number: Any) -> str:
    """A Python or NumPy scalar. Slice's "to the end" reads as `max`, not as nineteen digits."""
    number = number.item() if hasattr(number, "item") else number
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int):
        return "max" if number == 2**63 - 1 else "min" if number <= 1 - 2**63 else str(number)
    return f"{number:.4g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def format_error(error: float) -> str:
    """Two digits are all that an error means: `7e-7`, `0.021`."""
    return format_number(float(f"{error:.2g}"))


def format_delta(change: int) -> str:
    return f"{change:+,}".replace("-", "−") if change else "0"


def or_unbounded(figure: int | None, write: Callable[[int], str]) -> str:
    return "unbounded" if figure is None else write(figure)


def format_change(before: int | None, after: int | None, write: Callable[[int], str]) -> str:
    """`175 → 122`, or the one figure when they read the same."""
    texts = (or_unbounded(figure, write) for figure in (before, after))
    return " → ".join(dict.fromkeys(texts))


def paragraphs(text: str) -> str:
    """A docstring without its line wraps. List items and indented lines keep their own line."""
    return re.sub(r"(?<=\S)\n(?: {0,2})(?![-*] |\d\. )(?=\S)", " ", text.strip())


def format_seconds(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_shape(dims: Iterable[object]) -> str:
    return "×".join(map(str, dims)) or "scalar"


def plural(count: int, noun: str) -> str:
    ending = "es" if noun.endswith(("s", "sh", "ch", "x")) else "s"
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{ending}"


def listing(names: Sequence[str], most: int = 5) -> str:
    """`a, b and c`, cut to `a, b and 7 more` when long."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def short_name(name: str, most: int) -> str:
    """The end of an exporter's path, which is where names differ: `…/self/Shape_1`."""
    if len(name) <= most:
        return name
    tail = name[1 - most :]
    return "…" + tail[max(tail.find("/"), 0) :]


def with_short_names(sentence: str, most: int = 36) -> str:
    """For a narrow place on the screen."""
    return re.sub(
        r"(?<![\w./-])[\w.-]*/[\w./-]*\w", lambda path: short_name(path[0], most), sentence
    )
