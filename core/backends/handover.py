"""Handing a model to a worker as a file, and finding the node at which that crashes."""

import bisect
from collections.abc import Callable
from pathlib import Path

import onnx_ir as ir

from ..model import operator_name, save_model
from ..model.graphs import MADE_UP_NAMES
from ..support.errors import RunError
from .worker import CrashError


def hand_over(model: ir.Model, path: Path, nodes: int | None = None) -> None:
    """With `nodes`, only that many of the first."""
    model = model.clone()
    model.graph.meta.pop(MADE_UP_NAMES, None)  # messages and the profile go by our ids
    if nodes is not None:
        graph = model.graph
        graph.outputs.clear()
        for node in reversed(list(graph)[nodes:]):
            graph.remove(node, safe=True)
        graph.outputs.extend(v for node in graph for v in node.outputs if v.name and not v.uses())
    try:
        save_model(model, path)
    except OSError as error:
        raise RunError(f"The model cannot be handed to onnxruntime: {error}.") from error


def crash_site(model: ir.Model, folder: Path, attempt: Callable[[Path], object]) -> str:
    """A sentence on the last node of the shortest start of the graph that crashes, if any does.

    A crash leaves no message, so this is the only way to tell.
    """

    def crashes(count: int) -> bool:
        hand_over(model, path := folder / "start.onnx", count)
        try:
            attempt(path)
        except RunError as error:
            return isinstance(error, CrashError)
        return False

    nodes = list(model.graph)
    if not (nodes and crashes(len(nodes))):
        return ""
    node = nodes[bisect.bisect_left(range(1, len(nodes)), True, key=crashes)]
    return f" It does so at node '{node.name}' ({operator_name(node)})."
