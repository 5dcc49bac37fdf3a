"""What is measured of one tensor when its precision is lowered."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ..model import constant_array
from ..shapes.bounds.quantization import quantization_of
from .distribution import Distribution
from .parameters import HALF_MAX, HALF_OVERFLOW, HALF_UNDERFLOW, Array, Grid

_CHUNK = 1 << 20


def format_decibels(decibels: float) -> str:
    if math.isfinite(decibels):
        return f"{decibels:.1f} dB".replace("-", "−")
    return "no error" if decibels > 0 else "inf or NaN"


@dataclass
class Noise:
    """Sums of squares, over all batches."""

    signal: float = 0.0
    error: float = 0.0
    is_measured: bool = False

    def add(self, exact: Array, rounded: Any) -> None:
        """Where the float model has no finite value, as in a mask, there is nothing to miss."""
        self.is_measured = True
        if not isinstance(rounded, np.ndarray) or rounded.shape != exact.shape:
            self.error = math.inf
            return
        flat, other = exact.reshape(-1), rounded.reshape(-1)
        for start in range(0, flat.size, _CHUNK):
            wanted = flat[start : start + _CHUNK].astype(np.float64)
            missed = wanted - other[start : start + _CHUNK]
            if not math.isfinite(signal := wanted @ wanted):
                wanted, missed = wanted[np.isfinite(wanted)], missed[np.isfinite(wanted)]
                signal = wanted @ wanted
            error = float(missed @ missed)
            self.signal += float(signal)
            self.error += math.inf if math.isnan(error) else error

    @property
    def decibels(self) -> float:
        """The signal-to-noise ratio: inf with no error, and -inf after a new inf or NaN."""
        if not self.error:
            return math.inf
        ratio = self.signal / self.error
        return 10 * math.log10(ratio) if ratio else -math.inf


@dataclass
class TensorNoise:
    key: str
    node: str  # that makes it; for an operand, the first that reads it rounded
    own: Noise = field(default_factory=Noise)
    accumulated: Noise = field(default_factory=Noise)
    values: Distribution = field(default_factory=Distribution)  # in the float model
    is_half: bool = False
    span: tuple[float, float] | None = None  # what it can hold when lowered; None if it stays float
    _slack: float = 0.0  # a value this far outside the span is rounded to its end, not clipped
    _clipped: int = 0
    _lost: int = 0

    def count(self, exact: Array) -> None:
        self.values.add(exact)
        if self.is_half:
            sizes = np.abs(exact)
            self._clipped += int(np.count_nonzero((sizes >= HALF_OVERFLOW) & (sizes < np.inf)))
            self._lost += int(np.count_nonzero((sizes <= HALF_UNDERFLOW) & (sizes > 0)))
        elif self.span is not None:
            low, high = self.span[0] - self._slack, self.span[1] + self._slack
            self._clipped += int(np.count_nonzero((exact < low) | (exact > high)))

    def mark_half(self) -> None:
        self.is_half, self.span = True, (-HALF_MAX, HALF_MAX)

    def find_grid(self, lowered: ir.Value) -> None:
        """From the DequantizeLinear, if any, that makes its counterpart in the lowered model."""
        maker = lowered.producer()
        source = maker.inputs[0] if maker is not None and maker.inputs else None
        if maker is None or source is None or maker.op_type != "DequantizeLinear":
            return
        zero_point = constant_array(maker.inputs[2]) if len(maker.inputs) > 2 else None
        found = quantization_of(source)
        if found is not None and zero_point is not None and zero_point.dtype.kind in "iu":
            self.span = Grid(found.scale, zero_point).span()
            self._slack = float(found.scale.max()) / 2

    @property
    def clipped(self) -> float:
        """The share of the values beyond the span. In half precision, they overflow."""
        return self._clipped / max(self.values.finite, 1)

    @property
    def underflow(self) -> float:
        """The share of the values that are not 0, and become 0 in half precision."""
        return self._lost / max(self.values.finite, 1)
