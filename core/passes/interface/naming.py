"""Finding the tensors and nodes that an option names, or else saying which was probably meant."""

from collections.abc import Collection, Iterable

import onnx_ir as ir

from ...model import tensor_keys
from ...model.graphs import defined_values
from ...model.history import History
from ...rewrite import Rewriter
from ...support.errors import PipelineError, UnknownNameError, suggestion
from ...support.text import listing


def quoted(values: Iterable[ir.Value]) -> str:
    return listing([f"'{value.name}'" for value in values])


def unknown_name(
    pass_name: str, noun: str, name: str, known: Collection[str], model: ir.Model
) -> UnknownNameError:
    history = History.of(model)
    hint = suggestion(name, known) or f" It has {listing([*map(repr, known)]) or 'none'}."
    for later in {history.tensor(name), history.axis(name)} & set(known):
        hint = f" An earlier pass renamed it to '{later}'."
    return UnknownNameError(f"{pass_name}: the model has no {noun} '{name}'.{hint}", name)


def among(
    pass_name: str, noun: str, names: Iterable[str], values: Iterable[ir.Value], model: ir.Model
) -> list[ir.Value]:
    """The values of these names, each once."""
    known = {str(value.name): value for value in values}
    for name in names:
        if name not in known:
            raise unknown_name(pass_name, noun, name, known, model)
    return [known[name] for name in dict.fromkeys(names)]


def main_tensors(pass_name: str, names: Collection[str], model: ir.Model) -> list[ir.Value]:
    values = defined_values(model.graph)
    if others := set(names) - {value.name for value in values}:
        for value, key in tensor_keys(model).items():
            if others & {key, value.name}:
                raise PipelineError(
                    f"{pass_name} cannot use '{value.name}': it is in a subgraph or function. "
                    "Name a result of the node around it."
                )
    return among(pass_name, "tensor", names, values, model)


def node_named(pass_name: str, name: str, rewriter: Rewriter) -> ir.Node:
    nodes = {str(node.name): node for node in rewriter.nodes()}
    if name not in nodes:
        raise unknown_name(pass_name, "node", name, nodes, rewriter.model)
    return nodes[name]
