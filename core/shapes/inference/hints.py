"""Shape hints: `name,d0,d1[,dtype]`, several joined by `#`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import onnx_ir as ir

from ...model import dtype_name
from ...support.errors import InputError, suggestion
from ...support.text import without_invisibles
from ...symbolic.expr import const
from .findings import Caveats, Problem
from .info import TensorInfo

if TYPE_CHECKING:
    from .op import Op

DTYPES_BY_NAME = {
    spelling: dtype
    for dtype in ir.DataType
    if dtype is not ir.DataType.UNDEFINED
    for spelling in (dtype.name.lower(), dtype_name(dtype))
}


@dataclass(frozen=True)
class Hint:
    """A tensor's largest batch, then its other sizes."""

    name: str
    sizes: tuple[int, ...]
    dtype: ir.DataType | None = None

    def __str__(self) -> str:
        return f"{dtype_name(self.dtype) if self.dtype else ''}{list(self.sizes)}"

    def clash(self, info: TensorInfo, node: str | None) -> Problem | None:
        """A rank or a type that cannot be. Sizes are compared once the bounds are known."""
        if info.rank not in (None, len(self.sizes)):
            return self.conflict(str(info), node, "their ranks differ")
        if self.dtype and info.dtype and self.dtype != info.dtype:
            return self.conflict(str(info), node, "their types differ")
        return None

    def conflict(self, other: str, node: str | None, reason: str) -> Problem:
        message = f"'{self.name}' is {other} and its hint says {self}: {reason}."
        return Problem("conflict", node, message, (other, str(self)))


def parse_hints(text: str) -> dict[str, Hint]:
    hints: dict[str, Hint] = {}
    for part in filter(None, map(str.strip, without_invisibles(text).split("#"))):
        hint = _parse_hint(part)
        if hints.setdefault(hint.name, hint) != hint:
            raise InputError(f"'{hint.name}' has two hints that differ.")
    return hints


def renamed_hints(text: str, rename: Callable[[str], str]) -> str:
    """A hint is left out if its new name has a sign that would end it."""
    parts = (part.strip().partition(",") for part in text.split("#"))
    hints = ((rename(name.strip()), sizes) for name, _, sizes in parts if name)
    return "#".join(f"{name},{sizes}" for name, sizes in hints if not {",", "#"} & set(name))


def _parse_hint(text: str) -> Hint:
    name, *fields = (field.strip() for field in text.split(","))
    dtype = None
    if len(fields) > 1 and fields[-1][:1].isalpha():
        spelling = fields.pop().lower()
        if (dtype := DTYPES_BY_NAME.get(spelling)) is None:
            raise InputError(
                f"The hint '{text}' ends in '{spelling}', which is neither a size nor a type."
                + suggestion(spelling, DTYPES_BY_NAME)
            )
    if not name or not fields or not all(f.isdecimal() and len(f) < 19 for f in fields):
        raise InputError(
            f"The hint '{text}' must read name,d0,d1[,dtype], with whole numbers from 0 as sizes."
        )
    return Hint(name, tuple(map(int, fields)), dtype)


def apply_hint(op: Op, value: ir.Value, info: TensorInfo) -> TensorInfo:
    """Give a node's output of unknown rank the shape that its hint states."""
    hint = op.scope.run.hints[value.name or ""]
    if op.scope.calls or op.scope.branch or op.type == "Constant" or info.contents:
        return info
    if problem := hint.clash(info, op.node.name):
        op.scope.findings.problems[problem] = None
        return info
    if info.sizes is not None:
        return info
    op.caveats = op.caveats.merge(Caveats(assumed=True))
    batch = op.fresh(f"batch{value.index() or ''}")
    return TensorInfo(info.dtype or hint.dtype, (batch, *map(const, hint.sizes[1:])))
