"""Limits on what an untrusted model or visitor may cost.

Each is set by an environment variable: `max_nodes` by `PASSLENS_MAX_NODES`, and so on.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path, PurePosixPath

from .errors import LimitError

_is_shared = threading.Event()


def share_among_visitors() -> None:
    """From now on many runs go on at once in this process, so each gets less by default."""
    _is_shared.set()


@functools.cache
def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or less under the limit of a container or a systemd unit."""
    sizes = [_physical_memory()]
    for file in _cgroup_limit_files(root):
        with suppress(OSError, ValueError):  # no such group here, or "max"
            sizes.append(int(file.read_text()))
    return min(sizes)


def _physical_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    import psutil  # slow to import

    return psutil.virtual_memory().total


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
    memory_bytes: int  # of which the defaults for runs, caches and open uploads are shares
    run_bytes: int
    cache_bytes: int  # the shared cache, and each visitor's
    max_jobs: int = 2  # at once on a shared server; as many pages are worked out beside them
    max_nodes: int = 200_000  # after inlining functions
    max_nesting: int = 32  # subgraphs and function calls
    max_typed_characters: int = 10_000  # of a model typed in the page, which its link must hold
    run_seconds: int = 120  # one run or one layout
    upload_bytes: int = 8 * 2**30  # of all uploads that are kept on disk for a reload
    upload_seconds: int = 8 * 3600  # for which one is kept, from its last use

    @property
    def quarter_bytes(self) -> int:
        """On a shared server: what all runs get, and all caches, and all open uploads."""
        return self.memory_bytes // 4


def current_limits() -> Limits:
    settings = {}
    for limit in fields(Limits):
        variable = f"PASSLENS_{limit.name.upper()}"
        if (text := os.environ.get(variable)) is None:
            continue
        if not text.isdecimal() or int(text) == 0:
            raise LimitError(f"{variable} must be a whole number above 0, not '{text}'.")
        settings[limit.name] = int(text)
    memory = settings.setdefault("memory_bytes", usable_memory())
    runs_at_once = 2 * settings.get("max_jobs", Limits.max_jobs)
    settings.setdefault("run_bytes", memory // (4 * runs_at_once if _is_shared.is_set() else 2))
    settings.setdefault("cache_bytes", memory // 8)
    return Limits(**settings)
