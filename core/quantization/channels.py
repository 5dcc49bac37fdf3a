"""What calibration shows of each channel, the last axis, of the products' inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import Samples
from ..runtime import NodeRun
from .calibration import Progress, calibrate
from .parameters import Array
from .products import Product


class Channels:
    def __init__(self, count: int, most_samples: int) -> None:
        # The ranges hold 0, as those of the integers do.
        self.low, self.high = np.zeros(count, np.float32), np.zeros(count, np.float32)
        self._squares, self._rows = np.zeros(count), 0
        # An even choice of the vectors: those with the lowest of a random key each.
        self.samples, self._keys = np.zeros((0, count), np.float32), np.zeros(0)
        self._most_samples, self._random = most_samples, np.random.default_rng(0)

    def add(self, values: Array) -> None:
        rows = values.reshape(-1, len(self.low))
        self.low = np.minimum(self.low, rows.min(0, initial=0))
        self.high = np.maximum(self.high, rows.max(0, initial=0))
        self._squares += np.einsum("ij,ij->j", rows, rows)
        self._rows += len(rows)
        if self._most_samples:
            keys = np.concatenate([self._keys, self._random.random(len(rows))])
            kept = np.argsort(keys)[: self._most_samples]
            self.samples, self._keys = np.concatenate([self.samples, rows])[kept], keys[kept]

    @property
    def mean_squares(self) -> Array:
        return self._squares / self._rows

    @property
    def is_usable(self) -> bool:
        return bool(self._rows and np.isfinite(self._squares).all())


def input_channels(
    model: ir.Model,
    products: Sequence[Product],
    samples: Samples,
    progress: Progress,
    memo: dict[Any, Any] | None,
    most_samples: int = 0,
) -> dict[str, Channels]:
    """By the product's id, where the data reached it and was finite.

    `memo` belongs to one float model. Give all its products, and a later call runs nothing.
    """
    known: dict[str, Channels] = {}
    if memo is not None:
        known = memo.setdefault(("channels", samples.key, most_samples), known)
    missing = [product for product in products if product.node.name not in known]
    by_input = {product.x: Channels(len(product.matrix), most_samples) for product in missing}
    watched = {product.x: product.node for product in missing}  # one reader is enough

    def watch(event: NodeRun) -> None:
        x = event.node.inputs[0] if event.node.inputs else None
        if x is not None and watched.get(x) is event.node:
            by_input[x].add(event.inputs[0])

    if missing:
        calibrate(model, samples, watch, progress)
    known |= {str(product.node.name): by_input[product.x] for product in missing}
    return {name: channels for name, channels in known.items() if channels.is_usable}
