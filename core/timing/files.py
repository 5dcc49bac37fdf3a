"""Handing models to the worker, and naming the node at which onnxruntime crashes."""

import bisect
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import onnx_ir as ir

from ..backends.worker import CrashError, Progress, call_in_worker
from ..model import missing_weights, operator_name, save_model
from ..model.graphs import MADE_UP_NAMES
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
                if node := _crashing_node(subject, Path(folder), threads, progress):
                    where = f"It does so at node '{node.name}' ({operator_name(node)})."
                    raise RunError(f"{crash} {where}") from None
            raise


def _saved(subject: Subject, path: Path, nodes: int | None = None) -> Entrant:
    """With `nodes`, only that many of the first."""
    if missing_weights(subject.model):
        raise RunError(f"The weights of {subject.title} are missing, so it cannot be timed.")
    model = subject.model.clone()
    model.graph.meta.pop(MADE_UP_NAMES, None)  # messages and the profile go by our ids
    if nodes is not None:
        graph = model.graph
        graph.outputs.clear()
        for node in reversed(list(graph)[nodes:]):
            graph.remove(node, safe=True)
        graph.outputs.extend(v for node in graph for v in node.outputs if v.name and not v.uses())
    save_model(model, path)
    return Entrant(subject.title, path, subject.inputs)


def _crashing_node(
    subject: Subject, folder: Path, threads: int | None, progress: Progress
) -> ir.Node | None:
    """The last node of the shortest start of the graph that crashes."""

    def crashes(count: int) -> bool:
        entrant = _saved(subject, folder / f"start{count}.onnx", count)
        try:
            call_in_worker(run_once, entrant, threads, progress=lambda _: progress(0))
        except RunError as error:
            return isinstance(error, CrashError)
        finally:
            entrant.path.unlink()
        return False

    nodes = list(subject.model.graph)
    if not crashes(len(nodes)):
        return None
    return nodes[bisect.bisect_left(range(1, len(nodes)), True, key=crashes)]
