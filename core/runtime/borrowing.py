"""Running a single node on onnxruntime, where nothing of ours or of ONNX can."""

from dataclasses import dataclass, field
from typing import Any

import onnx

from ..support.errors import RunError
from .fallback import Fallback, type_of
from .sessions import Session, complaint_in
from .values import as_value


@dataclass
class Borrowed(Fallback):
    """Keeps the session for the latest types of its inputs."""

    _latest: tuple[bytes, Session] | None = field(default=None, init=False)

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
            if latest is None or latest[0] != serialized or not latest[1].is_open:
                latest = self._latest = serialized, Session(serialized, threads=1)
            by_name = dict(zip(names, latest[1].run(feeds), strict=True))
        except RunError as error:
            raise ValueError(f"onnxruntime says: {complaint_in(error)}") from error
        return tuple(as_value(by_name.get(name)) for name in proto.output)
