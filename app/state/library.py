"""The models and lessons that every visitor can open, and that links can therefore name."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from passlens.core.lessons.answers import Answer, solve
from passlens.core.lessons.lesson import Lesson
from passlens.core.lessons.parsing import bundled_lessons, is_meant_as_lesson, parse_lesson
from passlens.core.lessons.rehearsal import rehearse
from passlens.core.model.load import load_file
from passlens.core.rewrite import Stage
from passlens.core.support.cache import Cache
from passlens.core.support.errors import PasslensError
from passlens.core.support.files import read_text
from passlens.core.workspace.examples import examples
from passlens.core.workspace.workspace import Workspace

from .choices import TYPED
from .lessons import check_choices
from .turns import pooled_cache

# Not .txt and .json: in a course's folder those are more often notes and inputs.
_MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson", ".txtpb")
_ANSWER_BYTES = 4096


@dataclass
class Library:
    titles: dict[str, str] = field(default_factory=dict)  # of the models, by name
    workspaces: dict[str, Workspace] = field(default_factory=dict)
    own_lessons: dict[str, Lesson] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # for whoever starts the server
    # Shared by all visitors, so that a class pays for each stage and layout once.
    cache: Cache = field(default_factory=pooled_cache)

    def add_model(self, name: str, title: str, stage: Stage) -> None:
        self.titles[name], self.workspaces[name] = title, Workspace(stage, self.cache)

    @functools.cached_property
    def lessons(self) -> dict[str, Lesson]:
        """A teacher's come first, and replace bundled ones of the same name."""
        own = self.own_lessons
        bundled = {name: each for name, each in bundled_lessons().items() if name not in own}
        return _in_order(own) | _in_order(bundled)

    def answer(self, name: str, number: int) -> Answer:
        """To the question of a lesson's step."""
        step = self.lessons[name].step(number)
        key = "answer", name, number
        return self.cache.get(key, lambda: solve(step, self.workspaces), lambda _: _ANSWER_BYTES)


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
            if lesson := _load_lesson(path, library):
                library.own_lessons[name.rpartition(".")[0]] = lesson
            else:
                library.notices.append(f"{path} is no lesson, and was passed over.")
    if folder is not None and not library.own_lessons and len(library.titles) == len(examples()):
        raise PasslensError(f"{folder} holds no model (.onnx, .onnxtxt) and no lesson (.toml).")
    return library


def _visible_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise PasslensError(f"The library {folder} is not a folder.")
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    return {name: path for name, path in paths.items() if path.is_file() and "/." not in f"/{name}"}


def _load_lesson(path: Path, library: Library) -> Lesson | None:
    text = read_text(path)
    if not is_meant_as_lesson(text):
        return None
    try:
        lesson = parse_lesson(text)
        check_choices(lesson)
        rehearse(lesson, library.workspaces)
    except PasslensError as error:
        raise PasslensError(f"Cannot use the lesson {path}. {error}") from error
    return lesson
