"""Output for a terminal or a script."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from passlens.core.check import Check

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(text: str = "", *, error: bool = False) -> None:
    # A model's names must not drive the terminal.
    click.echo(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text), err=error)


def warn(text: str) -> None:
    say(f"Warning: {text}", error=True)


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [min(max(map(len, column)), 56) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def print_accuracy(check: "Check") -> None:
    if check.accuracy is not None and check.accuracy.outputs:
        head, *rows = check.accuracy.table()
        say(f"Accuracy on {check.measured_on}:")
        print_table([[f"  {name}", *figures] for name, *figures in (map(str.upper, head), *rows)])


@contextmanager
def progress_line() -> Iterator[Callable[[str, float], None]]:
    """One line that is written over, and only on a terminal."""

    def write(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r{text}\x1b[K", err=True, nl=False)

    try:
        yield lambda task, share: write(f"{share:4.0%} {task}")
    finally:
        write("")
