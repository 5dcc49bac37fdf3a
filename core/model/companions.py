"""Files that are published with a model, such as its tokenizer.json."""

import os
import re
from pathlib import Path

import onnx_ir as ir

from ..support.errors import InputError
from ..support.files import DataFile, PathLike, data_files
from .hub import HUB, fetch_from_hub
from .origin import origin_of

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w./-]+)?")


def find_companion(model: ir.Model, filename: str) -> DataFile | None:
    """In the model's folder or the one above, as exporters put the model itself under onnx/."""
    origin = origin_of(model)
    for repository, path in origin.hub_neighbours:
        if path.name == filename:
            return DataFile(filename, fetch_from_hub(repository, str(path)).read_bytes)
    for folder in origin.model.parents[:2] if origin.model else ():
        if (folder / filename).is_file():
            return DataFile(filename, (folder / filename).read_bytes)
    return None


def is_hub_name(place: PathLike) -> bool:
    """`hub:OWNER/REPO`, or `OWNER/REPO` where no file or folder has that name."""
    text = os.fspath(place)
    could_be = _REPOSITORY.fullmatch(text) and not text.lower().endswith(".json")
    return text.startswith(HUB) or bool(could_be and not os.path.exists(text))  # noqa: PTH110


def locate_companion(place: PathLike, filename: str) -> Path:
    """`place` is the file, its folder, or a repository of the hub."""
    if is_hub_name(place):
        return fetch_from_hub(os.fspath(place).removeprefix(HUB), filename)
    if not os.path.isdir(place):  # noqa: PTH112 (never raises)
        return Path(place)
    if not Path(place, filename).is_file():
        raise InputError(f"The folder {place} holds no {filename}.")
    return Path(place, filename)


def open_companion(place: PathLike, filename: str) -> DataFile:
    return data_files([locate_companion(place, filename)])[0]
