"""The models and lessons that every visitor can open, and that links can therefore name."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path

from passlens.core.model import load_text
from passlens.core.model.load import load_file
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.rewrite.registry import NO_DATA
from passlens.core.support.cache import Cache
from passlens.core.support.errors import PasslensError
from passlens.core.support.files import read_text
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace

from .choices import TYPED, Choices
from .lessons import Lesson, parse_lesson

# Not .txt and .json: in a course's folder those are more often notes and inputs.
_MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson", ".txtpb")


@dataclass
class Library:
    titles: dict[str, str] = field(default_factory=dict)  # of the models, by name
    workspaces: dict[str, Workspace] = field(default_factory=dict)
    own_lessons: dict[str, Lesson] = field(default_factory=dict)
    # Shared by all visitors, so that a class pays for each stage and layout once.
    cache: Cache = field(default_factory=Cache)

    def add_model(self, name: str, title: str, stage: Stage) -> None:
        self.titles[name], self.workspaces[name] = title, Workspace(stage, self.cache)

    @functools.cached_property
    def lessons(self) -> dict[str, Lesson]:
        """A teacher's come first, and replace bundled ones of the same name."""
        bundled = {}
        for file in files("passlens.assets").joinpath("lessons").iterdir():
            if (name := file.name.removesuffix(".toml")) not in self.own_lessons:
                bundled[name] = parse_lesson(name, file.read_text(encoding="utf-8"), self.titles)
        return _in_order(self.own_lessons) | _in_order(bundled)


def _in_order(lessons: Mapping[str, Lesson]) -> dict[str, Lesson]:
    return dict(sorted(lessons.items(), key=lambda item: (item[1].order, item[0])))


def load_library(folder: str | None = None, shared: bool = False) -> Library:
    """The bundled examples and lessons, with those in a teacher's folder, at any depth."""
    library = Library()
    paths = {} if folder is None else _visible_files(Path(folder).expanduser())
    for name, path in paths.items():
        if name == TYPED:
            raise PasslensError(f"Rename {path}: that name stands for the model typed in the page.")
        if path.suffix.lower() in _MODEL_SUFFIXES:
            try:
                library.add_model(name, name, Stage(load_file(path, shared=shared)))
            except PasslensError as error:
                raise PasslensError(f"In {path.parent}: {error}") from error
    for name, example in examples().items():
        library.add_model(name, example.title, example.stage)
    for name, path in paths.items():
        if path.suffix.lower() == ".toml":
            stem = name.rpartition(".")[0]
            library.own_lessons[stem] = _load_lesson(stem, path, library)
    if folder is not None and not library.own_lessons and len(library.titles) == len(examples()):
        raise PasslensError(f"{folder} holds no model (.onnx, .onnxtxt) and no lesson (.toml).")
    return library


def _visible_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise PasslensError(f"The library {folder} is not a folder.")
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    return {name: path for name, path in paths.items() if path.is_file() and "/." not in f"/{name}"}


def _load_lesson(name: str, path: Path, library: Library) -> Lesson:
    text = read_text(path)
    try:
        lesson = parse_lesson(name, text, library.titles)
        for number, step in enumerate(lesson.steps, start=1):
            _try_out(step.choices, number, library)
    except PasslensError as error:
        raise PasslensError(f"Cannot use the lesson {path}. {error}") from error
    return lesson


def _try_out(choices: Choices, number: int, library: Library) -> None:
    """So that the teacher, and not the class, finds a bound or an option that does not fit."""
    workspace = library.workspaces.get(choices.model) or Workspace(
        Stage(load_text(choices.text)), Cache()
    )
    try:
        data = replace(NO_DATA, bounds=workspace.with_defaults(choices.bounds()))
        run = workspace.run(Pipeline.parse(choices.passes), data)
        workspace.bounds(run, choices.max_batch, choices.max_seq, choices.bound, choices.hint)
    except PasslensError as error:
        raise PasslensError(f"Step {number}: {error}") from error
