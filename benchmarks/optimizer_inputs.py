"""Seeded inputs at several sizes for each model of models.py. The first size is the one timed."""

from collections.abc import Callable
from functools import partial

import numpy as np

Inputs = dict[str, np.ndarray]
Draw = np.random.Generator


def text_inputs(draw: Draw, batch: int, length: int, types: bool = False) -> Inputs:
    mask = np.ones((batch, length), np.int64)
    mask[1:, length // 2 + 1 :] = 0
    inputs = {"input_ids": draw.integers(1000, 2000, (batch, length)), "attention_mask": mask}
    return inputs | ({"token_type_ids": draw.integers(0, 2, (batch, length))} if types else {})


def _floats(name: str, draw: Draw, *shape: int) -> Inputs:
    return {name: draw.standard_normal(shape, np.float32)}


def _page(draw: Draw, batch: int, height: int, width: int) -> Inputs:
    """Lines of dark strokes on white. On plain noise a text detector gives only zeros."""
    strokes = draw.random((batch, 1, height // 4, width // 2)).repeat(4, 2).repeat(2, 3) < 0.5
    in_line = (np.arange(height) % 32 // 8 % 3 > 0)[:, None]
    return {"x": np.where(strokes & in_line, -1, 1).repeat(3, 1).astype(np.float32)}


def _phonemes(draw: Draw, batch: int, length: int) -> Inputs:
    return {
        "input": draw.integers(1, 100, (batch, length)),
        "input_lengths": np.full(batch, length),
        "scales": np.float32([0, 1, 0]),  # no noise
    }


def _audio(draw: Draw, batch: int, samples: int, rate: int) -> Inputs:
    state = _floats("state", draw, 2, batch, 128)
    return _floats("input", draw, batch, samples) | state | {"sr": np.array(rate)}


def _decoder_step(draw: Draw, batch: int, length: int, past: int) -> Inputs:
    inputs = {"input_ids": draw.integers(1000, 2000, (batch, length))}
    for name in ("past.0.key", "past.0.value", "past.1.key", "past.1.value"):
        inputs |= _floats(name, draw, batch, 12, past, 64)
    return inputs


def _smollm_step(draw: Draw, batch: int, length: int, past: int, positions: bool = False) -> Inputs:
    inputs = {"input_ids": draw.integers(1000, 2000, (batch, length))}
    inputs["attention_mask"] = np.ones((batch, past + length), np.int64)
    if positions:
        inputs["position_ids"] = np.tile(np.arange(past, past + length), (batch, 1))
    for name in (f"past_key_values.{n}.{part}" for n in range(30) for part in ("key", "value")):
        inputs |= _floats(name, draw, batch, 3, past, 64)
    return inputs


_STEP_SIZES = [(1, 1, 512), (2, 5, 0), (1, 3, 4)]
_TEXT_SIZES = [(1, 128), (1, 1), (3, 1), (2, 7)]
_IMAGE_SIZES = [(1, 3, 224, 224), (2, 3, 224, 224)]
_CASES: dict[str, tuple[Callable[..., Inputs], list[tuple[int, ...]]]] = {
    "minilm": (partial(text_inputs, types=True), _TEXT_SIZES),
    "minilm_int8": (partial(text_inputs, types=True), _TEXT_SIZES),
    "resnet50": (partial(_floats, "pixel_values"), _IMAGE_SIZES),
    "bert": (text_inputs, _TEXT_SIZES),
    "gpt2": (text_inputs, _TEXT_SIZES),
    "piper": (_phonemes, [(1, 20), (1, 1), (1, 3), (2, 7)]),
    "silero_vad": (_audio, [(1, 576, 16000), (3, 576, 16000), (2, 288, 8000)]),
    "ocr_cls": (partial(_floats, "x"), [(1, 3, 48, 192), (2, 3, 50, 77)]),
    "ocr_det": (_page, [(1, 320, 320), (2, 32, 96)]),
    "vit": (partial(_floats, "pixel_values"), _IMAGE_SIZES),
    "whisper_encoder": (partial(_floats, "input_features"), [(1, 80, 3000), (2, 80, 3000)]),
    "distilbert_dynamo": (text_inputs, _TEXT_SIZES),
    "decoder_with_cache": (_decoder_step, [(1, 1, 64), (1, 1, 0), (2, 5, 0), (2, 3, 4)]),
    "smollm_dynamo": (partial(_smollm_step, positions=True), _STEP_SIZES),
    "smollm_genai": (_smollm_step, _STEP_SIZES),
    "smollm_int4": (_smollm_step, _STEP_SIZES),
}


def inputs_for(name: str) -> list[Inputs]:
    make, sizes = _CASES[name]
    return [make(np.random.default_rng(0), *size) for size in sizes]
