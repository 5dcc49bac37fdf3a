"""Size, time and accuracy of the lossy passes, beside onnxruntime's quantizers.

    python benchmarks/quantization.py [minilm] [bert] [smollm_dynamo] [resnet50]

Needs the `benchmarks` extra. Every model is run by onnxruntime with its optimiser on, and judged
against the float one on data that calibration never saw. The models of a table take turns.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import onnxruntime
from onnxruntime import quantization
from optimizer_inputs import text_inputs
from real_data import Batch, crops, sentences, tokenized
from speed import GOAL, one_token, row, session, timed

from models import model_path
from passlens import core

TOKENIZERS = {
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "bert": "google-bert/bert-base-uncased",
    "smollm_dynamo": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
_ENCODER_PASSES = ["quantize-dynamic{smooth=false}", "quantize-dynamic", "quantize"]
_ENCODER_PASSES += ["quantize-dynamic{min-cosine=0.995}", "quantize{min-cosine=0.995}"]
_TIGHT_BUDGETS = ["quantize-dynamic{min-cosine=0.999}", "quantize{min-cosine=0.999}"]
PASSES = {
    "minilm": [*_ENCODER_PASSES, *_TIGHT_BUDGETS, "convert-fp16"],
    "bert": _ENCODER_PASSES,
    "smollm_dynamo": ["quantize-weights", "quantize-weights{int8-inputs}"],
    "resnet50": ["quantize", "quantize{method=percentile}", "quantize{reduce-range}"],
}


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Batch]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> Batch | None:
        return next(self._batches, None)


def ours(name: str, passes: str, calibration: list, target: Path) -> str:
    """Returns what the making took."""
    model, start = core.load_model(model_path(name)), perf_counter()
    options = {"calibration": calibration, "tokenizer": TOKENIZERS.get(name), "verify": False}
    result = core.optimize(model, passes, **options)
    assert not result.errors, result.errors
    core.save_model(result.model, target)
    spared = "".join(f", {len(blocklist)} spared" for blocklist in result.blocklists.values())
    return f"{perf_counter() - start:.0f} s{spared}"


def theirs(name: str, calibration: list, target: Path) -> str:
    """After `default`, so that it sees the weights."""
    ours(name, "upgrade-opset{to=17},default", [], target)
    start, int8 = perf_counter(), quantization.QuantType.QInt8
    if name in TOKENIZERS:
        quantization.quantize_dynamic(target, target, per_channel=True, weight_type=int8)
    else:
        types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": int8}
        quantization.quantize_static(target, target, Reader(calibration), per_channel=True, **types)
    return f"{perf_counter() - start:.0f} s"


def first_output(model: onnxruntime.InferenceSession, batch: Batch) -> np.ndarray:
    """A vector for each image, or for each token. A decoder starts from an empty cache."""
    rows = len(next(iter(batch.values())))
    feeds = {
        each.name: batch[each.name] if each.name in batch else np.zeros((rows, 3, 0, 64), "f")
        for each in model.get_inputs()
    }
    return model.run([model.get_outputs()[0].name], feeds)[0]


def accuracy(
    exact: list[np.ndarray], other: onnxruntime.InferenceSession, batches: list[Batch]
) -> tuple[float, float]:
    """The mean cosine over the samples, and the share of vectors whose largest entry agrees."""
    cosines, agreeing = [], []
    for old, batch in zip(exact, batches, strict=True):
        new = first_output(other, batch)
        each = np.vecdot(old, new) / np.sqrt(np.vecdot(old, old) * np.vecdot(new, new))
        counts = batch.get("attention_mask", np.ones(each.shape)).astype(bool)
        cosines += [np.mean(values[own]) for values, own in zip(each, counts, strict=True)]
        agreeing += list((old.argmax(-1) == new.argmax(-1))[counts])
    return float(np.mean(cosines)), float(np.mean(agreeing))


def measure(name: str, folder: Path) -> None:
    if name in TOKENIZERS:
        calibration, unseen = sentences()
        batches = tokenized(unseen, TOKENIZERS[name])
        inputs = text_inputs(np.random.default_rng(0), 8, 32, types=True)
    else:
        calibration, batches = crops(32, seed=0), crops(240, seed=1)
        inputs = {"pixel_values": batches[0]["pixel_values"][:1]}
    makers: dict[str, Callable[[Path], str]] = {
        f"`{passes}`": partial(ours, name, f"{GOAL},{passes}", calibration)
        for passes in PASSES[name]
    }
    paths = {"float": model_path(name)}
    if name == "smollm_dynamo":
        inputs, paths["smollm_int4"] = one_token(name, 512), model_path("smollm_int4")
        makers["`quantize-weights`, with no data"] = partial(
            ours, name, f"{GOAL},quantize-weights", []
        )
    else:
        peer = "quantize_dynamic" if name in TOKENIZERS else "quantize_static"
        makers[f"onnxruntime's {peer}"] = partial(theirs, name, calibration)
    paths |= {label: folder / f"{number}.onnx" for number, label in enumerate(makers)}
    making = {label: make(paths[label]) for label, make in makers.items()}
    sessions = list(map(session, paths.values()))
    first, *ratios = timed(sessions, inputs)
    exact = [first_output(sessions[0], batch) for batch in batches]
    row(name, "MiB", "Time", "Cosine", "Top-1", "Making it", header=True)
    for (label, path), model, time in zip(
        paths.items(), sessions, [f"{first} ms", *ratios], strict=True
    ):
        cosine, top1 = accuracy(exact, model, batches)
        scores = f"{top1:.1%}" if name in ("smollm_dynamo", "resnet50") else ""
        size = f"{path.stat().st_size / 2**20:.1f}"
        row(label, size, time, f"{cosine:.4f}", scores, making.get(label, ""))
    print()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for chosen in sys.argv[1:] or PASSES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(chosen, Path(scratch))
