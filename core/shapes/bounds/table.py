"""Bound shapes as the rows of a table, and as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

from .. import BoundShapes
from .labels import formula_label, shape_label

COLUMNS = ("Tensor", "Type", "Formula", "Bound", "Bytes", "Kind", "Note")


def shape_rows(bound: BoundShapes, with_weights: bool) -> list[dict[str, Any]]:
    rows = []
    for key, tensor in bound.tensors.items():
        if tensor.is_weight and not with_weights:
            continue
        dims = tensor.container.lengths if tensor.container else tensor.dims or ()
        notes = [
            "weight" if tensor.is_weight else "",
            f"unbounded from {tensor.lost_at}" if tensor.lost_at else "",
            "assumed" if any(dim.assumed for dim in dims) else "",
            str(tensor.quantization or ""),
        ]
        cells = (
            key,
            tensor.type_name or "unknown",
            formula_label(tensor),
            shape_label(tensor),
            tensor.bytes,
            ", ".join(dim.kind.words for dim in dims),
            ", ".join(filter(None, notes)),
        )
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return rows


def to_csv(rows: Iterable[Mapping[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    writer.writerows(
        {column: spreadsheet_text(cell) for column, cell in row.items()} for row in rows
    )
    # Without the byte-order mark, Excel misreads × and ≤.
    return text.getvalue().encode("utf-8-sig")


def spreadsheet_text(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
