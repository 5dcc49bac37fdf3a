"""Weights that stay in their file until their values are needed.

The file is read and never mapped: touching the mapping of a file that has since been cut short
kills the process, and one that is rewritten would change the weights unnoticed. It is held open, so
another file may take its name.
"""

import math
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..support.errors import UnreadableError
from ..support.limits import current_limits

# A smaller file is read at once: that takes no time, and some models have one for each tensor.
HELD_FROM_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20
_STRIP = 32


class HeldFile:
    """A file as it was when it was opened. A read gives those bytes, or an error."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self._path = path.absolute()
        self._file = os.fdopen(os.dup(stream.fileno()), "rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self._opened = os.fstat(self._file.fileno())
        self._lock = threading.RLock()
        self._kept: dict[tuple[int, int], NDArray[np.uint8]] = {}
        self._kept_bytes = 0

    def whole(self) -> "StoredArray":
        return StoredArray(self, 0, (self._opened.st_size,))

    def read(self, start: int, size: int) -> NDArray[np.uint8]:
        """Each stretch is read once, into an array of its own, which is aligned as BLAS needs."""
        if (raw := self._kept.get((start, size))) is not None:
            return raw
        with self._lock:
            if (start, size) not in self._kept:
                raw = self._fill(self._room_for(size), start)
                raw.flags.writeable = False
                self._kept[start, size] = raw
                self._kept_bytes += size
            return self._kept[start, size]

    def borrow(self, start: int, size: int, part: slice = slice(None)) -> NDArray[np.uint8]:
        """Some of a stretch, for a reader that needs it only once. It does not stay in memory."""
        if (kept := self._kept.get((start, size))) is not None:
            return kept[part]
        first, end, _ = part.indices(size)
        return self._fill(np.empty(end - first, np.uint8), start + first)

    def _room_for(self, size: int) -> NDArray[np.uint8]:
        """Weights that would fill the memory go into a private file, which can be paged out."""
        if size < HELD_FROM_BYTES or self._kept_bytes + size <= current_limits().memory_bytes // 2:
            return np.empty(size, np.uint8)
        import tempfile

        with tempfile.TemporaryFile() as spill:
            return np.asarray(np.memmap(spill, np.uint8, "w+", shape=size))

    def _fill(self, raw: NDArray[np.uint8], start: int) -> NDArray[np.uint8]:
        done = 0
        try:
            while done < len(raw) and (count := self._read_into(raw[done:].data, start + done)):
                done += count
            self.require_unchanged()
        except OSError as error:
            raise UnreadableError(f"Cannot read {self._path.name}: {error.strerror}.") from error
        if done < len(raw):
            raise self._changed()
        return raw

    def _read_into(self, buffer: memoryview, start: int) -> int:
        if hasattr(os, "preadv"):  # which a forked process can do at the same time
            return os.preadv(self._file.fileno(), [buffer[: 1 << 30]], start)
        with self._lock:
            self._file.seek(start)
            return self._file.readinto(buffer)

    def require_unchanged(self) -> None:
        then, now = self._opened, os.fstat(self._file.fileno())
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise self._changed()
        # A copy may put the old date back. It cannot do that for ctime, which also moves when the
        # file gets another name or other rights.
        is_same_entry = (now.st_nlink, now.st_mode) == (then.st_nlink, then.st_mode)
        if now.st_ctime_ns != then.st_ctime_ns and is_same_entry and self._has_its_name():
            raise self._changed()

    def _has_its_name(self) -> bool:
        return self._path.exists() and os.path.samestat(self._path.stat(), self._opened)

    def _changed(self) -> UnreadableError:
        return UnreadableError(
            f"{self._path.name} has changed since it was opened, so its weights cannot be read. "
            "Open the model again."
        )


@dataclass(frozen=True)
class StoredArray:
    """Stands for an array in a file. onnx-ir's tensors take it in an array's place."""

    file: HeldFile
    start: int
    shape: tuple[int, ...]  # in the file
    dtype: np.dtype[Any] = np.dtype(np.uint8)  # noqa: RUF009 (it is immutable)
    axes: tuple[int, ...] = ()  # if it stands for the array transposed

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._shaped(self.file.read(self.start, self.nbytes)), dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds the values, and no open file."""
        return np.asarray, (np.asarray(self),)

    def _shaped(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        array = raw.view(self.dtype).reshape(self.shape)
        return array.transpose(self.axes) if self.axes else array

    def __getitem__(self, stretch: slice) -> "StoredArray":
        """Of plain bytes."""
        start, stop, _ = stretch.indices(self.nbytes)
        return replace(self, start=self.start + start, shape=(max(stop - start, 0),))

    def transposed(self, axes: Sequence[int]) -> "StoredArray":
        return replace(self, axes=tuple(self.axes[axis] if self.axes else axis for axis in axes))

    def element(self, index: Sequence[int]) -> bytes:
        """The bytes of one, by its index on each axis."""
        by_axis, offset = dict(zip(self.axes or range(len(index)), index, strict=True)), 0
        for axis, size in enumerate(self.shape):
            offset = offset * size + by_axis[axis]
        part = slice(offset * self.dtype.itemsize, (offset + 1) * self.dtype.itemsize)
        return self.file.borrow(self.start, self.nbytes, part).tobytes()

    def borrow(self) -> NDArray[Any]:
        """The array, for a reader that needs it only once."""
        return self._shaped(self.file.borrow(self.start, self.nbytes))

    def chunks(self) -> Iterator[NDArray[np.uint8]]:
        """Its bytes, none of which stay in memory."""
        if self.axes:
            yield from chunks_of(self.borrow())
            return
        for at in range(0, self.nbytes, _CHUNK_BYTES):
            yield self.file.borrow(self.start, self.nbytes, slice(at, at + _CHUNK_BYTES))


def chunks_of(array: NDArray[Any]) -> Iterator[NDArray[np.uint8]]:
    """An array's bytes. A folded Transpose is only a view, and is copied a few rows at a time."""
    if array.flags.c_contiguous:
        yield array.reshape(-1).view(np.uint8)
        return
    rows = max(_CHUNK_BYTES * len(array) // array.nbytes, _STRIP)
    for first in range(0, len(array), rows):
        view = array[first : first + rows]
        copy = np.empty(view.shape, view.dtype)
        for start in range(0, view.shape[-1], _STRIP):  # which stays in the processor's cache
            copy[..., start : start + _STRIP] = view[..., start : start + _STRIP]
        yield copy.reshape(-1).view(np.uint8)


RawData = NDArray[np.uint8] | StoredArray
