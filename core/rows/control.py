"""Following rows into the bodies of If, Loop and Scan, and out again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..shapes.inference.scope import Scope
from .constants import give_rows
from .step import NO_SHAPE, Step, Track, latest

# Follows a body from the tracks of its inputs, perhaps as a trial, and gives those of its outputs.
Enter = Callable[[Scope, Sequence[Track | None], bool], list[Track]]

_BY_VALUES = "decides by the values of the rows, which could each decide differently"


def follow_if(step: Step, enter: Enter) -> list[Track]:
    if step.with_rows:
        raise step.lost(_BY_VALUES)
    if step[0].counts_rows and not any(body.never_runs for body in step.op.bodies):
        raise step.lost("computes with the number of rows")
    branches = [enter(body, [], False) for body in step.op.bodies if not body.never_runs]
    results = []
    for old, *options in zip(step.op.outputs, *branches, strict=False):
        first = options[0]
        if len({(option.axis, option.outer) for option in options}) > 1:
            raise _lost(step, "has the rows on other axes in its two branches", options)
        if first.axis is not None:
            results.append(_leaving(step, first, step.rows(old, first.axis, first), options))
        elif all(option == first for option in options):
            results.append(first if first.counts_rows else Track(old))
        else:
            counts_rows = any(option.counts_rows for option in options)
            results.append(Track(old.without_values() if counts_rows else old, None, counts_rows))
    return results


def follow_loop(step: Step, enter: Enter) -> list[Track]:
    if any(step[index].is_changed for index in (0, 1)):
        raise step.lost(_BY_VALUES if step[1].is_changed else "runs once for each row")
    carried = range(2, len(step.inputs))
    results = _settled(step, enter, carried, 1, [None, None], [])
    if results[0].is_changed:
        raise _lost(step, _BY_VALUES, results[:1])
    return _outputs(step, carried, results[1:], [0] * len(results))


def follow_scan(step: Step, enter: Enter) -> list[Track]:
    op, slices = step.op, []
    if op.opset < 9:
        raise step.lost("is not known to keep rows apart")
    carried = range(len(step.inputs) - op.required("num_scan_inputs"))
    scanned = step.inputs[len(carried) :]
    for track, axis in zip(scanned, op.attr("scan_input_axes") or [0] * len(scanned), strict=True):
        assert track is not None
        if track.counts_rows or (track.axis is not None and track.axis == axis % len(track.sizes)):
            raise step.lost("runs once for each row")
        is_after = track.axis is not None and track.axis > axis % len(track.sizes)
        slices.append(replace(track, axis=(track.axis or 0) - 1) if is_after else track)
    results = _settled(step, enter, carried, 0, [], slices)
    return _outputs(step, carried, results, op.attr("scan_output_axes") or [0] * len(results))


def _settled(
    step: Step,
    enter: Enter,
    carried: range,
    first_result: int,
    before: Sequence[Track | None],
    after: Sequence[Track],
) -> list[Track]:
    """The body's results, once each carried tensor has its rows where it had them at the start."""
    (body,) = step.op.bodies
    assert body.graph is not None
    while True:
        given = zip([*before, *(step[i] for i in carried), *after], body.graph.inputs, strict=True)
        inputs = [
            step.rows(body.info(value), track.axis, track)
            if track is not None and track.axis is not None
            else None
            for track, value in given
        ]
        results = enter(body, inputs, True)
        pairs = [(i, step[i], end) for i, end in zip(carried, results[first_result:], strict=False)]
        if any(start.counts_rows or end.counts_rows for _, start, end in pairs):
            raise step.lost("computes with the number of rows")
        unlike = [(i, a, b) for i, a, b in pairs if (a.axis, a.outer) != (b.axis, b.outer)]
        if not unlike:
            return enter(body, inputs, False)
        for index, start, end in unlike:
            # A state that starts as a constant gets its rows in the first turn.
            if start.axis is not None or end.axis is None or len(start.sizes) != len(end.sizes):
                raise _lost(step, "moves the rows from one turn to the next", [end])
            if step.rows(start.info, end.axis).length != end.length:
                raise _lost(step, "moves the rows from one turn to the next", [end])
            give_rows(step, index, end.axis, end)


def _outputs(
    step: Step, carried: range, results: Sequence[Track], axes: Sequence[int]
) -> list[Track]:
    """`axes` are those along which the results after the carried ones are stacked."""
    tracks = []
    for position, (old, result) in enumerate(zip(step.op.outputs, results, strict=False)):
        if result.counts_rows:
            raise step.lost("computes with the number of rows")
        if (axis := result.axis) is None:
            tracks.append(Track(old))
            continue
        if old.sizes is None:
            raise step.lost(NO_SHAPE)
        if position >= len(carried):
            axis += axes[position - len(carried)] % len(old.sizes) <= axis
        tracks.append(_leaving(step, result, step.rows(old, axis, result), [result]))
    return tracks


def _leaving(step: Step, inner: Track, outer: Track, sources: Sequence[Track]) -> Track:
    if outer.length != inner.length:
        raise step.lost(NO_SHAPE)
    return replace(outer, choices=_choices(step, sources))


def _choices(step: Step, tracks: Sequence[Track]) -> tuple[int, ...]:
    return latest([*step.choices, *(choice for track in tracks for choice in track.choices)])


def _lost(step: Step, reason: str, tracks: Sequence[Track]) -> Exception:
    error = step.lost(reason)
    error.choices = _choices(step, tracks)
    return error
