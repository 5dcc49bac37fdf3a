"""Limits on what an untrusted model or visitor may cost.

Each is set by an environment variable: `max_nodes` by `PASSLENS_MAX_NODES`, and so on.
"""

import functools
import os
from dataclasses import dataclass, field, fields

import psutil

from .errors import LimitError


@functools.cache
def _share_of_memory(divisor: int) -> int:
    return psutil.virtual_memory().total // divisor


@dataclass(frozen=True)
class Limits:
    max_nodes: int = 200_000  # after inlining functions
    max_nesting: int = 32  # subgraphs and function calls
    max_typed_characters: int = 10_000  # of a model typed in the page, which its link must hold
    run_bytes: int = field(default_factory=lambda: _share_of_memory(2))
    run_seconds: int = 120  # one run or one layout
    cache_bytes: int = field(default_factory=lambda: _share_of_memory(8))  # for each visitor


def current_limits() -> Limits:
    settings = {}
    for limit in fields(Limits):
        variable = f"PASSLENS_{limit.name.upper()}"
        if (text := os.environ.get(variable)) is None:
            continue
        if not text.isdecimal() or int(text) == 0:
            raise LimitError(f"{variable} must be a whole number above 0, not '{text}'.")
        settings[limit.name] = int(text)
    return Limits(**settings)
