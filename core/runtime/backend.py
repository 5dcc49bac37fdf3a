"""ONNX's Backend interface: `prepare(model).run(inputs)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ..model import from_proto, required_inputs
from ..support.errors import InputError, RunError
from .plan import Plan


class PasslensRep(BackendRep):
    def __init__(self, proto: onnx.ModelProto) -> None:
        self._model = from_proto(proto)
        self._plan = Plan(self._model)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Inputs are a mapping, a list in the graph's order, or a lone array."""
        if not isinstance(inputs, Mapping):
            inputs = self._by_name([inputs] if isinstance(inputs, np.ndarray) else inputs)
        results = self._plan.run(inputs)
        names = [str(value.name) for value in self._model.graph.outputs]
        return namedtupledict("Outputs", names)(*(results[name] for name in names))

    def _by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        declared = list(self._model.graph.inputs)
        if len(values) != len(declared):
            declared = required_inputs(self._model)
        if len(values) != len(declared):
            raise InputError(f"The model takes {len(declared)} inputs, not {len(values)}.")
        return {str(d.name): value for d, value in zip(declared, values, strict=True)}


class PasslensBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PasslensRep:
        if not cls.supports_device(device):
            raise RunError(f"The NumPy runtime runs on the CPU, not on '{device}'.")
        return PasslensRep(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the opset `opset_version` or else the newest."""
        names = [name for name in node.input if name]
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [untyped(name) for name in dict.fromkeys(names)],
            [untyped(name) for name in node.output if name],
        )
        version = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        opsets = [onnx.helper.make_opsetid(node.domain, version)]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise InputError(f"The node takes {len(names)} inputs, not {len(inputs)}.")
            inputs = dict(zip(names, inputs, strict=True))
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=opsets), device).run(inputs)


is_compatible = PasslensBackend.is_compatible
prepare = PasslensBackend.prepare
run_model = PasslensBackend.run_model
run_node = PasslensBackend.run_node
supports_device = PasslensBackend.supports_device
