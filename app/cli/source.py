"""The options that go with every MODEL argument."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import click
import onnx_ir as ir

from passlens import core
from passlens.core.inputs import Samples
from passlens.core.inputs.files import TEXT_SUFFIX
from passlens.core.inputs.images import IMAGE_SUFFIXES
from passlens.core.inputs.items import DATA_SUFFIXES, paths_at
from passlens.core.inputs.own import inputs_at
from passlens.core.inputs.preparation import UNPREPARED_IMAGES, Preparation
from passlens.core.inputs.preprocessing import IMAGE_FLAGS
from passlens.core.model import load_notices
from passlens.core.model.hub import HUB, load_from_hub
from passlens.core.model.load import load_file
from passlens.core.model.tensors import missing_files
from passlens.core.rewrite import Pipeline
from passlens.core.shapes import parse_bounds, stored_bounds
from passlens.core.support.errors import InputError, ModelError, suggestion
from passlens.core.support.files import data_files
from passlens.core.support.text import listing
from passlens.core.workspace.examples import examples

from .printing import progress_line, warn

EXAMPLE = "example:"

# Flags that take several values in a row, each with a test for a value that belongs to it.
_LIST_FLAGS: dict[str, Callable[[str], bool]] = {
    "--bound": lambda word: "=" in word,
    "--calibration": lambda word: word.lower().endswith(DATA_SUFFIXES),
    "--inputs": lambda word: word.lower().endswith((TEXT_SUFFIX, ".npz", *IMAGE_SUFFIXES)),
}

_OPTIONS = [
    click.option("--passes", metavar="PIPELINE", help="The passes to run first."),
    # Taken as text, so that a bad one gets the message that lists the model's symbols.
    click.option("--max-batch", metavar="N", help="The largest batch."),
    click.option("--max-seq", metavar="N", help="The longest sequence."),
    click.option("--bound", multiple=True, metavar="NAME=N...", help="As seq=128 or x[2]=48."),
    click.option("--hint", default="", metavar="HINTS", help="name,d0,d1[,dtype], joined by #."),
    click.option(
        "--inputs", multiple=True, metavar="FILE...", help="Text, images or arrays to run."
    ),
    click.option(
        "--calibration", multiple=True, metavar="FILE...", help="The same, for int8 ranges."
    ),
    click.option("--tokenizer", metavar="PLACE", help="tokenizer.json, its folder or a hub name."),
    click.option("--preprocessor", metavar="PLACE", help="Likewise, preprocessor_config.json."),
    click.option("--image-resize", metavar="N|HxW", help="N is for the shorter side."),
    click.option("--image-crop", metavar="N|HxW", help="From the centre."),
    click.option("--image-mean", metavar="R,G,B", help="Taken from values of 0 to 1."),
    click.option("--image-std", metavar="R,G,B", help="Which are then divided by this."),
    click.option("--weights-dir", metavar="DIR", help="Where the external weights are."),
]


@dataclass(frozen=True)
class Source:
    passes: str | None
    max_batch: str | None
    max_seq: str | None
    bound: tuple[str, ...]
    hint: str
    inputs: tuple[str, ...]
    calibration: tuple[str, ...]
    tokenizer: str | None
    preprocessor: str | None
    image_resize: str | None
    image_crop: str | None
    image_mean: str | None
    image_std: str | None
    weights_dir: str | None

    def load(self, name: str, at_once: bool = False, shared: bool = False) -> ir.Model:
        if name.startswith(EXAMPLE):
            if (example := name.removeprefix(EXAMPLE)) not in examples():
                near = (
                    suggestion(example, examples())
                    or f" There are {listing(list(examples()), 20)}."
                )
                raise ModelError(f"There is no example '{example}'.{near}")
            return examples()[example].stage.model
        if name.startswith(HUB):
            model = load_from_hub(name)[1]
        else:
            model = load_file(name, self.weights_dir, at_once=at_once, shared=shared)
        for notice in load_notices(model):
            warn(notice)
        if files := missing_files(model):
            warn(f"The weights in {listing(files)} are missing; --weights-dir names their folder.")
        return model

    @functools.cached_property
    def preparation(self) -> Preparation:
        flags = {name: getattr(self, f"image_{name}") for name in IMAGE_FLAGS}
        given = {name: text for name, text in flags.items() if text is not None}
        return Preparation.named(self.tokenizer, self.preprocessor, given)

    def inputs_for(self, model: ir.Model) -> Samples:
        return inputs_at(model, self.inputs, self.preparation)

    def examples_for(self, model: ir.Model) -> dict[str, Any] | None:
        """The first batch of --inputs."""
        return samples[0].inputs if (samples := self.inputs_for(model)) else None

    def calibration_for(self, model: ir.Model) -> Samples:
        return Samples.of_files(model, data_files(paths_at(self.calibration)), self.preparation)

    def bounds_for(self, model: ir.Model) -> core.Bounds:
        later = Pipeline.parse(self.passes).new_symbols if self.passes else ()
        given = parse_bounds(
            self.max_batch, self.max_seq, self.bound, self.hint, model, later=later
        )
        return given.over(stored_bounds(model))

    def transformed(self, model: ir.Model) -> ir.Model:
        """The model after --passes."""
        if not self.passes:
            return model
        return self.optimize(model, self.passes, verify=False).model

    def optimize(self, model: ir.Model, passes: str, **checking: Any) -> core.Optimized:
        inputs, calibration = self.inputs_for(model), self.calibration_for(model)
        bounds = self.bounds_for(model)
        if calibration.has_unprepared_images:
            warn(UNPREPARED_IMAGES + " Give --preprocessor, or --image-mean and the like.")
        data: dict[str, Any] = {"inputs": inputs, "calibration": calibration, "bounds": bounds}
        with progress_line() as progress:
            result = core.optimize(model, passes, progress=progress, **data, **checking)
        for error in result.errors:
            warn(error)
        for remark in result.remarks:
            if remark.is_warning:
                warn(remark.sentence)
        if any(step.pass_.name == "quantize" for step in result._run.steps):
            from passlens.core.quantization.overflow import overflows  # kept out of start-up

            for notice in overflows(result._run):
                warn(notice.sentence)
        return result

    def bounds_after_passes(self, model: ir.Model) -> core.Bounds:
        """`optimize` has checked them against the original, and saved them in its result."""
        return stored_bounds(model) if self.passes else self.bounds_for(model)

    def open_with_inputs(self, name: str) -> tuple[ir.Model, Samples]:
        """--inputs are for the file, and follow what --passes change. After `make-dynamic` they
        are read for the result, which takes other sizes too.
        """
        original = self.load(name)
        if self.inputs and self.passes and Pipeline.parse(self.passes).new_symbols:
            with suppress(InputError):
                model = replace(self, inputs=())._opened(original)
                return model, self.inputs_for(model)
        model = self._opened(original)
        return model, self.inputs_for(original).for_model(model)

    def open(self, name: str) -> ir.Model:
        return self._opened(self.load(name))

    def _opened(self, model: ir.Model) -> ir.Model:
        if not self.passes:  # nothing else may read these files, but a slip should not go unsaid
            data_files(paths_at([*self.calibration, *self.inputs]))
        return self.transformed(model)


def takes_source(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and hands them to the command as `source`."""

    @functools.wraps(command)
    def with_source(**options: Any) -> None:
        source = Source(*(options.pop(field.name) for field in fields(Source)))
        command(source=source, **options)

    return functools.reduce(lambda made, option: option(made), reversed(_OPTIONS), with_source)


def repeat_list_flags(words: list[str]) -> list[str]:
    """`--bound a=1 b=2` as click wants it: `--bound a=1 --bound b=2`."""
    result: list[str] = []
    for word in words:
        flag = result[-2] if len(result) > 1 else ""
        if flag in _LIST_FLAGS and not word.startswith("-") and _LIST_FLAGS[flag](word):
            result.append(flag)
        result.append(word)
    return result
