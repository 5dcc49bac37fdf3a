"""One lesson by its name or its file, with the models that it names."""

from pathlib import Path

from ..model.load import load_file
from ..rewrite import Stage
from ..support.cache import Cache
from ..support.errors import PasslensError
from ..support.files import PathLike, read_text
from ..workspace.workspace import Workspace
from .lesson import Lesson
from .parsing import bundled_lessons, parse_lesson
from .rehearsal import rehearse
from .staging import Models, example_models, require


def open_lesson(place: PathLike, library: PathLike | None = None) -> tuple[Lesson, Models]:
    """A file's models are looked for in `library`, or else in its own folder."""
    path, models = Path(place).expanduser(), example_models()
    if path.suffix.lower() != ".toml":
        require("lesson", str(place), bundled_lessons())
        return bundled_lessons()[str(place)], models
    text, folder = read_text(path), Path(library or path.parent).expanduser()
    try:
        lesson = parse_lesson(text)
        names = {screen.model for step in lesson.steps for screen in step.screens if screen.model}
        for name in names - models.keys():
            # As in the app, a lesson reaches no file outside its library.
            is_inside = not (Path(name).anchor or ".." in Path(name).parts)
            if is_inside and (folder / name).is_file():
                models[name] = Workspace(Stage(load_file(folder / name)), Cache())
        rehearse(lesson, models)
    except PasslensError as error:
        raise PasslensError(f"Cannot use the lesson {path}. {error}") from error
    return lesson, models
