"""Saving a model with its weights in a file beside it.

Two files cannot be replaced in one step. So the weights go under a name that nothing uses, and then
the model that names them takes its place: at each instant, every model on disk has its own weights.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path

import onnx
import onnx_ir as ir

from ..support.errors import PasslensError
from ..support.files import link_over, unwinding_when_killed, write_whole
from .load import load_file
from .origin import Origin, origin_of
from .wire import Weights, model_chunks, raw_chunks

# So that a runtime can map each weight.
_ALIGNMENT = 4096


def save_external(model: ir.Model, skeleton: onnx.ModelProto, weights: Weights, path: Path) -> None:
    """The weights end in `NAME.data`, or in `NAME.1.data` if that may be another model's."""
    real, origin = Path(os.path.realpath(path)), origin_of(model)
    # A reader looks beside the name that it was given, which for a link may be in either folder.
    folders = list(dict.fromkeys([real.parent, Path(os.path.realpath(path.parent))]))
    data, *links = _unused_names(path.name, folders, origin)
    old = None if links else _weights_to_replace(real, path.name, origin)

    def write_model(location: Path) -> None:
        with write_whole(path) as stream:
            stream.writelines(model_chunks(_pointing_at(location.name, skeleton, weights), {}))

    with _watching(real) as is_replaced:
        try:
            with write_whole(data, like=old or real) as stream:
                for raw in weights.values():
                    stream.write(bytes(-stream.tell() % _ALIGNMENT))
                    stream.writelines(raw_chunks(raw))
            for link in links:
                link.symlink_to(os.path.relpath(data, link.parent))
            write_model(data)
        except BaseException:
            for file in () if is_replaced() else (data, *links):
                with suppress(OSError):
                    file.unlink()
            raise
    if old:
        # The model is saved. If this fails, as it does without hard links, it keeps the other name.
        with _watching(real) as is_replaced, suppress(OSError, PasslensError):
            try:
                link_over(data, old)
                write_model(old)
            finally:
                if is_replaced():
                    data.unlink()


def _unused_names(stem: str, folders: list[Path], origin: Origin) -> list[Path]:
    """One name in each folder. A weights file that is missing still has a claim to its name."""
    number = 0
    while True:
        name = f"{stem}.{number}.data" if number else f"{stem}.data"
        files = [folder / name for folder in folders]
        if not any(os.path.lexists(file) or origin.has_weights_in(file) for file in files):
            return files
        number += 1


def _weights_to_replace(replaced: Path, stem: str, origin: Origin) -> Path | None:
    """What an earlier save wrote for the model in this place, unless the input needs it."""
    try:
        files = origin_of(load_file(replaced)).weights
    except PasslensError:
        return None
    # Under a second name, the original would outlive its replacement.
    is_in_place = origin.is_at(replaced) and replaced.stat().st_nlink == 1
    for file in files:
        is_ours = re.fullmatch(rf"{re.escape(stem)}(\.\d+)?\.data", file.name)
        is_beside = file.parent == replaced.parent and file.is_file() and not file.is_symlink()
        if is_ours and is_beside and (is_in_place or not origin.has_weights_in(file)):
            return file
    return None


@contextmanager
def _watching(file: Path) -> Iterator[Callable[[], bool]]:
    """Tells whether the file has been replaced. A flag could lag behind when a signal comes."""

    def identity() -> int | None:
        return file.stat().st_ino if os.path.exists(file) else None  # noqa: PTH110 (never raises)

    before = identity()
    with unwinding_when_killed():
        yield lambda: identity() != before


def _pointing_at(location: str, skeleton: onnx.ModelProto, weights: Weights) -> onnx.ModelProto:
    model, offset = deepcopy(skeleton), 0
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, raw in weights.items():
        offset += -offset % _ALIGNMENT
        tensors[name].data_location = onnx.TensorProto.EXTERNAL
        for key, entry in {"location": location, "offset": offset, "length": raw.nbytes}.items():
            tensors[name].external_data.add(key=key, value=str(entry))
        offset += raw.nbytes
    return model
