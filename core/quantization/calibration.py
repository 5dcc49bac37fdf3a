"""Reading calibration batches, and running a model on them one at a time."""

import glob
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import INPUT_SUFFIXES, generate_inputs, read_inputs
from ..runtime import NodeRun, Plan
from ..support.errors import InputError, RunError
from ..support.files import DataFile
from ..support.text import format_shape
from .distribution import Distribution
from .parameters import Array

Batch = dict[str, Any]
Progress = Callable[[str, float], None]

GENERATED_BATCHES = 2
# The error of a lossy pass is measured on this many batches, since each one's results are kept.
MEASURED_BATCHES = 4
_PROGRESS_STEPS = 20  # for each batch


def batch_paths(pattern: str) -> list[Path]:
    """A file, the input files in a folder, or those that a pattern such as `data/*.npz` matches."""
    try:
        path = Path(pattern).expanduser()
        if path.is_file():
            return [path]
        found = path.iterdir() if path.is_dir() else map(Path, glob.iglob(str(path)))  # noqa: PTH207
        files = sorted(f for f in found if f.suffix.lower() in INPUT_SUFFIXES and f.is_file())
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot read {pattern}: {error}") from error
    if not files:
        raise InputError(f"There are no calibration files at {pattern}.")
    return files


def read_batch(model: ir.Model, file: DataFile) -> Batch:
    """Raises InputError, naming the file and the input, for data that cannot calibrate."""
    try:
        contents = file.read()
    except OSError as error:
        raise InputError(f"Cannot read {file.name}: {error.strerror}.") from error
    batch = read_inputs(model, [(file.name, contents)])
    for name, value in batch.items():
        for array in value if isinstance(value, list) else [value]:
            if isinstance(array, np.ndarray) and (fault := _fault(array, batch)):
                raise InputError(f"{file.name}: The input '{name}' {fault}.")
    return batch


def _fault(array: Array, batch: Batch) -> str | None:
    if array.dtype.kind in "fV" and np.isnan(array).any():
        return f"holds NaN, first at {np.argwhere(np.isnan(array))[0].tolist()}"
    # An additive mask may hold -inf.
    if array.dtype.kind in "fV" and (array == np.inf).any():
        return f"holds infinity, first at {np.argwhere(array == np.inf)[0].tolist()}"
    # Beside other data, an empty inner axis or list of indices is real, as in a decoder's cache.
    has_data = any(getattr(value, "size", 1) for value in batch.values())
    is_index_list = array.ndim == 1 and array.dtype.kind in "iu"
    if not has_data or (array.shape[:1] == (0,) and not is_index_list):
        return f"has no rows: its shape is {format_shape(array.shape)}"
    return None


def batches(model: ir.Model, files: Sequence[DataFile]) -> Iterator[tuple[str, Batch]]:
    """Each file's name and batch, read only when its turn comes; with no files, generated ones."""
    for file in files:
        yield file.name, read_batch(model, file)
    for seed in range(0 if files else GENERATED_BATCHES):
        yield "generated inputs", generate_inputs(model, seed=seed)


def calibrate(
    model: ir.Model,
    files: Sequence[DataFile],
    watch: Callable[[NodeRun], None],
    progress: Progress,
) -> None:
    """Run the model on each batch, and show `watch` every node."""
    count = len(files) or GENERATED_BATCHES
    nodes = list(model.graph)
    stride = max(len(nodes) // _PROGRESS_STEPS, 1)
    milestones = {node: at / len(nodes) for at, node in enumerate(nodes) if at % stride == 0}
    done, where = 0, ""

    def hook(event: NodeRun) -> None:
        watch(event)
        if (share := milestones.get(event.node)) is not None:
            progress(f"Calibrating on batch {done + 1} of {count}", (done + share) / count)

    try:
        plan = Plan(model)
        for name, batch in batches(model, files):
            where = f" on {name}"
            plan.run(batch, hook=hook)
            done, where = done + 1, ""
    except RunError as error:
        raise InputError(f"Calibration has to run the model, and failed{where}. {error}") from error


def input_distributions(
    model: ir.Model, nodes: Collection[ir.Node], files: Sequence[DataFile], progress: Progress
) -> dict[ir.Node, Distribution]:
    """What each of these nodes reads as its first input."""
    seen = {node: Distribution() for node in nodes}

    def watch(event: NodeRun) -> None:
        if event.node in seen:
            seen[event.node].add(event.inputs[0])

    if seen:
        calibrate(model, files, watch, progress)
    return seen
