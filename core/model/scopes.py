"""The graphs of a model that a reader can enter: the main graph, subgraphs and function bodies."""

from dataclasses import dataclass

import onnx_ir as ir

from .graphs import function_key, subgraphs_of, tensor_keys

MAIN = ""


@dataclass(frozen=True)
class Scope:
    key: str  # "" for the main graph, NODE_ID/ATTRIBUTE, or OWN_DOMAIN.FUNCTION
    title: str
    graph: ir.Graph
    parent: str | None


class ModelIndex:
    """Finds a model's scopes, nodes and tensors by the ids that the page and the log use."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.scopes: dict[str, Scope] = {}
        self.nodes: dict[str, ir.Node] = {}
        self.key_of = tensor_keys(model)
        self.tensors = {key: value for value, key in self.key_of.items()}
        self._scope_of: dict[ir.Graph | None, str] = {}
        self._add(Scope(MAIN, "Main graph", model.graph, None))
        for function in model.functions.values():
            self._add(Scope(function_key(function), function.name, function.graph, MAIN))

    def _add(self, scope: Scope) -> None:
        self.scopes[scope.key] = scope
        self._scope_of[scope.graph] = scope.key
        for node in scope.graph:
            self.nodes[str(node.name)] = node
            for name, body in subgraphs_of(node):
                self._add(Scope(f"{node.name}/{name}", f"{node.op_type} {name}", body, scope.key))

    def scope_of(self, item: ir.Node | ir.Value) -> str:
        return self._scope_of[item.graph]

    def node_showing(self, kind: str, name: str) -> ir.Node | None:
        """The node whose card shows a "node" or a "tensor": a constant is a row of its reader's."""
        node, value = self.nodes.get(name), self.tensors.get(name)
        if kind == "tensor":
            node = value.producer() if value else None
        elif node is not None and node.outputs:
            value = node.outputs[0]
        if value is not None and (value.is_initializer() or (node and node.op_type == "Constant")):
            return next(iter(value.consumers()), node)
        return node

    def entered_by(self, node: ir.Node) -> list[Scope]:
        """The bodies of an If, Loop or Scan, or of the function that the node calls."""
        keys = [f"{node.name}/{name}" for name, _ in subgraphs_of(node)]
        if (function := self.model.functions.get(node.op_identifier())) is not None:
            keys.append(function_key(function))
        return [self.scopes[key] for key in keys]

    def trail(self, key: str) -> list[Scope]:
        """From the main graph down to this scope."""
        scope = self.scopes[key]
        return [scope] if scope.parent is None else [*self.trail(scope.parent), scope]

    def opset_of(self, node: ir.Node) -> int | None:
        """The version of the node's domain, as the function or model around it imports it."""
        imports = (scope.graph.opset_imports for scope in reversed(self.trail(self.scope_of(node))))
        return next(
            (versions[node.domain] for versions in imports if node.domain in versions), None
        )
