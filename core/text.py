"""Numbers and lists as a person writes them."""

from collections.abc import Iterable, Sequence
from typing import Any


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
        return str(number) if abs(number) < 2**63 - 1 else "max" if number > 0 else "min"
    return f"{number:.4g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def format_seconds(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def format_shape(dims: Iterable[object]) -> str:
    return "×".join(map(str, dims)) or "scalar"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Sequence[str], most: int = 5) -> str:
    """`a, b and c`, cut to `a, b and 7 more` when long."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
