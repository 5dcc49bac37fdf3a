"""Numbers and lists as a person writes them."""

from collections.abc import Iterable, Sequence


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


def format_shape(dims: Iterable[object]) -> str:
    return "×".join(map(str, dims)) or "scalar"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Sequence[str], most: int = 5) -> str:
    """`a, b and c`, cut to `a, b and 7 more` when long."""
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
