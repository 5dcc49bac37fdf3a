"""Following rows through the operators that keep their elements in order."""

from dataclasses import replace

from ..shapes.inference.info import Sizes
from ..symbolic.expr import ONE, ZERO, Expr, product
from .mends import Become, Element, ReshapeOperand, SetSizes, TransposeOperand
from .sized import element_for
from .step import MIXES, NO_SHAPE, Step, Track, latest


def follow_reshape(step: Step) -> list[Track]:
    """For any operator that keeps its elements in order. The rows must stay on one axis."""
    data, old, node = step[0], step.op.outputs[0], step.node
    if step[1].axis is not None:
        raise step.lost("takes its shape from the values of the rows")
    if old.sizes is None or product(old.sizes) != product(step.op.sizes(0)):
        raise step.lost(NO_SHAPE)
    natural = step.infer()[0].sizes
    if not (options := _places(step, natural)):
        raise step.lost(MIXES if old.sizes else "drops the axis")
    option, choice = step.choose(len(options))
    result = replace(options[option], choices=latest([*data.choices, *choice]))
    if result.length == step.resizing.count:
        result = replace(result, squeezed_by=None)
    elif node.op_type == "Squeeze" and data.length == step.resizing.count:
        result = replace(result, squeezed_by=node)
    if natural != result.sizes or _before(result) != _before(data):
        source = _move_rows(step, 0, result)
        if node.op_type != "Reshape":
            step.mends.append(Become(node, "Reshape", {}))
        step.mends.append(SetSizes(node, 1, reshape_target(step, source, result.sizes)))
    return [result]


def align_merged_rows(step: Step) -> None:
    """With one row, `seq * batch` and `batch * seq` are alike. With more, one must give way."""
    like = min(step.with_rows, key=lambda track: track.outer != 1)
    for index, track in enumerate(step.inputs if step.resizing.old == 1 else ()):
        if track and track.axis is not None and track.length == like.length:
            wanted = replace(track, outer=like.outer)
            if wanted != track:
                _move_rows(step, index, wanted)
                _reshape_operand(step, index, wanted.sizes)
                step.inputs[index] = wanted


def _before(track: Track) -> Expr:
    """How many pieces each row is in: the product of the sizes before the rows."""
    return product(track.sizes[: track.axis]) * track.outer


def _move_rows(step: Step, index: int, wanted: Track) -> Sizes:
    """Put an operand's elements into the order of `wanted`, and give its new shape.

    A simplifier takes a Transpose that moves a single row for a Reshape. This puts it back.
    """
    data, count = step[index], step.resizing.count
    if _before(data) == _before(wanted):
        return data.sizes
    each = product(data.sizes) // count
    steps = [(_before(data), count, each // _before(data))] * (_before(data) != 1)
    steps += [(count, _before(wanted), each // _before(wanted))] * (_before(wanted) != 1)
    for sizes in steps:
        _reshape_operand(step, index, sizes)
        step.mends.append(TransposeOperand(step.node, index, (1, 0, 2)))
    return ()


def _reshape_operand(step: Step, index: int, sizes: Sizes) -> None:
    step.mends.append(ReshapeOperand(step.node, index, plain_target(step, sizes)))


def plain_target(step: Step, sizes: Sizes) -> tuple[Element, ...]:
    """For a new Reshape, which has no target to keep elements of."""
    return reshape_target(replace(step, inputs=step.inputs[:1]), (), sizes)


def _places(step: Step, natural: Sizes | None) -> list[Track]:
    """Where the rows can be, the likeliest first. There are several only for a single row."""
    data, old, resizing = step[0], step.op.outputs[0], step.resizing
    sizes, places = old.sizes or (), []
    for axis, size in enumerate(sizes if ZERO not in sizes else ()):
        outer = _before(data).exact_div(product(sizes[:axis]))
        if outer is not None and size.exact_div(outer * resizing.old) is not None:
            places.append(step.rows(old, axis, replace(data, outer=outer)))
    own = [place for place in places if place.length == resizing.count]
    as_it_is = [place for place in places if place.sizes == natural]
    # These say where the rows go. A constant target may as well hold the old size.
    if own and as_it_is and (step.node.op_type in ("Squeeze", "Unsqueeze") or step[1].counts_rows):
        return as_it_is if as_it_is[0] in own else as_it_is + own
    if own:  # an axis that is just as long as the rows is theirs, even if merging would get further
        return sorted(own, key=lambda p: (p not in as_it_is, p.axis != resizing.home))
    may_move = resizing.old == 1 and places and step.node.op_type != "Squeeze"
    moved = [step.rows(old, axis) for axis, size in enumerate(sizes) if may_move and size == 1]
    merged = sorted(
        places, key=lambda p: (p.outer != 1, p not in as_it_is, p.axis != resizing.home)
    )
    return merged + moved if merged[:1] == as_it_is else moved + merged


def reshape_target(step: Step, source: Sizes, sizes: Sizes) -> tuple[Element, ...]:
    """A constant wherever 0 for "copy" and one -1 can say it."""
    copies = not step.op.attr("allowzero", 0)
    target: list[Element | None] = []
    for axis, size in enumerate(sizes):
        is_copy = copies and not step.resizing.is_in(size) and source[axis : axis + 1] == (size,)
        target.append(ZERO if size.symbols and is_copy else element_for(step, 1, axis, size))
    unknown = [axis for axis, element in enumerate(target) if element is None]
    varying = [axis for axis, size in enumerate(sizes) if size.symbols]
    if len(unknown) > 1:
        raise step.lost(NO_SHAPE)
    if unknown or (len(varying) == 1 and step.resizing.size is None):
        target[(unknown or varying)[0]] = None
    return tuple(-ONE if element is None else element for element in target)
