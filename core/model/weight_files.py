"""Where external weights come from: a folder, or the files of an upload."""

from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

import numpy as np

from ..support.errors import ModelError
from .stored import HELD_FROM_BYTES, HeldFile, RawData

# The bytes at a location inside the model's folder, or None when there is no such file.
WeightFiles = Callable[[PurePosixPath], RawData | None]


def no_files(location: PurePosixPath) -> None:
    return None


def read_weights_file(path: Path) -> RawData:
    if path.stat().st_size < HELD_FROM_BYTES:
        return np.fromfile(path, np.uint8)
    with path.open("rb") as stream:
        return HeldFile(path, stream).whole()


def in_folder(folder: Path, link_targets: list[Path]) -> WeightFiles:
    """A link may lead within the folder, or into one of `link_targets`."""
    allowed = [folder.resolve(), *link_targets]

    def read(location: PurePosixPath) -> RawData | None:
        if not (folder / location).is_file():
            return None
        path = (folder / location).resolve()
        if not any(map(path.is_relative_to, allowed)):
            raise ModelError(
                f"Its weights file '{location}' is a link to outside the model's folder. "
                "Put a copy of the file in its place."
            )
        return read_weights_file(path)

    return read


def stores_of(model_file: Path, folder: Path) -> list[Path]:
    """The folders in which a cache keeps the files that it links to.

    Not any folder: a link in a stranger's archive would put a private file into the saved model.
    """
    stores = [model_file.resolve().parent] if model_file.is_symlink() else []
    # The Hugging Face cache has REPO/snapshots/COMMIT, REPO/blobs, and blobs that all repos share.
    for above in folder.resolve().parents:
        if above.name == "snapshots":
            stores += [above.parent / "blobs", above.parent.parent / "blobs"]
    return stores


def among_uploads(uploads: Mapping[str, bytes]) -> WeightFiles:
    """A browser drops a file's folder, so a bare name may stand for one location, and only one."""
    taken_for: dict[str, PurePosixPath] = {}

    def read(location: PurePosixPath) -> RawData | None:
        name = str(location) if str(location) in uploads else location.name
        if name not in uploads:
            return None
        if (other := taken_for.setdefault(name, location)) != location:
            raise ModelError(
                f"It has weights in both '{other}' and '{location}', and an upload does not say "
                f"which folder '{name}' came from. Open the model by its path, or save it with "
                "its weights in one file."
            )
        return np.frombuffer(uploads[name], np.uint8)

    return read
