"""How close a model's outputs stay to another's, in figures that tell good from ruined."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from ..inputs import Batch
from ..runtime.comparing import json_number
from ..runtime.values import is_float
from ..support.text import plural
from .figures import Noise, format_decibels
from .output_kinds import OutputKind, output_kinds
from .parameters import Array


def format_cosine(cosine: float) -> str:
    """Cut and not rounded, so that a figure just under a budget does not read as that budget."""
    return f"{math.floor(cosine * 1e4 + 1e-6) / 1e4:.4f}".replace("-", "−")


@dataclass(frozen=True)
class OutputAccuracy:
    """An output of integers or strings has only `top1`: the share of its values that are equal."""

    name: str
    cosine: float | None  # the mean over the samples
    worst_cosine: float | None
    snr_db: float | None
    top1: float | None  # the share of answers that agree
    is_cache: bool = False

    def figures(self) -> dict[str, str]:
        """Those that it has, by their labels."""
        figures = {}
        if self.cosine is not None and self.worst_cosine is not None and self.snr_db is not None:
            figures["cosine"] = format_cosine(self.cosine)
            figures["worst sample"] = format_cosine(self.worst_cosine)
            figures["SNR"] = format_decibels(self.snr_db)
        if self.top1 is not None:
            figures["top-1"] = f"{math.floor(self.top1 * 1e3 + 1e-6) / 10:g}%"
        return figures

    def __str__(self) -> str:
        return ", ".join(f"{label} {figure}" for label, figure in self.figures().items())

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"snr_db": json_number(self.snr_db)}


@dataclass(frozen=True)
class Accuracy:
    outputs: tuple[OutputAccuracy, ...]
    samples: int

    @property
    def answers(self) -> list[OutputAccuracy]:
        """The outputs but a decoder's cache, the worst first."""
        answers = [output for output in self.outputs if not output.is_cache] or self.outputs
        return sorted(answers, key=lambda o: (o.cosine is None, o.cosine or 0, o.top1 or 0))

    @property
    def cosine(self) -> float | None:
        """That of the worst answer, which a budget is held against."""
        return self.answers[0].cosine if self.outputs else None

    @property
    def headline(self) -> str:
        """With the SNR, since a cosine does not show that an output has shrunk or grown."""
        figures = self.answers[0].figures() if self.outputs else {}
        figures.pop("worst sample", None)
        return ", ".join(f"{label} {figure}" for label, figure in figures.items())

    def __str__(self) -> str:
        return "; ".join(f"'{output.name}' has {output}" for output in self.answers)

    def table(self) -> list[list[str]]:
        """A heading and a row for each answer. The worst of a decoder's caches stands for all."""
        rows = {output.name: output.figures() for output in self.answers}
        if caches := [output for output in self.outputs if output.name not in rows]:
            worst = min(caches, key=lambda output: output.cosine or 0)
            rows[f"the worst of {plural(len(caches), 'cache output')}"] = worst.figures()
        labels = list(dict.fromkeys(label for figures in rows.values() for label in figures))
        cells = [[name, *(row.get(label, "") for label in labels)] for name, row in rows.items()]
        return [["output", *labels], *cells]

    def to_json(self) -> dict[str, Any]:
        outputs = [output.to_json() for output in self.outputs]
        return {"cosine": self.cosine, "samples": self.samples, "outputs": outputs}


class AccuracyMeter:
    """Adds up batches, and keeps only sums. `fresh` gives another without analysing the model."""

    def __init__(self, kinds: Mapping[str, OutputKind]) -> None:
        self._kinds, self._samples = kinds, 0
        self._sums: dict[str, _Sums] = {}

    @classmethod
    def for_model(cls, model: ir.Model) -> "AccuracyMeter":
        """`model` is the one whose outputs are taken to be right."""
        return cls(output_kinds(model))

    def fresh(self) -> "AccuracyMeter":
        return AccuracyMeter(self._kinds)

    def add(self, batch: Batch, expected: Mapping[str, Any], actual: Mapping[str, Any]) -> None:
        """Sequences and maps are left out. Another shape or type counts as wholly wrong."""
        self._samples += batch.samples
        for name, wanted in expected.items():
            if name not in actual or not isinstance(wanted, np.ndarray) or not wanted.size:
                continue
            got, kind = actual[name], self._kinds.get(name, OutputKind())
            if not (isinstance(got, np.ndarray) and got.shape == wanted.shape):
                got = np.full(wanted.shape, np.nan)
            owners, old = _vectors(wanted, batch, kind)
            sums = self._sums.setdefault(name, _Sums(kind))
            with np.errstate(all="ignore"):
                sums.add(owners, old, _vectors(got, batch, kind)[1])

    def result(self) -> Accuracy:
        return Accuracy(tuple(s.result(name) for name, s in self._sums.items()), self._samples)


def _vectors(output: Array, batch: Batch, kind: OutputKind) -> tuple[Array, Array]:
    """For each sample or unpadded token, the sample's number, and its values with their axes."""
    if output.shape[:1] != (batch.rows,):  # it has no row for each sample
        return np.zeros(1, np.int64), output.reshape(1, *(output.shape or [1]))
    output = output[: batch.samples]
    if kind.token_axis is None:
        return np.arange(len(output)), output.reshape(len(output), *(output.shape[1:] or [1]))
    output = np.moveaxis(output, kind.token_axis, 1)
    is_token = np.ones(output.shape[:2], bool)
    if batch.mask is not None and batch.mask.shape[1] >= output.shape[1]:
        # A decoder's mask starts with the tokens that were in its cache.
        is_token = batch.mask[: batch.samples, -output.shape[1] :]
    if output.ndim == 2:  # one number a token, as for the start of an answer
        blank = np.nan if is_float(output) else 0
        return np.arange(len(output)), np.where(is_token, output, blank)
    return np.nonzero(is_token)[0], output[is_token]


@dataclass
class _Sums:
    kind: OutputKind
    noise: Noise = field(default_factory=Noise)
    cosines: float = 0.0
    samples: int = 0
    worst: float = 1.0
    # Single numbers have no direction, so all the samples' together count as one vector.
    pooled: Array = field(default_factory=lambda: np.zeros((3, 1)))
    agreeing: int = 0
    answers: int = 0

    def add(self, owners: Array, old: Array, new: Array) -> None:
        if not len(old):
            return
        if not is_float(old):
            self._agree(old == new)
            return
        old, new = (a if a.dtype == np.float64 else a.astype(np.float32) for a in (old, new))
        self.noise.add(old, new)
        if not (known := np.isfinite(old)).all():  # there is nothing to miss at the others
            self._rank(np.where(known, old, -np.inf), np.where(known, new, -np.inf))
            old, new = np.where(known, old, 0), np.where(known, new, 0)
        else:
            self._rank(old, new)
        old, new = old.reshape(len(old), -1), new.reshape(len(new), -1)
        pairs = (old, new), (old, old), (new, new)
        products = np.stack([np.einsum("ij,ij->i", *pair, dtype=np.float64) for pair in pairs])
        if old.shape[1] == 1:
            self.pooled += products.sum(axis=1, keepdims=True)
            return
        counts = np.bincount(owners)
        means = np.bincount(owners, _cosines(products))[counts > 0] / counts[counts > 0]
        self.cosines, self.samples = self.cosines + means.sum(), self.samples + len(means)
        self.worst = min(self.worst, means.min())

    def _rank(self, old: Array, new: Array) -> None:
        if self.kind.has_scores:
            self._agree((old.argmax(-1) == new.argmax(-1)) & ~np.isnan(new).any(-1))

    def _agree(self, is_same: Array) -> None:
        self.agreeing += int(np.count_nonzero(is_same))
        self.answers += is_same.size

    def result(self, name: str) -> OutputAccuracy:
        top1 = self.agreeing / self.answers if self.answers else None
        if not self.noise.is_measured:
            return OutputAccuracy(name, None, None, None, top1, self.kind.is_cache)
        mean = worst = _cosines(self.pooled)[0]
        if self.samples:
            mean, worst = self.cosines / self.samples, self.worst
        figures = float(mean), float(worst), self.noise.decibels, top1
        return OutputAccuracy(name, *figures, self.kind.is_cache)


def _cosines(products: Array) -> Array:
    """Two zero vectors agree. One alone, or a new NaN or infinity, gives 0."""
    both, old, new = products
    with np.errstate(all="ignore"):
        cosines = np.nan_to_num(both / np.sqrt(old * new), nan=0, posinf=0, neginf=0)
    return np.where((old == 0) & (new == 0), 1.0, np.clip(cosines, -1, 1))
