"""Handing models to the worker, and naming the node at which onnxruntime crashes."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx_ir as ir

from ..backends.handover import crash_site, hand_over
from ..backends.worker import CrashError, Progress, call_in_worker
from ..model import missing_weights
from ..support.errors import RunError
from .in_worker import Entrant, run_once


class Subject(NamedTuple):
    title: str
    model: ir.Model
    inputs: Mapping[str, Any]


@contextmanager
def as_files(
    subjects: Sequence[Subject], threads: int | None, progress: Progress
) -> Iterator[list[Entrant]]:
    """The models in a temporary folder. A crash meanwhile is traced to its node."""
    with tempfile.TemporaryDirectory(prefix="passlens-time-") as folder:
        entrants = []
        for number, subject in enumerate(subjects):
            progress(0)
            entrants.append(_saved(subject, Path(folder, f"{number}.onnx")))
        try:
            yield entrants
        except CrashError as crash:
            for subject in subjects:
                attempt = partial(_run_start, subject, threads, progress)
                if site := crash_site(subject.model, Path(folder), attempt):
                    raise RunError(f"{crash}{site}") from None
            raise


def _saved(subject: Subject, path: Path) -> Entrant:
    if missing_weights(subject.model):
        raise RunError(f"The weights of {subject.title} are missing, so it cannot be timed.")
    hand_over(subject.model, path)
    return Entrant(subject.title, path, subject.inputs)


def _run_start(subject: Subject, threads: int | None, progress: Progress, path: Path) -> None:
    entrant = Entrant(subject.title, path, subject.inputs)
    call_in_worker(run_once, entrant, threads, progress=lambda _: progress(0))
