"""Whether a node goes to the backend, and if not, why."""

from collections.abc import Iterable, Mapping, Sequence

import onnx_ir as ir

from ..domains.groups import backend_of
from ..model import operator_name
from ..model.graphs import nested_nodes
from ..ops import is_random
from ..rewrite.blocklist import Blocklist, has_type, operator_types
from ..shapes import BoundShapes, Kind
from ..support import advice
from ..support.errors import PipelineError, suggestion
from .base import Backend
from .cutting import is_constant

NO_BOUND = "has no bound"  # marks the refusals that an option would lift
_REMEDIES = {
    Kind.BATCH: advice.GIVE_BATCH,
    Kind.FEATURE_MAX_DEFAULT: advice.GIVE_SEQUENCE,
    Kind.BATCH_OF_FEATURE_MAX_DEFAULT: advice.GIVE_BOTH,
}


class Support:
    """`ops`, unless empty, lists the only operators to offload."""

    def __init__(
        self, backend: Backend, ops: Sequence[str], blocklist: Blocklist, bound: BoundShapes
    ) -> None:
        self._backend, self._blocklist, self._bound = backend, blocklist, bound
        self._model = bound.model
        self._ops = frozenset(name.strip() for name in ops)
        known = operator_types(self._model) if ops else frozenset()
        for name in sorted(self._ops - known):
            near = suggestion(name, sorted(known))
            raise PipelineError(f"partition: ops lists '{name}', which is no operator type.{near}")
        self._in_functions: dict[ir.OperatorIdentifier, str | None] = {}
        self._sources: dict[
            str, str
        ] = {}  # by symbol; a chain of limits can be as long as the graph

    def refusal(self, node: ir.Node) -> str | None:
        """Worded to follow "Kept conv1: "."""
        if (owner := backend_of(node, self._model)) is not None:
            return f"it is already a group, of {owner}"
        checks = (self._unlisted, self._unsupported, self._unbounded)
        for each in nested_nodes([node]):
            if reason := self._blocklist.reason(each) or _first(check(each) for check in checks):
                return reason if each is node else f"it holds {each.name}, and {reason}"
        return None

    def is_offered(self, node: ir.Node) -> bool:
        """Whether the options leave it to the backend."""
        is_group = backend_of(node, self._model) is not None
        return not (is_group or self._blocklist.reason(node) or self._unlisted(node))

    def assumptions(self, nodes: Iterable[ir.Node]) -> list[str]:
        """What the backend could not check of these nodes, each thing once."""
        opsets, shapes = self._model.opset_imports, self._bound.shapes
        lists = (self._backend.assumptions(n, opsets.get(n.domain, 1), shapes) for n in nodes)
        return sorted({assumption for each in lists for assumption in each})

    def _unlisted(self, node: ir.Node) -> str | None:
        if not self._ops or has_type(node, self._ops) or is_constant(node):
            return None
        return f"{operator_name(node)} is not in the list of ops"

    def _unsupported(self, node: ir.Node) -> str | None:
        is_imagined = not (self._backend.executes or self._backend.predicts)
        if is_imagined and has_type(node, self._ops):
            return None
        return self._backend_refusal(node, self._model.opset_imports)

    def _backend_refusal(self, node: ir.Node, opsets: Mapping[str, int]) -> str | None:
        backend = self._backend
        if backend.executes and (function := self._model.functions.get(node.op_identifier())):
            return self._function_refusal(function)
        if backend.executes and is_random(node):
            return f"{backend.name} would draw other random numbers"
        return backend.refusal(node, opsets.get(node.domain, 1), self._bound.shapes)

    def _function_refusal(self, function: ir.Function) -> str | None:
        """A real backend gets the function inlined, and so must take all of it."""
        key = function.identifier()
        if key not in self._in_functions:
            self._in_functions[key] = _first(
                f"its function holds {node.name}, and {reason}"
                for node in nested_nodes(function.graph)
                if (
                    reason := self._blocklist.reason(node)
                    or self._backend_refusal(node, function.opset_imports)
                )
            )
        return self._in_functions[key]

    def _unbounded(self, node: ir.Node) -> str | None:
        for value in (*node.inputs, *node.outputs):
            if value is not None and value.name and not self._is_bounded(value):
                return self._missing_bound(value)
        return None

    def _is_bounded(self, value: ir.Value) -> bool:
        if (sizes := self._bound.shapes[value].sizes) is None:
            return self._bound[value].is_bounded
        return None not in map(self._bound.maximum, sizes)

    def _missing_bound(self, value: ir.Value) -> str:
        bound = self._bound
        sizes = bound.shapes[value].sizes
        if sizes is None:
            where = f" after {lost_at}" if (lost_at := bound[value].lost_at) else ""
            return f"the shape of {value.name} is unknown{where}"
        wanted = set().union(*(size.symbols for size in sizes if bound.maximum(size) is None))
        name = self._source(wanted)
        remedy = _REMEDIES.get(bound.symbols[name].kind, advice.GIVE_BOUND.format(name))
        return f"{value.name} is unbounded, since {name} {NO_BOUND}: {remedy}"

    def _source(self, symbols: set[str]) -> str:
        """An unbounded symbol that takes its limit from no other."""
        bounds, passed = self._bound.symbols, []
        while True:
            name = min(symbols, key=lambda name: (bounds[name].max is not None, name))
            passed.append(name)
            limit = self._bound.shapes.symbols[name].limit
            if name in self._sources or limit is None or not limit.symbols:
                break
            symbols = set(limit.symbols)
        self._sources |= dict.fromkeys(passed, self._sources.get(name, name))
        return self._sources[name]


def _first(reasons: Iterable[str | None]) -> str | None:
    return next(filter(None, reasons), None)
