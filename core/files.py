"""Output files that appear whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .errors import PasslensError

PathLike = str | os.PathLike[str]


class DataFile(NamedTuple):
    """A file on disk or an upload. It is read when needed, so that many cost no more than one."""

    name: str
    read: Callable[[], bytes]


def data_files(paths: Iterable[PathLike]) -> tuple[DataFile, ...]:
    files = [Path(path) for path in paths]
    for file in files:
        if not file.is_file():
            raise PasslensError(f"Cannot read {file}: there is no such file.")
    return tuple(DataFile(file.name, file.read_bytes) for file in files)


@contextmanager
def write_whole(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once the block has finished."""
    target = Path(path)
    unfinished = target.parent / f".passlens-{secrets.token_hex(6)}.part"
    try:
        with unfinished.open("xb") as stream:
            yield stream
        unfinished.replace(target)
    except OSError as error:
        raise PasslensError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        if unfinished.exists():
            unfinished.unlink()


def read_text(path: PathLike) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PasslensError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise PasslensError(f"Cannot read {path}: it is not UTF-8 text.") from error
