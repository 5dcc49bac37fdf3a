"""From what a user gave to samples. Inputs can also be one set that is spread over files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import onnx_ir as ir

from ..model import required_inputs
from ..support.errors import InputError
from ..support.files import DataFile, PathLike, data_files
from .bind import bind_inputs
from .files import TEXT_SUFFIX, read_inputs
from .formats import Budget, read_file
from .images import IMAGE_SUFFIXES
from .items import items_of, paths_at
from .preparation import AS_FOUND, Preparation
from .samples import NO_SAMPLES, Samples

OWN_INPUTS = "your own inputs"


def are_samples(model: ir.Model, names: Sequence[str]) -> bool:
    """Whether files of these names hold samples. Otherwise each holds a part of one set."""
    suffixes = {PurePath(name).suffix.lower() for name in names}
    has_one_input = len(required_inputs(model)) == 1
    return TEXT_SUFFIX in suffixes or (has_one_input and set() < suffixes <= set(IMAGE_SUFFIXES))


def one_set(model: ir.Model, inputs: Any) -> Samples:
    return Samples.of_arrays(model, [bind_inputs(model, inputs)], OWN_INPUTS)


def own_inputs(model: ir.Model, inputs: Samples | Mapping[str, Any] | None) -> Samples:
    if inputs is None:
        return NO_SAMPLES
    return inputs if isinstance(inputs, Samples) else one_set(model, inputs)


def inputs_in_files(
    model: ir.Model, files: Sequence[DataFile], preparation: Preparation
) -> Samples:
    names = [file.name for file in files]
    # Each .npz holds a whole set, unless the sets need each other.
    if len(files) > 1 and all(name.lower().endswith(".npz") for name in names):
        with suppress(InputError):
            (samples := Samples.of_files(model, files))[0]
            return samples
    if are_samples(model, names):
        return Samples.of_files(model, files, preparation)
    contents, budget = [], Budget()
    for file in files:
        contents.append((file.name, read_file(file)))
        budget.spend(file.name, len(contents[-1][1]))
    return one_set(model, read_inputs(model, contents, preparation=preparation))


def inputs_at(
    model: ir.Model, places: Sequence[PathLike], preparation: Preparation = AS_FOUND
) -> Samples:
    """Each place is a file, a folder or a pattern."""
    paths = paths_at(places)
    for path in filter(Path.is_file, paths):
        Budget().spend(str(path), path.stat().st_size)
    return inputs_in_files(model, data_files(paths), preparation) if paths else NO_SAMPLES


def given_inputs(
    model: ir.Model, given: Any, preparation: Preparation
) -> tuple[Samples, list[Path]]:
    """What a caller of the API gave as `inputs`, and the files among it."""
    if isinstance(given, Samples | Mapping | None):
        return own_inputs(model, given), []
    if isinstance(given, list | tuple) and not any(isinstance(e, str | os.PathLike) for e in given):
        with suppress(InputError):  # values by position, or else batches
            return one_set(model, given), []
    items, paths = items_of(given)
    if not items:
        raise InputError("The inputs hold no sample.")
    samples = (
        inputs_at(model, paths, preparation) if paths else Samples.of(model, items, preparation)
    )
    return samples, paths


def given_calibration(
    model: ir.Model, given: Any, preparation: Preparation
) -> tuple[Samples, list[Path]]:
    """What a caller of the API gave as `calibration`, and the files among it."""
    if isinstance(given, Samples):
        return given, []
    items, paths = items_of(given)
    if isinstance(given, Iterator) and not items:
        raise InputError("The calibration data is an iterator that gave nothing. Is it used up?")
    return Samples.of(model, items, preparation), paths
