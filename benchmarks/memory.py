"""The arena beside the peak of live bytes, and what `order-for-memory` does to that peak.

    python benchmarks/memory.py [NAME ...]

Prints Markdown tables. Only the last holds times.
"""

import gc
import sys

import onnx_ir as ir
from shapes import chain, print_table, seconds

from models import MAIN, model_path
from passlens import core
from passlens.core.shapes.bounds.arena import plan_arena
from passlens.core.support.text import format_bytes

DECODERS = ("smollm_dynamo", "smollm_genai", "smollm_int4")
USUAL = core.Bounds(1, 128)
LARGEST = {
    "silero_vad": core.Bounds(1, 576),
    "ocr_cls": core.Bounds(1, named={"x[2]": 48, "x[3]": 192}),
    "piper": core.Bounds(1, 20, {"Range_length": 400}),
}


def figures(model: ir.Model, bounds: core.Bounds) -> list[str]:
    bound = core.infer_bounds(model, bounds)
    ordered = core.optimize(model, "order-for-memory", bounds=bounds, verify=False).model
    arena, peak, lower = bound.arena, bound.peak_bytes, core.infer_bounds(ordered).peak_bytes
    assert arena and peak and lower
    return [
        format_bytes(arena.without_reuse),
        format_bytes(peak),
        f"{arena.bytes / peak:.3f}",
        format_bytes(lower) if lower < peak else "the same",
    ]


def model_row(name: str) -> list[str]:
    model, bounds = core.load_model(model_path(name)), LARGEST.get(name, USUAL)
    cleaned = core.optimize(model, verify=False).model
    pairs = zip(figures(model, bounds), figures(cleaned, bounds), strict=True)
    return [name, *(" → ".join(dict.fromkeys(pair)) for pair in pairs)]


def scaling_row(nodes: int) -> list[str]:
    model = chain(nodes // 5)
    bound = core.infer_bounds(model, USUAL)
    works = (
        lambda: plan_arena(bound),
        lambda: bound.under(USUAL).roofline(),
        lambda: core.optimize(model, "order-for-memory", bounds=USUAL, verify=False),
    )
    return [f"{nodes:,}", *(f"{seconds(work, repeats=2):.2f} s" for work in works)]


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the `passlens` command does
    print_table(
        ["Model", "Without reuse", "Peak", "Arena ÷ peak", "Peak after `order-for-memory`"],
        [model_row(name) for name in sys.argv[1:] or (*MAIN, *DECODERS)],
    )
    print_table(
        ["Nodes", "Arena", "Roofline", "`optimize` with `order-for-memory`"],
        [scaling_row(nodes) for nodes in (1000, 10_000, 99_000)],
    )
