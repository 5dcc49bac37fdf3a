"""A user's data before it meets a model: sentences, images and sets of arrays."""

import copy
import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ..support.errors import InputError
from ..support.files import DataFile, PathLike, data_files
from .files import INPUT_SUFFIXES, TEXT_SUFFIX, input_files
from .formats import naming, read_file, read_lines
from .images import IMAGE_SUFFIXES

DATA_SUFFIXES = (*INPUT_SUFFIXES, TEXT_SUFFIX)


class Sentence(NamedTuple):
    source: str
    line: int
    text: str


class Picture(NamedTuple):
    source: str
    file: DataFile


class Arrays(NamedTuple):
    """One batch."""

    source: str
    contents: Any  # a DataFile, or values as `bind_inputs` takes them
    rows: tuple[int, ...] | None = None  # those to use, if not all


Item = Sentence | Picture | Arrays


def items_in_files(files: Iterable[DataFile]) -> list[Item]:
    """Text is read at once. The others wait for their turn, so that many cost no more than one."""
    items: list[Item] = []
    for file in files:
        suffix = PurePath(file.name).suffix.lower()
        if suffix == TEXT_SUFFIX:
            contents = read_file(file)
            with naming([file.name]):
                items += _sentences(file.name, read_lines(contents))
        else:
            items.append((Picture if suffix in IMAGE_SUFFIXES else Arrays)(file.name, file))
    return items


def items_of(data: Any) -> tuple[list[Item], list[Path]]:
    """What a caller of the API gave, and the files among it.

    That is a path or one batch, or an iterable of paths, of sentences or of batches.
    """
    if isinstance(data, str | os.PathLike):
        data = [Path(data)]
    elif isinstance(data, Mapping) or (hasattr(data, "__array__") and not _holds_text(data)):
        data = [data]
    elif not isinstance(data, Iterable):
        raise InputError(f"Data is a path, arrays or sentences, not {type(data).__name__}.")
    # A generator may fill one buffer again and again.
    given = list(map(copy.deepcopy, data) if isinstance(data, Iterator) else data)
    if all(map(_is_path, given)):
        paths = paths_at(given)
        return items_in_files(data_files(paths)), paths
    if all(isinstance(each, str) for each in given):
        with naming(["the sentences"]):
            return [*_sentences("the sentences", given)], []
    if any(isinstance(each, str | os.PathLike) for each in given):
        raise InputError("Data is all paths, all sentences or all batches, and this is a mixture.")
    return [Arrays(f"batch {number}", each) for number, each in enumerate(given, 1)], []


def paths_at(places: Iterable[PathLike]) -> list[Path]:
    return [path for place in places for path in data_paths(place)]


def data_paths(place: PathLike) -> list[Path]:
    """A file, the data files in a folder, or those that a pattern such as `data/*.npz` matches."""
    try:
        path = Path(place).expanduser()
        if path.exists() or not glob.has_magic(str(path)):
            return input_files(path)
        found = map(Path, glob.iglob(str(path)))  # noqa: PTH207
        files = sorted(f for f in found if f.suffix.lower() in DATA_SUFFIXES and f.is_file())
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read {place}: {error}") from error
    if not files:
        raise InputError(f"No data file matches {place}.")
    return files


def _holds_text(array: Any) -> bool:
    """As a column of a table does."""
    return getattr(array, "ndim", 0) == 1 and all(isinstance(each, str) for each in array)


def _is_path(value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    return value.lower().endswith(DATA_SUFFIXES) or os.path.exists(value)  # noqa: PTH110


def _sentences(source: str, lines: Iterable[str]) -> list[Sentence]:
    stripped = enumerate((line.strip() for line in lines), 1)
    if sentences := [Sentence(source, number, text) for number, text in stripped if text]:
        return sentences
    raise InputError("There is no text in it. Give one sample a line.")
