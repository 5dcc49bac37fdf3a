"""Decoding the files that hold inputs. Nothing is unpickled, and sizes are checked first."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import onnx
from google.protobuf.message import DecodeError
from numpy.lib import format as npy

from ..runtime.values import Array
from ..support.errors import InputError, LimitError
from ..support.files import DataFile
from ..support.limits import current_limits
from ..support.text import format_bytes, listing

_NPY_ERRORS = (ValueError, EOFError, SyntaxError, TypeError, OverflowError, tokenize.TokenError)
# RuntimeError is for an encrypted archive, and for an unknown compression.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError, ValueError)


class Budget:
    """The memory that the inputs of one run may still take."""

    def __init__(self) -> None:
        self._limit = self._left = current_limits().run_bytes

    def spend(self, subject: str, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise LimitError(
                f"{subject} would take {format_bytes(size)}, which passes the memory limit of "
                f"{format_bytes(self._limit)} (PASSLENS_RUN_BYTES)."
            )


@contextmanager
def naming(files: Sequence[str]) -> Iterator[None]:
    """Puts the files' names before the message of an error."""
    try:
        yield
    except (InputError, LimitError) as error:
        if not files:
            raise
        raise type(error)(f"{listing(list(dict.fromkeys(files)))}: {error}") from error


def read_file(file: DataFile) -> bytes:
    try:
        return file.read()
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror}.") from error


def read_lines(contents: bytes) -> list[str]:
    try:
        lines = io.TextIOWrapper(io.BytesIO(contents), encoding="utf-8-sig").readlines()
    except UnicodeDecodeError as error:
        raise InputError("It is not UTF-8 text. Save it as that.") from error
    if b"\0" in contents:  # as UTF-16 with no byte-order mark has
        raise InputError("It holds NUL bytes, so it is not UTF-8 text. Save it as that.")
    return lines


def read_npy(stream: IO[bytes], subject: str, budget: Budget) -> Array:
    try:
        version = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise InputError(
                f"{subject} holds pickled Python objects, which are never loaded. "
                "Save it as an array of numbers or of `str`."
            )
        budget.spend(subject, abs(math.prod(shape)) * max(dtype.itemsize, 1))
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
    except _NPY_ERRORS as error:
        raise InputError(f"{subject} is not a whole NumPy array ({error}).") from error


def read_npz(contents: bytes, budget: Budget) -> dict[str, Array]:
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                with archive.open(member) as stream:
                    arrays[name] = read_npy(stream, f"The array '{name}'", budget)
    except _ZIP_ERRORS as error:
        raise InputError(f"It is not a whole .npz archive ({error}).") from error
    return arrays


def read_tensor_proto(contents: bytes, budget: Budget) -> tuple[str, Array]:
    """The name that is stored in the tensor, and its values."""
    try:
        proto = onnx.TensorProto.FromString(contents)
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            raise InputError("Its values are in another file. Save the tensor with them inline.")
        if not proto.data_type or min(proto.dims, default=0) < 0:
            raise ValueError("it has no valid type and shape")
        item_bytes = onnx.helper.tensor_dtype_to_np_dtype(proto.data_type).itemsize
        budget.spend("The tensor", math.prod(proto.dims) * item_bytes)
        return proto.name, onnx.numpy_helper.to_array(proto)
    except (DecodeError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"It is not a whole ONNX TensorProto ({error}).") from error


def read_json(contents: bytes) -> Any:
    try:
        return json.loads(contents, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"It is not valid JSON at {where}: {error.msg}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not valid JSON ({error}).") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"It gives '{key}' more than once.")
    return dict(pairs)
