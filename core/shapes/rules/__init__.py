"""Shape rules by operator family. Importing a module registers its rules."""

from . import (
    arithmetic,
    control,
    counting,
    elementwise,
    generators,
    indexing,
    layout,
    linear,
    reductions,
    reshape,
    sampling,
    sequences,
    slicing,
    windows,
)

__all__ = [
    "arithmetic",
    "control",
    "counting",
    "elementwise",
    "generators",
    "indexing",
    "layout",
    "linear",
    "reductions",
    "reshape",
    "sampling",
    "sequences",
    "slicing",
    "windows",
]
