"""The scale and zero point of a quantized tensor, read from the nodes around it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ...model import constant_array
from ...ops.schemas import input_named, quantization_inputs


@dataclass(frozen=True, eq=False)
class Quantization:
    """One element each for a whole tensor, and more for a channel or a block each."""

    scale: NDArray[Any]
    zero_point: NDArray[Any]

    def to_json(self) -> dict[str, Any]:
        if self.scale.size == 1:
            return {"scale": self.scale.item(), "zero_point": int(self.zero_point.flat[0])}
        if self.scale.ndim > 1:  # one for each block, which can run to millions
            return {"quantization": str(self)}
        return {"scale": self.scale.tolist(), "zero_point": self.zero_point.astype(int).tolist()}

    def __str__(self) -> str:
        return f"scale {_spread(self.scale)}, zero point {_spread(self.zero_point)}"


def _spread(values: NDArray[Any]) -> str:
    low, high = float(values.min()), float(values.max())
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


def quantization_of(value: ir.Value) -> Quantization | None:
    places: list[tuple[ir.Node, int | None]] = list(value.uses())
    if (producer := value.producer()) is not None:
        places.insert(0, (producer, None))
    for node, index in places:
        # The one quantized tensor that is no input of the node is its result.
        positions = {input_named(node, name): at for name, at in quantization_inputs(node).items()}
        if len(positions.get(index, ())) != 2:
            continue
        scale_input, zero_input = [*node.inputs[positions[index][0] :], None, None][:2]
        scale = constant_array(scale_input)
        zero_point = np.zeros((), int) if zero_input is None else constant_array(zero_input)
        if scale is not None and zero_point is not None and all(map(_usable, (scale, zero_point))):
            return Quantization(scale.astype(np.float64), zero_point.astype(np.float64))
    return None


def _usable(values: NDArray[Any]) -> bool:
    is_numeric = values.size > 0 and values.dtype.kind not in "OSUc"
    return is_numeric and bool(np.isfinite(values.astype(np.float64)).all())
