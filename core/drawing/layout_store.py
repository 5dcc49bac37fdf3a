"""Graphviz's answers on disk, by the content of the question. They hold numbers and no names.

The store is only a short cut: a file that is missing, damaged or cannot be written is a miss.
"""

import functools
import gzip
import hashlib
import importlib.metadata
import json
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

MOST_BYTES = 64 * 2**20
# One for each first digit of a file's name, so that trimming never lists the whole store.
_SHELVES = 16
_BLOCK_BYTES = 4096  # the least that a file takes on disk


def find(source: str) -> Any:
    """The answer to a DOT text, or None."""
    path = _path(source)
    try:
        # A half-written file fails gzip's checksum, so writers need no lock.
        answer = json.loads(gzip.decompress(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    with suppress(OSError):
        os.utime(path)
    return answer


def keep(answers: Mapping[str, Any]) -> None:
    """By DOT text. Those that were used longest ago make room."""
    shelves = set()
    with suppress(OSError):
        for source, answer in answers.items():
            path = _path(source)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(json.dumps(answer).encode(), compresslevel=1))
            shelves.add(path.parent)
    for shelf in shelves:
        with suppress(OSError):
            _trim(shelf)


def _trim(shelf: Path) -> None:
    files = {path: path.stat() for path in shelf.glob("*.json.gz")}
    room = MOST_BYTES // _SHELVES
    for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
        room -= max(files[path].st_size, _BLOCK_BYTES)
        if room < 0:
            path.unlink(missing_ok=True)


def _path(source: str) -> Path:
    name = hashlib.sha256(f"{_graphviz_version()} {source}".encode()).hexdigest()
    folder = os.environ.get("PASSLENS_CACHE_DIR") or platformdirs.user_cache_dir("passlens")
    return Path(folder, "layouts", name[0], f"{name}.json.gz")


@functools.cache
def _graphviz_version() -> str:
    return importlib.metadata.version("pygraphviz")  # its wheel holds Graphviz
