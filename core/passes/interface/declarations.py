"""What the passes that change a model's inputs and outputs share."""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from ...rewrite import Edit, Rewriter
from ...rewrite.draft import Draft
from ...rewrite.schemas import all_faults
from ...shapes import Expr, Shapes, TensorInfo, correct_declarations
from ...shapes.inference.info import declarable_type, dim_of
from ...support.errors import PipelineError


def first_node(rewriter: Rewriter) -> ir.Node:
    """Where a change to the whole model stands in the log."""
    if len(rewriter.model.graph) == 0:
        raise PipelineError("The model has no nodes, so its interface cannot be changed.")
    return rewriter.model.graph[0]


def type_of(value: ir.Value, shapes: Shapes) -> tuple[ir.TypeProtocol | None, ir.Shape | None]:
    """The inferred type and shape, or where inference has none, the declared one."""
    info, kind = shapes[value], value.type
    if info.contents is not None:
        maker = value.producer()
        is_optional = maker is not None and maker.op_type == "Optional"
        if kind is None and (dtype := info.contents.item.dtype) is not None:
            kind = (ir.OptionalType if is_optional else ir.SequenceType)(ir.TensorType(dtype))
        return kind or declarable_type(info), value.shape
    if info.dtype is not None:
        kind = ir.TensorType(info.dtype)
    return kind, value.shape if info.sizes is None else _shape(info, shapes)


def _shape(info: TensorInfo, shapes: Shapes) -> ir.Shape:
    def declared(size: Expr) -> int | str | None:
        """A formula such as `batch*seq` serves as a name, so equal sizes stay equal."""
        if (number := size.as_int()) is not None:
            return number
        symbols = [shapes.symbols.get(name) for name in size.symbols]
        is_named = all(symbol and symbol.is_input and symbol.named for symbol in symbols)
        return str(size) if is_named and dim_of(size).exact else None

    return ir.Shape(map(declared, info.sizes or ()))


def update_declarations(rewriter: Rewriter, edit: Edit) -> None:
    """After the inputs have changed, infer again, and make the outputs say what is now fixed."""
    rewriter.infer_again()
    correct_declarations(rewriter.model, rewriter.shapes)
    for value in rewriter.model.graph.outputs:
        kind, shape = type_of(value, rewriter.shapes)
        if shape is not None and value.shape is not None and len(shape) == len(value.shape):
            pairs = zip(shape, value.shape, strict=True)
            shape = ir.Shape(new if isinstance(new, int) else old for new, old in pairs)
        edit.set_type(value, kind, shape)


@contextmanager
def keeping_valid(rewriter: Rewriter, edit: Edit, refusal: str, advice: str = "") -> Iterator[None]:
    """For an edit after which any tensor may have another type or shape.

    Raises PipelineError, which starts with `refusal`, if a node no longer takes what it gets.
    """
    earlier = _misfits(rewriter)
    yield
    edit.finish()
    update_declarations(rewriter, edit)
    for node, reason in _misfits(rewriter).items():
        if node not in earlier:
            raise PipelineError(f"{refusal}: {reason}{advice}")
    rewriter.rely_on_no_fact()


def _misfits(rewriter: Rewriter) -> dict[str | None, str]:
    """By node id. A branch that a constant rules out may hold anything."""
    errors = (problem for problem in rewriter.shapes.problems if problem.kind == "error")
    misfits = {problem.node: f"at '{problem.node}', {problem.message}" for problem in errors}
    for node, fault in all_faults(Draft(rewriter.model, rewriter.shapes)).items():
        misfits.setdefault(node.name, f"{node.op_type} '{node.name}' {fault.text}.")
    return misfits
