"""What new files do to a visitor's choices. Each is tried first, so a bad one changes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from passlens.core.inputs import NO_SAMPLES
from passlens.core.inputs.files import reading_rank
from passlens.core.inputs.own import are_samples
from passlens.core.model.load import MODEL_SUFFIXES, model_among
from passlens.core.model.origin import PREPROCESSOR, TOKENIZER
from passlens.core.model.tensors import missing_files
from passlens.core.quantization.calibration import checked_batches
from passlens.core.shapes import stored_bounds
from passlens.core.support.errors import ModelError, PasslensError
from passlens.core.support.text import listing
from passlens.core.workspace.workspace import Workspace

from . import launch
from .choices import Choices
from .references import FILE, PATH, digest_of, name_of, to_path
from .sources import Sources, given_by
from .visitor import Visitor

_TRIAL = "trial"  # the role of a model that may yet be refused


def open_model(visitor: Visitor, references: Sequence[str]) -> None:
    """Another model, with its weights if it has any, or the weights that the open one lacks."""
    old = visitor.choices
    model, weights, opened = _model_in(references, old.model, old.weights, visitor.sources)
    if model == old.model:
        visitor.follow(replace(old, weights=weights))
    else:
        visitor.switch_to(model, weights=weights)
        if model not in visitor.earlier:
            visitor.choices = visitor.choices.with_bounds(stored_bounds(opened.original.model))
    visitor.workspace()  # which takes over from the trial
    visitor.sources.release(_TRIAL)


def open_other(visitor: Visitor, references: Sequence[str]) -> None:
    """The second model of the Compare view."""
    old, sources = visitor.choices, visitor.sources
    model, weights, _ = _model_in(references, old.other, old.other_weights, sources)
    visitor.go_to(
        other=model, other_weights=weights, change=old.change if model == old.other else 1
    )
    sources.model("other", model, weights)
    sources.release(_TRIAL)


def _model_in(
    references: Sequence[str], current: str, its_weights: tuple[str, ...], sources: Sources
) -> tuple[str, tuple[str, ...], Workspace]:
    names = [name_of(each) for each in references]
    lacking = _lacking(current, its_weights, sources)
    if all(each.startswith(FILE) for each in references) and lacking.intersection(names):
        wanted = (each for each in references if name_of(each) in lacking)
        others = [name for name in names if name not in lacking]
        if not others or current in references or not _has_model(others):
            weights = (*its_weights, *wanted)
            return current, weights, sources.model(_TRIAL, current, weights)
    model = references[names.index(model_among(names))]
    weights = tuple(dict.fromkeys(each for each in references if each != model))
    if model == current and not weights:
        weights = tuple(each for each in its_weights if not sources.lacks(each))
    try:
        opened = sources.model(_TRIAL, model, weights)
    except ModelError as error:
        if lacking:
            raise ModelError(f"{error} The open model lacks {listing(sorted(lacking))}.") from error
        raise
    # Another model's weights often have the same name, so its own come first.
    folder = launch.settings.weights_dir
    if folder and model.startswith(PATH) and missing_files(opened.original.model):
        weights = (to_path(folder),)
        opened = sources.model(_TRIAL, model, weights)
    return model, weights, opened


def _has_model(names: Sequence[str]) -> bool:
    return any(name.lower().endswith(MODEL_SUFFIXES) for name in names)


def _lacking(model: str, weights: Sequence[str], sources: Sources) -> set[str]:
    """The names of the weights files that a visitor's own model is without."""
    try:
        opened = sources.model(_TRIAL, model, weights) if model.startswith((FILE, PATH)) else None
    except PasslensError:
        return set()
    files = missing_files(opened.original.model) if opened else []
    return {PurePosixPath(file).name for file in files}


def add_inputs(visitor: Visitor, references: Sequence[str]) -> None:
    """Text and images replace all the earlier inputs. Arrays replace those for the same inputs."""
    model, sources = visitor.workspace().original.model, visitor.sources
    if not (references := _without_companions(visitor, references)):
        return
    if holds_samples(visitor, references):
        samples = sources.data(replace(visitor.choices, inputs=tuple(references))).all_inputs
        for _ in samples or ():  # a bad one is told now
            pass
        visitor.choose(inputs=tuple(references))
        return
    earlier = () if holds_samples(visitor, visitor.choices.inputs) else visitor.choices.inputs
    new = sorted(references, key=lambda each: reading_rank(model, name_of(each)))
    # A file with the name of an earlier one takes its place, and so its input.
    inputs = list({name_of(each): each for each in (*earlier, *new)}.values())
    origins = input_origins(visitor, inputs)
    if not set(new) <= set(origins.values()):  # unless a later file has replaced that one since
        inputs = [each for each in inputs if each not in new] + new
        origins = input_origins(visitor, inputs)
    useful = [each for each in inputs if each in origins.values()]
    choices = replace(visitor.choices, inputs=tuple(inputs))
    if input_origins(visitor, useful) == origins:
        choices = replace(choices, inputs=tuple(useful))
    if not origins:
        raise PasslensError(f"{listing([*map(name_of, new)])}: there is no input in it.")
    sources.data(choices)
    visitor.choose(inputs=choices.inputs)


def holds_samples(visitor: Visitor, references: Sequence[str]) -> bool:
    model, sources = visitor.workspace().original.model, visitor.sources
    return are_samples(
        model, [f.name for each in references for f in sources.input_files(model, each)]
    )


def input_origins(visitor: Visitor, references: Sequence[str]) -> dict[str, str]:
    """By input, the reference that gives it."""
    model, sources = visitor.workspace().original.model, visitor.sources
    if holds_samples(visitor, references):
        return dict.fromkeys(visitor.data.inputs or (), references[0])
    files = [(each, file) for each in references for file in sources.input_files(model, each)]
    given = given_by(model, [file for _, file in files], sources.preparation(visitor.choices))
    return {name: files[position][0] for name, (position, _) in given.items()}


def add_batches(visitor: Visitor, references: Sequence[str]) -> None:
    references = _without_companions(visitor, references)
    new = visitor.sources.data(replace(visitor.choices, inputs=(), calibration=tuple(references)))
    for _ in checked_batches(new.calibration or NO_SAMPLES):
        pass
    visitor.choose(calibration=tuple(dict.fromkeys([*visitor.choices.calibration, *references])))


def set_companion(field: str, visitor: Visitor, references: Sequence[str]) -> None:
    """`field` is "tokenizer" or "preprocessor". The data that is there must work with it, or
    with no reference, without one."""
    chosen: dict[str, Any] = {field: tuple(references[-1:])}
    choices = replace(visitor.choices, **chosen)
    visitor.sources.preparation(choices).try_out(visitor.workspace().original.model)
    visitor.sources.data(choices)
    visitor.choose(**chosen)


def _without_companions(visitor: Visitor, references: Sequence[str]) -> list[str]:
    """A tokenizer or a preprocessor may come in the same upload as the data."""
    fields = {TOKENIZER: "tokenizer", PREPROCESSOR: "preprocessor"}
    for each in references:
        if field := fields.get(name_of(each)):
            set_companion(field, visitor, [each])
    return [each for each in references if name_of(each) not in fields]


def bring_back(visitor: Visitor, references: Sequence[str]) -> None:
    """Put files where the choices name them. Any other model gets the pipeline."""
    old = visitor.choices
    digests = {each: digest_of(each) or launch.digest_at(each) for each in references}

    def brought(wanted: str) -> str:
        if digest := digest_of(wanted):
            found = (each for each in references if digests[each] == digest)
        else:  # a path, a model of some library or a link of the first release
            base = PurePosixPath(name_of(wanted)).name
            found = (each for each in references if name_of(each) == base)
        return next(found, wanted)

    new = old.with_files(brought)
    strangers = [each for each in references if each not in new.files()]
    if len(strangers) < len(references):
        visitor.follow(new)
    if strangers and (new.model != old.model or not opens(visitor.sources, new)):
        open_model(visitor, strangers)
    elif strangers:
        names = listing([name_of(each) for each in strangers])
        raise PasslensError(f"The link needs no file with the contents of {names}.")


def opens(sources: Sources, choices: Choices) -> bool:
    """Whether the model itself is there, be it without its weights."""
    try:
        sources.workspace(Choices(model=choices.model, text=choices.text))
    except PasslensError:
        return False
    return True
