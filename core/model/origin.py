"""The files that a model was opened from, so that no output takes their place."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import onnx_ir as ir

from ..support.files import PathLike, is_same_file, refuse_to_overwrite

TOKENIZER, PREPROCESSOR = "tokenizer.json", "preprocessor_config.json"  # which may lie with it
_KEY = "origin"  # in the main graph's `meta`, which a clone keeps


class Origin(NamedTuple):
    model: Path | None = None
    weights: tuple[Path, ...] = ()
    # For a model of the hub, the files in its folder and then in the one above: OWNER/REPO@COMMIT,
    # and the path there.
    hub_neighbours: tuple[tuple[str, PurePosixPath], ...] = ()

    def is_at(self, path: PathLike) -> bool:
        return self.model is not None and is_same_file(path, self.model)

    def has_weights_in(self, path: PathLike) -> bool:
        return any(is_same_file(path, file) for file in self.weights)


def set_origin(model: ir.Model, file: Path, weights: Iterable[Path]) -> None:
    model.graph.meta[_KEY] = Origin(file.absolute(), tuple(each.absolute() for each in weights))


def set_hub_origin(model: ir.Model, repository: str, file: PurePosixPath, paths: list[str]) -> None:
    others = [PurePosixPath(path) for path in paths]
    near = [path for folder in file.parents[:2] for path in others if path.parent == folder]
    model.graph.meta[_KEY] = Origin(hub_neighbours=tuple((repository, path) for path in near))


def origin_of(model: ir.Model) -> Origin:
    origin: Origin = model.graph.meta.get(_KEY, Origin())
    return origin


def protect_weights(model: ir.Model, output: PathLike) -> None:
    refuse_to_overwrite(output, origin_of(model).weights, "the model's weights")


def protect_files(model: ir.Model, output: PathLike) -> None:
    """For an output that is no model, and so cannot stand in for this one."""
    file = origin_of(model).model
    refuse_to_overwrite(output, [file] if file else [], "the model")
    protect_weights(model, output)
