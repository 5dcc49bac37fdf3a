"""The facts that inference starts from: the inputs' declarations, and what nodes demand of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from ...model import MapType
from ...model.axes import NamedAxis, axes_by_name, is_placeholder, shared_names
from ...symbolic.expr import Expr, Form, const, symbol
from .findings import Caveats, Constraint, Findings, Symbol
from .hints import Hint
from .info import Contents, TensorInfo, map_info

_CONTAINERS = (ir.SequenceType, ir.OptionalType, MapType)


@dataclass
class Refinements:
    """What one round of inference has shown about the inputs, for the next to start from."""

    ranks: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, Expr] = field(default_factory=dict)  # by the symbol that each replaces
    may_differ: Collection[str] = ()  # names whose axes each get a symbol of their own

    def learn(self, findings: Findings) -> bool:
        """Take in a round's findings, and tell whether any was new."""
        before = len(self.ranks) + len(self.sizes)
        self.ranks |= findings.ranks
        solver = _Solver(self.sizes, findings.symbols)
        for constraint in findings.constraints:
            if constraint.kind == "equal" and constraint.is_firm:
                solver.solve(constraint)
        return len(self.ranks) + len(self.sizes) > before


class _Solver:
    """Adds to `sizes` the symbols that equations pin to a number or to another symbol."""

    def __init__(self, sizes: dict[str, Expr], symbols: Mapping[str, Symbol]) -> None:
        self._sizes, self._symbols = sizes, symbols
        self._order = {name: position for position, name in enumerate(symbols)}
        self._replaced_by: dict[str | None, list[str]] = defaultdict(list)
        for name, size in sizes.items():
            self._replaced_by[size.as_symbol()].append(name)

    def solve(self, constraint: Constraint) -> None:
        try:
            difference = (constraint.left - constraint.right).substitute(self._sizes)
        except ZeroDivisionError:
            return
        if not all(atom.form is Form.INPUT for atom in difference.atoms()):
            return
        match difference.terms:
            case [((atom,), scale), ((), offset)] if offset % scale == 0 and offset * scale < 0:
                self._replace(atom.name, const(-offset // scale))
            case [((first,), a), ((second,), b)] if a == -b:
                kept, dropped = sorted(
                    (self._symbols[first.name], self._symbols[second.name]),
                    key=lambda s: (not s.named, self._order[s.name]),
                )
                # A name that the file gives is the user's handle on that axis, so it stays.
                if not dropped.named:
                    self._replace(dropped.name, symbol(kept.name))

    def _replace(self, name: str, size: Expr) -> None:
        names = [*self._replaced_by.pop(name, ()), name]
        self._sizes.update(dict.fromkeys(names, size))
        self._replaced_by[size.as_symbol()] += names


class Interface:
    """The facts of a graph's inputs. Their symbols and problems go into `findings`."""

    def __init__(
        self, graph: ir.Graph, hints: Mapping[str, Hint], known: Refinements, findings: Findings
    ) -> None:
        self._hints, self._known, self._findings = hints, known, findings
        self._declared_names = axes_by_name(graph)
        shared = shared_names(graph)
        self._untied = shared.keys() & known.may_differ
        self.tied = {name: axes for name, axes in shared.items() if name not in self._untied}
        self.caveats: dict[ir.Value, Caveats] = {}
        self._tied_in: dict[str, list[NamedAxis]] = defaultdict(list)  # by input
        for at in (at for axes in self.tied.values() for at in axes):
            self._tied_in[at.input].append(at)
        self._axes: dict[str, dict[tuple[str, int], None]] = defaultdict(dict)  # by symbol
        self.inputs = [self._info(value) for value in graph.inputs]
        # The size of each axis under a name that is no symbol.
        self.aliases = {
            name: [self._size(at.input, at.axis, ir.SymbolicDim(name)) for at in axes]
            for name, axes in self._declared_names.items()
            if not self._is_symbol(name)
        }
        for name, places in self._axes.items():
            findings.symbols[name] = replace(findings.symbols[name], axes=tuple(places))

    def _is_symbol(self, name: str | None) -> bool:
        return not is_placeholder(name) and name not in self._untied

    def _info(self, value: ir.Value) -> TensorInfo:
        name = value.name or ""
        if sources := self._tied_in.get(name):
            self.caveats[value] = Caveats(sources=frozenset(sources))
        if isinstance(value.type, _CONTAINERS):
            return self._container(name, value.type, value.shape)
        dtype = value.dtype or None
        dims = None if value.shape is None else list(value.shape)
        if (hint := self._hints.get(name)) and not value.is_initializer():
            declared = TensorInfo(dtype, None if dims is None else self._sizes(name, dims))
            if problem := hint.clash(declared, None):
                self._findings.problems[problem] = None
            elif dims is None:
                dtype, dims = dtype or hint.dtype, [ir.SymbolicDim(None), *hint.sizes[1:]]
                self.caveats[value] = Caveats(assumed=True)
        if dims is None and name in self._known.ranks:
            dims = [ir.SymbolicDim(None)] * self._known.ranks[name]
        if dims is None:
            return TensorInfo(dtype, shaped_like=name)
        return TensorInfo(dtype, self._sizes(name, dims))

    def _container(self, name: str, kind: ir.TypeProtocol, shape: ir.Shape | None) -> TensorInfo:
        if isinstance(kind, MapType):
            return map_info(self._add(f"{name}.entries", Form.DATA), kind.key, kind.value)
        if isinstance(kind.elem_type, _CONTAINERS):
            item = self._container(name, kind.elem_type, shape)
        else:
            item = TensorInfo(kind.dtype, None if shape is None else self._sizes(name, list(shape)))
        if isinstance(kind, ir.OptionalType):
            present = self._add(f"{name}.present", Form.DATA, const(1))
            return TensorInfo(contents=Contents(present, item, is_optional=True))
        ragged = frozenset(i for i, size in enumerate(item.sizes or ()) if size.as_int() is None)
        return TensorInfo(contents=Contents(self._add(f"{name}.length", Form.DATA), item, ragged))

    def _add(self, name: str, form: Form, limit: Expr | None = None) -> Expr:
        name = self._unused(name)
        self._findings.symbols[name] = Symbol(name, form, named=False, limit=limit)
        return symbol(name, form, limit)

    def _unused(self, name: str) -> str:
        while name in self._declared_names:
            name += "_"
        return name

    def _sizes(self, name: str, dims: list[int | ir.SymbolicDim]) -> tuple[Expr, ...]:
        return tuple(self._size(name, axis, dim) for axis, dim in enumerate(dims))

    def _size(self, input_name: str, axis: int, dim: int | ir.SymbolicDim) -> Expr:
        if isinstance(dim, int) and dim >= 0:
            return const(dim)
        given = None if isinstance(dim, int) or not self._is_symbol(dim.value) else dim.value
        name = given or self._unused(f"{input_name}[{axis}]")
        size = self._known.sizes.get(name, symbol(name))
        if kept := size.as_symbol():
            if kept not in self._findings.symbols:
                self._findings.symbols[kept] = Symbol(kept, named=kept in self._declared_names)
            self._axes[kept][input_name, axis] = None
        return size
