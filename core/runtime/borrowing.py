"""Running a single node on onnxruntime, where nothing of ours or of ONNX can."""

import re
from dataclasses import dataclass, field
from typing import Any

import onnx

from .fallback import Fallback, type_of
from .values import as_value

# The parts of onnxruntime's optimiser that change results by more than float rounding.
INEXACT_TRANSFORMERS = (
    "DoubleQDQPairsRemover",  # merges unequal quantize pairs
    "WeightBiasQuantization",  # rounds the float weights of a layer between such pairs
    "QDQSelectorActionTransformer",  # computes in 8 bits what the model computes in floats
)


def open_session(model: bytes, threads: int, optimise: bool = False) -> Any:
    """A session that runs the nodes as they are, or optimised in ways that keep the results."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Idle threads that spin would take the cores from NumPy and from the next session.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model,
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
        disabled_optimizers=INEXACT_TRANSFORMERS,
    )


def complaint_in(error: Exception) -> str:
    """The end of onnxruntime's message, without its codes and the paths of its source files."""
    text = str(error).strip().split("\n")[0].split(" : ", 3)[-1]
    return re.sub(r" node with name ''", "", text)[-160:].rstrip(". ")


@dataclass
class Borrowed(Fallback):
    """Keeps the session for the latest types of its inputs."""

    _latest: tuple[bytes, Any] | None = field(default=None, init=False)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        proto = self._proto(inputs)
        feeds = {name: value for name, value in zip(proto.input, inputs, strict=True) if name}
        names = [name for name in proto.output if name]
        typed = [onnx.helper.make_value_info(name, type_of(x)) for name, x in feeds.items()]
        for declared in (each for each in typed if each.type.HasField("tensor_type")):
            declared.type.tensor_type.ClearField("shape")
        results = [onnx.ValueInfoProto(name=name) for name in names]
        graph = onnx.helper.make_graph([proto], "node", typed, results)
        opsets = [onnx.helper.make_opsetid(*opset) for opset in self.opsets.items()]
        model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)
        serialized, latest = model.SerializeToString(), self._latest
        try:
            if latest is None or latest[0] != serialized:
                latest = self._latest = serialized, open_session(serialized, threads=1)
            by_name = dict(zip(names, latest[1].run(None, feeds), strict=True))
        except Exception as error:  # its errors have no common base class
            raise ValueError(f"onnxruntime says: {complaint_in(error)}") from error
        return tuple(as_value(by_name.get(name)) for name in proto.output)
