"""`passlens [MODEL]`: open the app."""

import gc
from importlib import import_module

import click

from passlens.core.drawing.workers import start_worker
from passlens.core.model.hub import HUB
from passlens.core.rewrite import Pipeline
from passlens.core.workspace.examples import DEFAULT_EXAMPLE

from .printing import warn
from .source import EXAMPLE, Source, takes_source


@click.command("open")
@click.argument("model", required=False)
@click.option("--port", type=click.IntRange(1, 65535), help="8501, or the next free one.")
@click.option("--host", default="localhost", help="Any but a loopback host implies --shared.")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
@click.option("--shared", is_flag=True, help="Visitors cannot open files on this machine.")
@click.option("--library", metavar="DIR", help="Adds the models and lessons in this folder.")
@takes_source
def open_app(
    model: str | None,
    port: int | None,
    host: str,
    no_browser: bool,
    shared: bool,
    library: str | None,
    source: Source,
) -> None:
    """Open the app on a model, or on an example. This is what plain `passlens` does."""
    from ..state import launch
    from ..state.choices import Choices
    from ..state.library import load_library
    from ..state.opening import prepare
    from ..state.references import to_path, to_place
    from ..state.sources import Sources

    start_worker()
    gc.freeze()  # the modules stay for good, and are most of what a collection would walk

    # Whatever is wrong with the arguments is reported here, before a server starts.
    name = model or EXAMPLE + DEFAULT_EXAMPLE
    shared = shared or not launch.is_loopback(host)
    opened = source.load(name, shared=shared)
    passes = Choices.passes if source.passes is None else str(Pipeline.parse(source.passes))
    source.examples_for(opened)
    source.calibration_for(opened).prepared()
    is_file = not name.startswith((EXAMPLE, HUB))
    choices = Choices(
        model=to_path(name) if is_file else name.removeprefix(EXAMPLE),
        weights=(to_path(source.weights_dir),) if is_file and source.weights_dir else (),
        inputs=tuple(map(to_path, source.inputs)),
        tokenizer=(to_place(source.tokenizer),) if source.tokenizer else (),
        preprocessor=(to_place(source.preprocessor),) if source.preprocessor else (),
        image=tuple(map("=".join, source.preparation.image_flags.items())),
        calibration=tuple(map(to_path, source.calibration)),
        passes=passes,
    ).with_bounds(source.bounds_for(opened))
    sources = Sources()
    launch.settings = launch.Launch(
        choices, sources, source.weights_dir, shared, load_library(library, shared)
    )
    for notice in launch.settings.library.notices:
        warn(notice)
    sources.model("model", choices.model, choices.weights, loaded=opened)
    sources.data(choices)

    def meanwhile() -> None:
        import_module("passlens.app.panels.first_picture")
        gc.freeze()  # the model too, which is held for as long as the server runs
        prepare(choices, sources)

    launch.serve(host, port, not no_browser, meanwhile)
