"""Running a model on calibration batches, one at a time."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import NO_SAMPLES, Batch, Samples, generate_inputs
from ..model import constant_tensor, required_inputs
from ..model.graphs import nested_nodes
from ..ops import Trait, is_kind
from ..runtime import NodeRun, Plan
from ..shapes import Bounds, bound_shapes, infer_shapes
from ..support.errors import InputError, RunError
from ..support.text import format_shape
from .distribution import Distribution
from .operators import is_observer
from .parameters import Array

Progress = Callable[[str, float], None]
# A tensor by its producer's id and its position there. Observers change names, and no id.
_TensorId = tuple[str, int | None]

GENERATED_BATCHES = 2
_PROMPTS, _PROMPT_TOKENS = 16, 64
_PROGRESS_STEPS = 20  # for each batch


def or_generated(model: ir.Model, samples: Samples) -> Samples:
    made = (generate_inputs(model, seed=seed) for seed in range(GENERATED_BATCHES))
    return samples or Samples.of_arrays(model, made, "generated inputs")


def generated_tokens(model: ir.Model) -> Samples:
    """A batch of random prompts. None for a model that reads floats, whose range is not known."""
    shapes = infer_shapes(model)
    caches = {cache.given for cache in shapes.decoder.caches} if shapes.decoder else set()
    inputs = [value for value in required_inputs(model) if value not in caches]
    if not inputs or any(not value.dtype or value.dtype.is_floating_point() for value in inputs):
        return NO_SAMPLES
    symbols = bound_shapes(model, shapes, Bounds(_PROMPTS, _PROMPT_TOKENS)).symbols
    sizes = {name: symbols[name].max or 1 for name in shapes.input_symbols}
    sizes |= shapes.decoder.step(0, _PROMPT_TOKENS) if shapes.decoder else {}
    for wanted in (sizes, {}):
        with suppress(RunError):
            batch = generate_inputs(model, sizes=wanted)
            return Samples.of_arrays(model, [batch], "generated inputs")
    return NO_SAMPLES


def checked_batches(samples: Samples) -> Iterator[Batch]:
    """Raises InputError, naming the file and the input, for data that cannot calibrate."""
    for batch in samples:
        for name, value in batch.inputs.items():
            for array in value if isinstance(value, list) else [value]:
                if isinstance(array, np.ndarray) and (fault := _fault(array, batch.inputs)):
                    raise InputError(f"{batch.source}: The input '{name}' {fault}.")
        yield batch


def _fault(array: Array, batch: dict[str, Any]) -> str | None:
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


def calibrate(
    model: ir.Model,
    samples: Samples,
    watch: Callable[[NodeRun], None],
    progress: Progress,
) -> None:
    """Run the model on each batch, or on generated ones, and show `watch` every node."""
    count = len(samples) or GENERATED_BATCHES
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
        for batch in checked_batches(samples) if samples else or_generated(model, samples):
            where = f" on {batch.source}"
            plan.run(batch.inputs, hook=hook)
            done, where = done + 1, ""
    except RunError as error:
        raise InputError(f"Calibration has to run the model, and failed{where}. {error}") from error


def input_distributions(
    model: ir.Model,
    nodes: Collection[ir.Node],
    samples: Samples,
    progress: Progress,
    memo: dict[Any, Any] | None = None,
) -> dict[ir.Node, Distribution]:
    """What each of these nodes reads as its first input.

    `memo` belongs to one float model. With it, a run also records the tensors that another
    blocklist could ask for, and a later call runs nothing.
    """
    known: dict[_TensorId, Distribution] = {}
    if memo is not None:
        known = memo.setdefault(("distributions", samples.key), known)
    ids = {node: _tensor_id(node.inputs[0]) for node in nodes}
    # By tensor, the node and the input at which it is recorded.
    places = {tensor: (node, 0) for node, tensor in ids.items() if tensor not in known}
    if places and memo is not None:
        places = {t: place for t, place in _observable(model) if t not in known} | places
    seen = {tensor: Distribution() for tensor in places}
    watched: dict[ir.Node, list[tuple[int, Distribution]]] = {}
    for tensor, (node, index) in places.items():
        watched.setdefault(node, []).append((index, seen[tensor]))

    def watch(event: NodeRun) -> None:
        for index, distribution in watched.get(event.node, ()):
            value = [*event.inputs, *event.outputs][index]
            if isinstance(value, np.ndarray) and value.dtype == np.float32:
                distribution.add(value)

    if seen:
        calibrate(model, samples, watch, progress)
    known.update(seen)  # only now, since a run can be cancelled
    return {node: known[tensor] for node, tensor in ids.items()}


def _tensor_id(value: ir.Value | None) -> _TensorId:
    assert value is not None
    if (maker := value.producer()) is None:
        # An input of a body goes by one of that body's nodes, as two bodies can share a name.
        nodes = (node for node in value.graph or () if not is_observer(node))
        return f"{next((node.name for node in nodes), '')} {value.name}", None
    if is_observer(maker):
        return _tensor_id(maker.inputs[0])
    return str(maker.name), value.index()


def _observable(model: ir.Model) -> Iterator[tuple[_TensorId, tuple[ir.Node, int]]]:
    """The tensors around int8 kernels. An index counts a node's inputs, and then its outputs."""
    for node in nested_nodes(model.graph):
        for value in (*node.inputs, *node.outputs) if is_kind(node, Trait.INT8_KERNEL) else ():
            if value is None or constant_tensor(value) is not None:
                continue
            # At its producer, as a reader may sit in a branch or a loop.
            place = value.producer() or node
            yield _tensor_id(value), (place, [*place.inputs, *place.outputs].index(value))
