"""The model that onnxruntime's optimiser makes of ours, worked out in a child process."""

import re
import tempfile
from pathlib import Path
from typing import Literal

import onnx_ir as ir

from ..model import all_graphs, all_nodes, constant_tensor, make_tensor
from ..model.graphs import defined_values
from ..model.load import load_file
from ..model.tensors import missing_files
from ..runtime.sessions import complaint_in
from ..support.errors import ModelError, RunError
from ..support.text import listing
from .handover import crash_site, hand_over
from .worker import CrashError, Progress, call_in_worker, report

# Its higher levels lay tensors out for one processor, so their result is no model to keep.
Level = Literal["basic", "extended"]

_GIVEN, _OPTIMISED = "given.onnx", "optimised.onnx"


def optimised_by_onnxruntime(model: ir.Model, level: Level, progress: Progress) -> ir.Model:
    """It shares the weights that are unchanged. Raises RunError if onnxruntime cannot do it."""
    if files := missing_files(model):
        raise RunError(f"onnxruntime needs the weights, and {listing(files)} is missing.")
    with tempfile.TemporaryDirectory(prefix="passlens-", ignore_cleanup_errors=True) as name:
        folder = Path(name)

        def attempt(source: Path) -> str | None:
            return call_in_worker(_optimise, source, level, progress=progress)

        hand_over(model, folder / _GIVEN)
        try:
            refusal = attempt(folder / _GIVEN)
        except CrashError as crash:
            raise RunError(f"{crash}{crash_site(model, folder, attempt)}") from None
        if refusal is not None:
            raise RunError(_worded(refusal, model))
        try:
            result = load_file(folder / _OPTIMISED)
        except ModelError as error:
            raise RunError(f"onnxruntime wrote an invalid model. {error}") from error
        _take_weights_off_disk(result, model)
    return result


def are_equal(first: ir.TensorProtocol | None, second: ir.TensorProtocol | None) -> bool:
    """Bit for bit. None equals nothing."""
    if first is None or second is None:
        return False
    if first is second:
        return True
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    if first.dtype is ir.DataType.STRING:
        return bool(first.numpy().tolist() == second.numpy().tolist())
    return first.tobytes() == second.tobytes()


def _take_weights_off_disk(result: ir.Model, model: ir.Model) -> None:
    values = (value for graph in all_graphs(model) for value in defined_values(graph))
    ours = {value.name: value.const_value or constant_tensor(value) for value in values}
    for graph in all_graphs(result):
        for name, weight in graph.initializers.items():
            assert weight.const_value is not None
            if are_equal(ours.get(name), weight.const_value):
                weight.const_value = ours[name]
            else:
                weight.const_value = make_tensor(weight.const_value.numpy().copy(), name)


def _worded(refusal: str, model: ir.Model) -> str:
    """onnxruntime names the node in quotes or in brackets, and often far from the end."""
    nodes = {node.name: node for node in all_nodes(model)}
    named = re.findall(r"""(?i)(?:node|name),? ?[:'"(]+([^'"()]+)""", refusal)
    node = next((nodes[name] for name in named if name in nodes), None)
    where = f"the {node.op_type} '{node.name}'" if node else "the model"
    return f"onnxruntime refuses {where}: {complaint_in(RunError(refusal))}."


def _optimise(source: Path, level: Level) -> str | None:
    """Runs in the child. Gives onnxruntime's message if it refuses."""
    import onnxruntime

    report(doing="optimising the model")
    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = getattr(levels, f"ORT_ENABLE_{level.upper()}")
    options.optimized_model_filepath = str(source.with_name(_OPTIMISED))
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    # One file holds at most 2 GB.
    weights_file = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(weights_file, "optimised.data")
    options.add_session_config_entry("session.disable_prepacking", "1")  # nothing will run
    try:
        onnxruntime.InferenceSession(
            source, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # its errors have no common base class
        return str(error).replace(f"Load model from {source} failed:", "")
    return None
