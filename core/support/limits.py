"""Limits on what an untrusted model or visitor may cost.

Each is set by an environment variable: `max_nodes` by `PASSLENS_MAX_NODES`, and so on.
"""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path, PurePosixPath

import psutil

from .errors import LimitError


@functools.cache
def _share_of_memory(divisor: int) -> int:
    return usable_memory() // divisor


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or less under the limit of a container or a systemd unit."""
    sizes = [psutil.virtual_memory().total]
    for file in _cgroup_limit_files(root):
        with suppress(OSError, ValueError):  # no such group here, or "max"
            sizes.append(int(file.read_text()))
    return min(sizes)


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    """Of this process's group and those above it. A container sees its own as the topmost."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for each in (group, *group.parents):
            if not controllers:  # cgroup v2
                yield root / "sys/fs/cgroup" / each / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / each / "memory.limit_in_bytes"


@dataclass(frozen=True)
class Limits:
    max_nodes: int = 200_000  # after inlining functions
    max_nesting: int = 32  # subgraphs and function calls
    max_typed_characters: int = 10_000  # of a model typed in the page, which its link must hold
    run_bytes: int = field(default_factory=lambda: _share_of_memory(2))
    run_seconds: int = 120  # one run or one layout
    cache_bytes: int = field(default_factory=lambda: _share_of_memory(8))  # for each visitor
    upload_bytes: int = 8 * 2**30  # of all uploads that are kept on disk for a reload
    upload_seconds: int = 8 * 3600  # for which one is kept, from its last use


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
