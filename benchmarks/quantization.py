"""Size and accuracy of `quantize` and `convert-fp16`, against onnxruntime's `quantize_static`.

    python benchmarks/quantization.py [resnet50] [minilm] [minilm_int8]

Both quantizers get the model after `default`, and the same calibration batches. Every result is run
by onnxruntime on other batches, with its optimiser off. The sentences are from Python's own
documentation, and need `tokenizers`. The images are seeded noise with the spectrum of photographs.
"""

import logging
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime import quantization

from models import model_path
from passlens import core

Batch = dict[str, Any]
CALIBRATION, HELD_OUT = 8, 4
PRODUCTS = ["Conv", "Gemm", "MatMul", "Gather"]


def images() -> Iterator[Batch]:
    random = np.random.default_rng(0)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(224), np.fft.fftfreq(224))) + 1 / 224
    while True:
        noise = random.standard_normal((2, 3, 224, 224)) + 2 * random.standard_normal(
            (2, 1, 224, 224)
        )
        pixels = np.fft.irfft2(np.fft.rfft2(noise) / frequency)
        yield {"pixels": (pixels / pixels.std()).astype(np.float32)}


def sentences() -> Iterator[Batch]:
    """Four a batch, padded to the longest."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
    tokenizer.enable_padding()
    text = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"[A-Z][a-z ,]{40,200}\.", text)))
    np.random.default_rng(0).shuffle(found)
    for start in range(0, len(found), 4):
        rows = tokenizer.encode_batch(found[start : start + 4])
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        yield {name: np.array([getattr(row, f) for row in rows]) for name, f in fields.items()}


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: list[Batch]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> Batch | None:
        return next(self._batches, None)


def outputs(path: Path, batches: list[Batch], optimise: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, batch)[0].ravel() for batch in batches])


def snr(exact: Any, rounded: Any) -> str:
    ratio = np.sum(exact.astype(np.float64) ** 2) / np.sum(
        (exact - rounded.astype(np.float64)) ** 2
    )
    return f"{10 * np.log10(ratio):.1f} dB" if np.isfinite(ratio) else "NaN"


def measure(name: str, folder: Path) -> None:
    original = model_path(name)
    model = core.load_model(original)
    source = images() if name == "resnet50" else sentences()
    batches = [next(source) for _ in range(CALIBRATION + HELD_OUT)]
    if name == "resnet50":
        batches = [{str(model.graph.inputs[0].name): batch["pixels"]} for batch in batches]
    calibration, held_out = batches[:CALIBRATION], batches[CALIBRATION:]
    files = [folder / f"{number}.npz" for number in range(CALIBRATION)]
    for file, batch in zip(files, calibration, strict=True):
        np.savez(file, **batch)
    target, cleaned = folder / "result.onnx", folder / "cleaned.onnx"

    def ours(passes: str, to: Path = target) -> None:
        result = core.optimize(model, passes, calibration=files, verify=False)
        assert not result.errors, result.errors
        core.save_model(result.model, to)

    def theirs(operators: list[str] | None) -> None:
        quantization.quantize_static(
            cleaned,
            target,
            Reader(calibration),
            per_channel=True,
            op_types_to_quantize=operators,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )

    pipelines = ["freeze-quant-params"]
    rows: dict[str, Callable[[], None]] = {}
    if name != "minilm_int8":
        ours("default" if name == "resnet50" else "upgrade-opset{to=13},default", cleaned)
        pipelines = ["default,quantize", "default,quantize{method=percentile}", "convert-fp16"]
        pipelines += ["default,quantize{reduce-range}"] * (name == "resnet50")
        pipelines += ["quantize", "default,quantize{blocklist=Add,Mul}"] * (name == "minilm")
        rows["quantize_static"] = lambda: theirs(None)
        rows["quantize_static, products and tables only"] = lambda: theirs(PRODUCTS)
    rows |= {f"`{passes}`": lambda passes=passes: ours(passes) for passes in pipelines}  # type: ignore[misc]
    exact = outputs(original, held_out)
    for label, make in rows.items():
        make()
        share = target.stat().st_size / original.stat().st_size
        plain, fused = (snr(exact, outputs(target, held_out, on)) for on in (False, True))
        print(f"| {name} | {label} | {share:.3f} | {plain} | {fused} |", flush=True)


def main() -> None:
    logging.disable(logging.WARNING)
    print("| Model | Lowered by | Share of the size | SNR | SNR with onnxruntime's optimiser |")
    print("| --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or ("resnet50", "minilm", "minilm_int8"):
        with tempfile.TemporaryDirectory() as folder:
            measure(name, Path(folder))


if __name__ == "__main__":
    main()
