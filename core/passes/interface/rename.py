"""Giving a tensor or a dynamic axis another name."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import onnx_ir as ir

from ...model import all_graphs, tensor_keys
from ...model.axes import axes_by_name, is_placeholder
from ...model.extras import attach_extras, extras_of
from ...model.graphs import defined_values
from ...model.history import History, Renamed, record
from ...rewrite import Edit, Pass, Rewriter, option, register
from ...rewrite.names import rename
from ...rewrite.options import quote
from ...shapes import store_bounds, stored_bounds
from ...shapes.bounds.chosen import followed
from ...support.errors import PipelineError
from ...support.text import plural
from .declarations import first_node
from .naming import unknown_name

_AXIS_OF_TENSOR = re.compile(r"(.+)\[(-?[0-9]{1,9})\]", re.DOTALL)
# A name in a formula such as `floor(seq/2) + past`, where one before a bracket is a function.
_NAME_IN_FORMULA = re.compile(r"\b[^\W\d][\w.]*+(?!\s*\()")


@register
@dataclass(frozen=True)
class Rename(Pass):
    """Gives an input, an output, another tensor or a dynamic axis a new name.

    `rename{from=input.1 to=image}` renames a tensor, for its readers in subgraphs too.
    `rename{from=N to=batch}` renames an axis wherever it is declared, and `from=x[0]` names an axis
    by its place, even one that has no name yet. Bounds, hints and your own data follow.
    """

    name = "rename"
    changes_interface = True
    is_edit = True
    phase = None

    from_: str = option("", "A tensor, an axis's name, or TENSOR[AXIS] for an input or output.")
    to: str = option("", "The new name, which nothing in the model may have.")

    def renames(self) -> tuple[str, ...]:
        return self.from_, self.to

    def run(self, rewriter: Rewriter) -> None:
        rewriter.apply_at(self.rename, [first_node(rewriter)])

    def rename(self, anchor: ir.Node, rewriter: Rewriter) -> None:
        if self.from_ == self.to:
            rewriter.remark(anchor, "Nothing was renamed: give `from` and another name in `to`.")
        elif not (self.from_ and self.to.strip()):
            raise PipelineError("rename needs both names, as in rename{from=input.1 to=image}.")
        elif (value := self._tensor(rewriter.model)) is not None:
            self._rename_tensor(value, anchor, rewriter)
        else:
            self._rename_axis(anchor, rewriter)

    def _tensor(self, model: ir.Model) -> ir.Value | None:
        """One in a subgraph goes by its name if no other has that, and else by its whole key."""
        keys = tensor_keys(model)
        found = [value for value, key in keys.items() if key == self.from_]
        if not found and self.from_ not in _axis_names(model):
            found = [value for value in keys if value.name == self.from_]
        if len(found) > 1:
            raise PipelineError(
                f"rename: {len(found)} subgraphs or functions have a tensor '{self.from_}'. "
                f"Did you mean '{keys[found[0]]}'?"
            )
        return found[0] if found else None

    def _rename_tensor(self, value: ir.Value, anchor: ir.Node, rewriter: Rewriter) -> None:
        model, old = rewriter.model, str(value.name)
        if value.name == self.to:
            return rewriter.remark(anchor, f"The tensor is called '{self.to}' already.")
        self._require_free("tensor", {str(other.name) for other in _seen_with(value, model)})
        extras = extras_of(model)
        if old in extras.parameters:
            raise PipelineError(f"rename: a quantization_annotation needs the name '{old}'.")
        touched = [*filter(None, [value.producer()]), *value.consumers()]
        sentence = f"Renamed the {_role(value, model)} '{old}' to '{self.to}'."
        with rewriter.rewrite(touched[0] if touched else anchor, sentence) as edit:
            rename(value, self.to)
            for node in touched:
                edit.alter(node)
            if old in extras.annotated:
                attach_extras(model, replace(extras, annotated=extras.annotated | {self.to}))
            if value.graph is model.graph:
                _record(rewriter, Renamed("tensor", old, self.to))
        return None

    def _rename_axis(self, anchor: ir.Node, rewriter: Rewriter) -> None:
        model, names = rewriter.model, _axis_names(rewriter.model)
        old = self.from_
        if old not in names:
            value, axis = self._place(model, names)
            if is_placeholder(old := _name_of((value.shape or ())[axis])):
                return self._name_axis(value, axis, anchor, rewriter)
        if old == self.to:
            return rewriter.remark(anchor, f"The axis is called '{old}' already.")
        self._require_free_axis(names)
        new_names = {name: _substituted(name, old, self.to, names) for name in names}
        changed = [v for v in _declared(model) if any(new_names.get(n, n) != n for n in _dims(v))]
        sentence = f"Renamed the axis '{old}' to '{self.to}', in {plural(len(changed), 'tensor')}."
        with rewriter.rewrite(anchor, sentence) as edit:
            # In a formula that names an input's axis, it makes another symbol too.
            symbols = [name for name in axes_by_name(model.graph) if name in new_names]
            for value in changed:
                _set_names(edit, value, [new_names.get(name) for name in _dims(value)])
            others = (name for name in symbols if name not in (old, new_names[name]))
            _record(rewriter, *(Renamed("axis", n, new_names[n]) for n in (old, *others)))
        return None

    def _name_axis(self, value: ir.Value, axis: int, anchor: ir.Node, rewriter: Rewriter) -> None:
        """One without a name. The outputs that are known to be as long get the name too."""
        self._require_free_axis(_axis_names(rewriter.model))
        shapes, place = rewriter.shapes, f"{value.name}[{axis}]"
        size = sizes[axis] if len(sizes := shapes[value].sizes or ()) > axis else None
        with rewriter.rewrite(anchor, f"Named the axis {place} '{self.to}'.") as edit:
            _set_names(
                edit, value, [self.to if i == axis else None for i in range(len(_dims(value)))]
            )
            for output in rewriter.model.graph.outputs if value.is_graph_input() else ():
                pairs = zip(_dims(output), shapes[output].sizes or (), strict=False)
                names = [self.to if s == size and is_placeholder(n) else None for n, s in pairs]
                _set_names(edit, output, names)
            _record(rewriter, Renamed("axis", place, self.to))

    def _place(self, model: ir.Model, names: Collection[str]) -> tuple[ir.Value, int]:
        """The dynamic axis that `x[0]` stands for."""
        graph = model.graph
        ends = {str(value.name): value for value in (*graph.outputs, *graph.inputs)}
        if unnamed := axes_by_name(graph).get(self.from_):
            raise PipelineError(
                f"rename: '{self.from_}' only says that a size is unknown, so name one axis. "
                f"Did you mean '{unnamed[0].input}[{unnamed[0].axis}]'?"
            )
        if not (parts := _AXIS_OF_TENSOR.fullmatch(self.from_)):
            known = dict.fromkeys([*ends, *names, *tensor_keys(model).values()])
            raise unknown_name(self.name, "tensor or axis", self.from_, known, model)
        if (value := ends.get(parts[1])) is None:
            raise unknown_name(self.name, "input or output", parts[1], ends, model)
        dims, axis = list(value.shape or ()), int(parts[2])
        if not -len(dims) <= axis < len(dims):
            nearest = f" Did you mean '{value.name}[{len(dims) - 1 if axis > 0 else 0}]'?"
            rank = "no rank" if value.shape is None else f"rank {len(dims)}"
            raise PipelineError(f"rename: '{value.name}' declares {rank}.{nearest * bool(dims)}")
        if isinstance(size := dims[axis], int) and size >= 0:
            raise PipelineError(
                f"rename: {self.from_} is fixed at {size}, so it has no name. "
                f"make-dynamic{{axes={self.from_}:{self.to}}} would free it."
            )
        return value, axis % len(dims)

    def _require_free_axis(self, names: Collection[str]) -> None:
        if self.to.isdecimal():
            raise PipelineError(
                f"rename: {self.to} is a size, not a name. "
                f"set-input-types{{{quote(self.from_)}={self.to}}} would pin the axis."
            )
        if is_placeholder(self.to):
            raise PipelineError(f"rename: '{self.to}' is read as no name at all. Try 'n'.")
        self._require_free("axis", names)

    def _require_free(self, noun: str, taken: Collection[str]) -> None:
        if self.to in taken:
            free = next(n for i in itertools.count(1) if (n := f"{self.to}_{i}") not in taken)
            raise PipelineError(
                f"rename: another {noun} is called '{self.to}'. The nearest free name is '{free}'."
            )


def _record(rewriter: Rewriter, *changes: Renamed) -> None:
    model = rewriter.model
    for change in changes:
        record(model, change)
    if saved := stored_bounds(model):
        store_bounds(model, followed(saved, History(changes)))
    rewriter.infer_again()


def _role(value: ir.Value, model: ir.Model) -> str:
    if value in model.graph.inputs:
        return "input"
    return "output" if value in model.graph.outputs else "tensor"


def _seen_with(value: ir.Value, model: ir.Model) -> Iterator[ir.Value]:
    """The tensors of its main graph or function, at any depth. A function has names of its own."""
    tops = (model.graph, *(function.graph for function in model.functions.values()))
    for top in tops:
        if value.graph in (graphs := [top, *top.subgraphs()]):
            yield from (other for graph in graphs for other in defined_values(graph))


def _declared(model: ir.Model) -> list[ir.Value]:
    values = (value for graph in all_graphs(model) for value in defined_values(graph))
    return [value for value in values if value.shape is not None]


def _name_of(dim: int | ir.SymbolicDim) -> str:
    return str(dim) if isinstance(dim, int) else dim.value or ""


def _dims(value: ir.Value) -> list[str]:
    return [_name_of(dim) for dim in value.shape or ()]


def _axis_names(model: ir.Model) -> dict[str, None]:
    dims = (dim for value in _declared(model) for dim in value.shape or ())
    names = dict.fromkeys(_name_of(dim) for dim in dims if not isinstance(dim, int))
    return {name: None for name in names if not is_placeholder(name)}


def _substituted(name: str, old: str, new: str, names: Collection[str]) -> str:
    """A name counts as a formula if it is made of other axes' names and nothing else."""
    if name == old:
        return new
    if not all(word in names for word in _NAME_IN_FORMULA.findall(name)):
        return name
    return _NAME_IN_FORMULA.sub(lambda word: new if word[0] == old else word[0], name)


def _set_names(edit: Edit, value: ir.Value, names: list[str | None]) -> None:
    """None leaves an axis as it is."""
    if value.shape is None or not any(names):
        return
    shape = value.shape.copy()  # which keeps the denotations
    for axis, name in enumerate(names):
        if name is not None and name != _name_of(shape[axis]):
            shape[axis] = name
    edit.set_type(value, value.type, shape)
    if value.is_graph_input() or value.is_graph_output():
        for node in [*filter(None, [value.producer()]), *value.consumers()]:
            edit.alter(node)
