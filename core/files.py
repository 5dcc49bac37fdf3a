"""Output files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import PasslensError

PathLike = str | os.PathLike[str]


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
