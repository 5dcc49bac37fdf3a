"""Running a whole model, or one node."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import onnx_ir as ir

from ..backends.groups import group_calls
from ..model import missing_weights
from ..support.errors import ModelError, RunError
from ..support.text import listing
from .compiler import compile_graph, compile_node
from .feeds import checked_inputs
from .state import Hook, Run
from .values import as_value

if TYPE_CHECKING:
    from ..backends.execution import GroupRun
    from ..shapes import Bounds


class Plan:
    """A model made ready to run. It shares the model's weights, and any thread may run it.

    The groups of a partitioned model run on the backends that they name, where no hook sees
    their nodes.

    Args:
        offload: False runs each group's body like any other function.
        bounds: For the groups, in place of those that the model was saved with.
        on_group: Told how each group ran. Without it, a fall back to NumPy is a Python warning.

    Raises RunError when the weights file is missing, or an operator has no implementation.
    """

    def __init__(
        self,
        model: ir.Model,
        *,
        offload: bool = True,
        bounds: "Bounds | None" = None,
        on_group: "Callable[[GroupRun], object] | None" = None,
    ) -> None:
        if files := sorted({f"'{tensor.location}'" for tensor in missing_weights(model)}):
            raise RunError(f"The model cannot run without its weights file {listing(files)}.")
        self._graph = model.graph
        self._offloading = None
        if offload and group_calls(model):
            from ..backends.execution import Offloading  # which builds on this package

            self._offloading = Offloading(model, bounds, on_group)
        runners = self._offloading.runners if self._offloading else None
        self._program = compile_graph(model.graph, model.functions, delegates=runners)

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
            InputError: An input is missing, or does not fit its declaration or a group's bounds.
            NodeError: A node failed.
            LimitError: The run would take too much memory or time.
        """
        values = checked_inputs(self._graph, inputs)
        if self._offloading is not None:
            self._offloading.check_inputs(values)
        with Run(values, self._program.weights, hook, seed, seconds).active():
            results = self._program(*values)
        names = (str(value.name) for value in self._graph.outputs)
        return dict(zip(names, results, strict=True))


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
