"""Reading a run's inputs from files, and deciding which input each file is for."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ..model import MapType, required_inputs
from ..model.origin import PREPROCESSOR, TOKENIZER
from ..shapes import infer_shapes
from ..support.errors import InputError
from ..support.text import listing
from .bind import as_input, bind_inputs, by_position, find_inputs, input_names
from .formats import Budget, naming, read_json, read_npy, read_npz, read_tensor_proto
from .images import IMAGE_SUFFIXES, image_layout, read_image
from .preparation import AS_FOUND, Preparation

INPUT_SUFFIXES = (".npz", ".npy", ".pb", ".json", *IMAGE_SUFFIXES)
TEXT_SUFFIX = ".txt"


class _Entry(NamedTuple):
    file: str
    name: str | None  # of the input, where the file tells
    value: Any  # an image is still its bytes, since its size depends on the input

    @property
    def is_image(self) -> bool:
        return isinstance(self.value, bytes)


def read_inputs(
    model: ir.Model,
    files: Sequence[tuple[str, bytes]],
    *,
    partial: bool = False,
    preparation: Preparation = AS_FOUND,
) -> dict[str, Any]:
    """The inputs in these files, each given as its name and contents.

    A file of one tensor is for the input that it is named after, or else for the next one still
    without a value. With `partial`, inputs may be missing and types and shapes are not yet checked:
    pass the result to `generate_inputs` as `given`.
    """
    budget, by_name = Budget(), find_inputs(model)
    entries: list[_Entry] = []
    for file, contents in files:
        with naming([file]):
            entries += _entries(model, file, contents, budget)
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    # Named entries choose first, then images, which few inputs can take.
    for entry in sorted(entries, key=lambda entry: (entry.name is None, not entry.is_image)):
        with naming([entry.file]):
            declared = _input_for(model, by_name, entry, sources)
            sources[str(declared.name)] = entry.file
            values[str(declared.name)] = _value(model, declared, entry, budget, preparation)
    if partial:
        return values
    try:
        return bind_inputs(model, values)
    except InputError as error:
        at_fault = [file for name, file in sources.items() if f"'{name}'" in str(error)]
        with naming(at_fault or [file for file, _ in files]):
            raise


def read_in_turn(
    model: ir.Model, files: Sequence[tuple[str, bytes]], preparation: Preparation = AS_FOUND
) -> dict[str, tuple[int, Any]]:
    """Files that came one after another: by input, the position of its file, and its value.

    A later file replaces what an earlier one gave. As with `partial`, nothing is checked yet.
    """
    budget, by_name = Budget(), find_inputs(model)
    given: dict[str, tuple[int, Any]] = {}
    for position, (file, contents) in enumerate(files):
        with naming([file]):
            own: dict[str, str] = {}
            for entry in _entries(model, file, contents, budget):
                takes_room = entry.name is None and any(
                    value.name not in given for value in required_inputs(model)
                )
                taken = dict.fromkeys(given, "") if takes_room else own
                declared = _input_for(model, by_name, entry, taken)
                own[str(declared.name)] = file
                given[str(declared.name)] = (
                    position,
                    _value(model, declared, entry, budget, preparation),
                )
    return given


def reading_rank(model: ir.Model, file: str) -> tuple[bool, bool]:
    """Sorts files that came together, so that in turn they go where `read_inputs` puts them."""
    path = PurePath(file.lower())
    is_named = any(value.name == PurePath(file).stem for value in model.graph.inputs)
    return not (is_named or path.suffix in (".npz", ".json")), path.suffix not in IMAGE_SUFFIXES


def input_files(source: Path) -> list[Path]:
    """Of a folder: its arrays and images, or else its text, or else its subfolders' images."""
    if not source.is_dir():
        return [source]
    for pattern, suffixes in (("*", INPUT_SUFFIXES), ("*", [TEXT_SUFFIX]), ("*/*", IMAGE_SUFFIXES)):
        files = [
            file
            for file in source.glob(pattern)
            if file.suffix.lower() in suffixes
            and file.name not in (TOKENIZER, PREPROCESSOR)
            and not re.fullmatch(r"output_\d+\.pb|\..*", file.name)
        ]
        if files:
            # Padded numbers put input_2 before input_10.
            return sorted(files, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(12), str(f)))
    raise InputError(f"The folder {source} holds no input files.")


def _entries(model: ir.Model, file: str, contents: bytes, budget: Budget) -> list[_Entry]:
    path = PurePath(file)
    suffix = path.suffix.lower()
    names = {value.name for value in model.graph.inputs}
    name = path.stem if path.stem in names else None
    if suffix == ".npy":
        return [_Entry(file, name, read_npy(io.BytesIO(contents), "It", budget))]
    if suffix == ".pb":
        stored_name, array = read_tensor_proto(contents, budget)
        return [_Entry(file, stored_name if stored_name in names else name, array)]
    if suffix in IMAGE_SUFFIXES:
        return [_Entry(file, name, contents)]
    if suffix == ".npz":
        named = _with_maps(model, read_npz(contents, budget))
        # These are the keys that `numpy.savez` gives to arrays passed by position.
        if list(named) == [f"arr_{i}" for i in range(len(named))] and names.isdisjoint(named):
            return [_Entry(file, None, array) for array in named.values()]
    elif suffix == ".json":
        parsed = read_json(contents)
        if name is not None and not (isinstance(parsed, dict) and parsed.keys() & names):
            return [_Entry(file, name, parsed)]
        named = parsed if isinstance(parsed, dict) else by_position(model, parsed)
    else:
        raise InputError("Inputs are read from .npz, .npy, .pb, .json, .txt and image files.")
    return [_Entry(file, key, value) for key, value in named.items()]


def _with_maps(model: ir.Model, named: dict[str, Any]) -> dict[str, Any]:
    """A map is saved as two arrays, NAME/keys and NAME/values."""
    for value in model.graph.inputs:
        parts = f"{value.name}/keys", f"{value.name}/values"
        if isinstance(value.type, MapType) and named.keys() >= set(parts):
            keys, items = (named.pop(part).ravel().tolist() for part in parts)
            if len(keys) != len(items):
                raise InputError(f"The arrays {listing(parts)} are not equally long.")
            named[str(value.name)] = dict(zip(keys, items, strict=True))
    return named


def _input_for(
    model: ir.Model, by_name: Mapping[str, ir.Value], entry: _Entry, sources: dict[str, str]
) -> ir.Value:
    if entry.name in sources:
        raise InputError(f"The input '{entry.name}' is also given by {sources[entry.name]}.")
    if entry.name is not None:
        return (by_name if entry.name in by_name else find_inputs(model, [entry.name]))[entry.name]
    inputs = required_inputs(model)
    free = [value for value in inputs if value.name not in sources]
    if not free:
        raise InputError(f"No input is left for it. The model takes {input_names(inputs)}.")
    return next((value for value in free if entry.is_image and image_layout(value)), free[0])


def _value(
    model: ir.Model, declared: ir.Value, entry: _Entry, budget: Budget, preparation: Preparation
) -> Any:
    if entry.is_image:
        steps = preparation.steps_for(model)
        return read_image(infer_shapes(model), declared, entry.value, budget, steps)
    value = as_input(declared, entry.value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "V" and declared.dtype:
        # NumPy saves bfloat16 and the like as plain bytes.
        wanted = declared.dtype.numpy()
        if wanted.kind == "V" and value.dtype == np.dtype(f"V{wanted.itemsize}"):
            return value.view(wanted)
    return value
