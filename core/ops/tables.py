"""Tables that hold one thing for each operator, such as its declaration, shape rule or kernel."""

import functools
from collections.abc import Callable, Set
from typing import Generic, TypeVar, cast

import onnx_ir as ir

from ..support.discovery import import_plugins, import_submodules

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., object])

ENTRY_POINT_GROUP = "passlens.operators"


class OperatorTable(Generic[T]):
    """`what` names an entry in the error for a second one: "shape rule"."""

    def __init__(self, what: str) -> None:
        self._what = what
        self.entries: dict[tuple[str, str], T] = {}  # so far: other domains may yet add theirs

    def add(self, domain: str, op_type: str, entry: T) -> None:
        if (domain, op_type) in self.entries:
            raise ValueError(f"{op_type} already has a {self._what}.")
        self.entries[domain, op_type] = entry

    def setdefault(self, domain: str, op_type: str, entry: T) -> T:
        return self.entries.setdefault((domain, op_type), entry)

    def register(self, op_types: str, *, domain: str = "") -> Callable[[Function], Function]:
        """A decorator that adds a function for some operators, named with spaces between."""

        def add_function(function: Function) -> Function:
            for op_type in op_types.split():
                self.add(domain, op_type, cast(T, function))
            return function

        return add_function

    def get(self, domain: str, op_type: str) -> T | None:
        if domain or (entry := self.entries.get(("", op_type))) is None:
            _import_other_domains()
            return self.entries.get((domain, op_type))
        return entry

    def of(self, node: ir.Node) -> T | None:
        return self.get(node.domain, node.op_type)

    def operators(self) -> Set[tuple[str, str]]:
        """The domain and type of each operator that has an entry."""
        _import_other_domains()
        return self.entries.keys()


@functools.cache
def _import_other_domains() -> None:
    """Most models need none of them, so they wait until a table lacks an operator."""
    import_submodules("passlens.core.domains")
    import_plugins(ENTRY_POINT_GROUP)
