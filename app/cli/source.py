"""The options that go with every MODEL argument."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click
import onnx_ir as ir

from passlens import core
from passlens.core.inputs import INPUT_SUFFIXES, load_inputs
from passlens.core.model import load_notices
from passlens.core.model.hub import HUB, load_from_hub
from passlens.core.model.load import load_file
from passlens.core.model.tensors import missing_files
from passlens.core.shapes import parse_bounds, stored_bounds
from passlens.core.support.errors import ModelError, suggestion
from passlens.core.support.files import data_files
from passlens.core.support.text import listing
from passlens.core.workspace.examples import examples

from .printing import warn

EXAMPLE = "example:"

# Flags that take several values in a row, each with a test for a value that belongs to it.
_LIST_FLAGS: dict[str, Callable[[str], bool]] = {
    "--bound": lambda word: "=" in word,
    "--calibration": lambda word: word.lower().endswith(tuple(INPUT_SUFFIXES)),
}

_OPTIONS = [
    click.option("--passes", metavar="PIPELINE", help="The passes to run first."),
    # Taken as text, so that a bad one gets the message that lists the model's symbols.
    click.option("--max-batch", metavar="N", help="The largest batch."),
    click.option("--max-seq", metavar="N", help="The longest sequence."),
    click.option("--bound", multiple=True, metavar="NAME=N...", help="As seq=128 or x[2]=48."),
    click.option("--hint", default="", metavar="HINTS", help="name,d0,d1[,dtype], joined by #."),
    click.option("--inputs", metavar="FILE", help=".npz, .npy, .pb, .json or an image."),
    click.option("--calibration", multiple=True, metavar="FILE...", help="One batch a file."),
    click.option("--weights-dir", metavar="DIR", help="Where the external weights are."),
]


@dataclass(frozen=True)
class Source:
    passes: str | None
    max_batch: str | None
    max_seq: str | None
    bound: tuple[str, ...]
    hint: str
    inputs: str | None
    calibration: tuple[str, ...]
    weights_dir: str | None

    def load(self, name: str, mapped: bool = False, shared: bool = False) -> ir.Model:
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
            model = load_file(name, self.weights_dir, mapped=mapped, shared=shared)
        for notice in load_notices(model):
            warn(notice)
        if files := missing_files(model):
            warn(f"The weights in {listing(files)} are missing; --weights-dir names their folder.")
        return model

    def examples_for(self, model: ir.Model) -> dict[str, Any] | None:
        """The inputs of --inputs."""
        if self.inputs is None:
            return None
        return load_inputs(model, self.inputs)

    def bounds_for(self, model: ir.Model) -> core.Bounds:
        given = parse_bounds(self.max_batch, self.max_seq, self.bound, self.hint, model)
        return given.over(stored_bounds(model))

    def transformed(self, model: ir.Model) -> ir.Model:
        """The model after --passes."""
        if not self.passes:
            return model
        return self.optimize(model, self.passes, verify=False).model

    def optimize(self, model: ir.Model, passes: str, **checking: Any) -> core.Optimized:
        inputs, bounds = self.examples_for(model), self.bounds_for(model)
        result = core.optimize(
            model, passes, inputs=inputs, calibration=self.calibration, bounds=bounds, **checking
        )
        for error in result.errors:
            warn(error)
        for remark in result.remarks:
            if remark.is_warning:
                warn(remark.sentence)
        return result

    def bounds_after_passes(self, model: ir.Model) -> core.Bounds:
        """`optimize` has checked them against the original, and saved them in its result."""
        return stored_bounds(model) if self.passes else self.bounds_for(model)

    def open(self, name: str) -> ir.Model:
        model = self.load(name)
        if not self.passes:  # nothing else may read these files, but a slip should not go unsaid
            data_files(self.calibration)
            if self.inputs is not None and not Path(self.inputs).is_dir():
                data_files([self.inputs])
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
