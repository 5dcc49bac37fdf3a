"""Running a whole model, or one node."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ..model import missing_weights
from ..support.errors import ModelError, RunError
from ..support.text import listing
from .compiler import Delegates, compile_graph, compile_node
from .feeds import checked_inputs
from .state import Hook, Run
from .values import as_value


class Plan:
    """A model made ready to run. It shares the model's weights, and any thread may run it.

    Each of `delegates` runs a function call in the runtime's stead, and no hook sees inside it.

    Raises RunError when the weights file is missing, or an operator has no implementation.
    """

    def __init__(self, model: ir.Model, delegates: Delegates | None = None) -> None:
        if files := sorted({f"'{tensor.location}'" for tensor in missing_weights(model)}):
            raise RunError(f"The model cannot run without its weights file {listing(files)}.")
        self._graph = model.graph
        self._program = compile_graph(model.graph, model.functions, delegates=delegates)

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        hook: Hook | None = None,
        seed: int = 0,
        seconds: float | None = None,
    ) -> dict[str, Any]:
        """The model's outputs by name.

        Args:
            inputs: Values by input name. An input that has an initializer may be left out.
            hook: Called after each node, in subgraphs and the model's functions too. It may keep
                the arrays, replace outputs, or raise to cancel the run.
            seed: With a node's id, it decides what a random operator draws.
            seconds: The time limit, if not `Limits.run_seconds`.

        Raises:
            InputError: An input is missing, or does not fit its declaration.
            NodeError: A node failed.
            LimitError: The run would take too much memory or time.
        """
        values = self._checked(inputs)
        with Run(values, self._program.weights, hook, seed, seconds).active():
            results = self._program(*values)
        names = (str(value.name) for value in self._graph.outputs)
        return dict(zip(names, results, strict=True))

    def _checked(self, inputs: Mapping[str, Any]) -> list[Any]:
        return checked_inputs(self._graph, inputs)


def evaluate_node(
    node: ir.Node, inputs: Sequence[Any], opsets: Mapping[str, int], model: ir.Model | None = None
) -> list[Any]:
    """One node's outputs, aligned with `node.outputs`. `model` supplies its functions.

    The outer values that the node's subgraphs read must be constants.
    """
    for name, attribute in node.attributes.data.items():
        if attribute.is_ref():
            raise RunError(f"Node '{node.name}' takes its attribute '{name}' from a caller.")
    try:
        program = compile_node(node, opsets, {} if model is None else model.functions)
        weights = program.weights
    except ModelError as error:
        raise RunError(str(error)) from error
    values = [*map(as_value, inputs), *[None] * (len(node.inputs) - len(inputs))]
    with Run(values, weights).active():
        results = program(*values)
    return [*results, *[None] * (len(node.outputs) - len(results))]
