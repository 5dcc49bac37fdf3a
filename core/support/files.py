"""Output files that appear whole or not at all."""

import errno
import os
import re
import secrets
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .errors import PasslensError

PathLike = str | os.PathLike[str]

_FATAL_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_DESCRIPTORS = Path("/proc/self/fd")
_ACCESS_LIST = "system.posix_acl_access"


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


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Under any name or link. Two names of a file that does not exist yet count too."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def refuse_to_overwrite(path: PathLike, needed: Iterable[PathLike], role: str) -> None:
    """`role` says what the needed files are, as in "the model's weights"."""
    for file in needed:
        if is_same_file(path, file):
            raise PasslensError(
                f"Writing {path} would overwrite {role}, {Path(file).name}. Choose another name."
            )


def is_stream(path: PathLike) -> bool:
    """A pipe, a device or an open descriptor: something to write into, and never to replace."""
    if re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(Path(path).absolute())):
        return True
    return os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 (never raise)


@contextmanager
def write_whole(path: PathLike, like: PathLike | None = None) -> Iterator[BinaryIO]:
    """What the block writes reaches `path` only once the block has finished.

    A link is written through. The file keeps its permissions, or if new takes those of `like`.
    """
    try:
        with unwinding_when_killed():
            if is_stream(path):
                yield from _pour(Path(path))
            else:
                yield from _replace(Path(os.path.realpath(path)), Path(like or path))
    except OSError as error:
        raise PasslensError(f"Cannot write {path}: {error.strerror}.") from error


def _pour(target: Path) -> Iterator[BinaryIO]:
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        with target.open("ab") as stream:  # /dev/stdout may be a file that holds earlier output
            shutil.copyfileobj(spool, stream)


def _replace(target: Path, like: Path) -> Iterator[BinaryIO]:
    if target.is_symlink():  # which `realpath` leaves only in a loop
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    old = next((file for file in (target, like) if file.exists()), None)
    mode = 0o600 if old else 0o666
    with _spare_name(target) as spare:
        nameless = _open_nameless(target.parent, mode)
        with nameless or open(spare, "xb", opener=partial(os.open, mode=mode)) as stream:
            if old and os.name == "posix":
                _copy_permissions(old, stream.fileno())
            yield stream
            stream.flush()
            if nameless and not target.exists():
                _give_name(nameless, target)
                return
            if nameless:
                _give_name(nameless, spare)  # a link cannot take another file's place
        spare.replace(target)


def link_over(source: Path, target: Path) -> None:
    """Make `target` a second name of `source`, in one step."""
    with _spare_name(target) as spare:
        os.link(source, spare)
        spare.replace(target)


@contextmanager
def _spare_name(beside: Path) -> Iterator[Path]:
    spare = beside.parent / f".passlens-{secrets.token_hex(6)}.part"
    try:
        yield spare
    finally:
        with suppress(OSError):
            spare.unlink()


def _open_nameless(folder: Path, mode: int) -> BinaryIO | None:
    """A file that vanishes with its process, even on SIGKILL. Most Linux file systems have them."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode), "wb")
    return None


def _give_name(nameless: BinaryIO, name: Path) -> None:
    # Python follows the descriptor's link only when it is given a folder's descriptor.
    folder = os.open(_DESCRIPTORS, os.O_RDONLY)
    try:
        os.link(str(nameless.fileno()), name, src_dir_fd=folder)
    finally:
        os.close(folder)


def _copy_permissions(old: Path, new: int) -> None:
    """As far as we may. Rights that were one group's never go to another."""
    status = old.stat()
    for owner in (-1, status.st_uid):
        with suppress(OSError):
            os.fchown(new, owner, status.st_gid)
    same_group = os.fstat(new).st_gid == status.st_gid
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            os.removexattr(new, _ACCESS_LIST)  # inherited from the folder
        if same_group:
            with suppress(OSError):
                os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    with suppress(OSError):  # FAT has no modes
        os.fchmod(new, status.st_mode & (0o777 if same_group else 0o707))


@contextmanager
def unwinding_when_killed() -> Iterator[None]:
    """SIGTERM and SIGHUP end the process only after the block's `finally` clauses have run."""
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    fatal = [each for each in _FATAL_SIGNALS if signal.getsignal(each) is signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        fatal = []
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def read_text(path: PathLike) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PasslensError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise PasslensError(f"Cannot read {path}: it is not UTF-8 text.") from error
