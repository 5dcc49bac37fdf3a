"""The `passlens` command. Exit 0 on success, 1 when outputs or models differ, 2 for bad input."""

import gc
import io
import sys
from contextlib import nullcontext
from pathlib import Path

from .exits import exit_codes, quick_exit


def main(arguments: list[str] | None = None) -> None:
    # Modules and graphs are many long-lived objects, which the collector would scan over and over.
    # So this comes before the imports.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows code page lacks → and ≤
    is_script = arguments is None and Path(sys.argv[0]).stem == "passlens"
    try:
        with exit_codes(), quick_exit() if is_script else nullcontext():
            from .commands import commands

            commands(arguments, prog_name="passlens")
    finally:
        gc.freeze()  # or the interpreter would take every graph apart before it exits
