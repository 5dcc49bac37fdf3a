"""Checking where a command will write, before it does any work."""

import os
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import click

from passlens.core.inputs.items import paths_at
from passlens.core.model.companions import locate_companion
from passlens.core.model.origin import PREPROCESSOR, TOKENIZER
from passlens.core.support.files import is_stream, refuse_to_overwrite

from .source import Source


def prepare_output(output: str | None, source: Source) -> None:
    """Refuse to write over a data file. The core protects the model's own files."""
    if output is None:
        return
    refuse_to_overwrite(output, paths_at(source.calibration), "a calibration file")
    refuse_to_overwrite(output, paths_at(source.inputs), "the inputs")
    for place, name in ((source.tokenizer, TOKENIZER), (source.preprocessor, PREPROCESSOR)):
        if place is not None:
            refuse_to_overwrite(output, [locate_companion(place, name)], "a file that it reads")
    with suppress(OSError):
        is_stdout = os.path.samestat(Path(output).stat(), os.fstat(sys.stdout.fileno()))
        if is_stdout and is_stream(output) and output != os.devnull:
            # Or the summary would end up inside the file.
            click.get_current_context().with_resource(redirect_stdout(sys.stderr))
