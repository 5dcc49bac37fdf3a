"""What a reader must know of a run beside its verdict, worded once for every front end."""

from typing import NamedTuple

from ..model.axes import axes_named
from ..support.text import listing
from .options import Option
from .stages import MAX_ROUNDS, PipelineRun

# A rewrite that rests on such ranges says so in its sentence.
NO_CALIBRATION = "With no calibration data, the ranges come from generated inputs and mean little."


class Notice(NamedTuple):
    label: str  # a few words, for a badge
    sentence: str


def failures(run: PipelineRun) -> list[Notice]:
    """One for each pass that was undone. They go before all else, as a verdict leaves them out."""
    return [
        Notice(
            f"{run.pipeline.name_of(row.slot)} {row.failure}",
            f"{row.error} The result is without it.",
        )
        for row in run.rows
        if row.error
    ]


def check_title(run: PipelineRun, title: str) -> str:
    """What to call the verdict, so that it is not taken for that of a failed pass."""
    return f"{title} of the other passes" if failures(run) else title


def assumptions(run: PipelineRun) -> list[Notice]:
    """What the result needs of its inputs that the original did not, and how to decline it."""
    notices = []
    if names := run.assumes_equal:
        needs = f"Needs the {axes_named(names)} to be equally long"
        advice = f"if they can differ, use {_declining('may-differ', names)}"
        notices.append(Notice("if same-named axes agree", f"{needs}; {advice}."))
    if names := run.assumes_nonempty:
        needs = f"Needs {listing(names, len(names))} ≥ 1"
        advice = f"if one can be 0, use {_declining('may-be-empty', names)}"
        notices.append(Notice(f"for {listing(names, most=2)} ≥ 1", f"{needs}; {advice}."))
    return notices


def generated_ranges(run: PipelineRun) -> list[Notice]:
    """One if the result rounds any tensor over a range that no real data gave."""
    is_so = any(NO_CALIBRATION in rewrite.sentence for rewrite in run.log)
    return [Notice("ranges from generated inputs", NO_CALIBRATION)] if is_so else []


def warnings(run: PipelineRun) -> list[str]:
    """Where the result lacks something that the file held or that the pipeline asked for."""
    of_edits = (r for row in run.rows if row.pass_.is_edit for r in row.remarks if r.is_warning)
    sentences = [*run.order_warnings, *(remark.sentence for remark in of_edits), *unsettled(run)]
    return list(dict.fromkeys(sentences))


def unsettled(run: PipelineRun) -> list[str]:
    sentence = f"default was still changing the model after {MAX_ROUNDS} rounds."
    return [] if run.settled else [sentence]


def _declining(option: str, names: list[str]) -> str:
    return f"default{{{Option(option, 'list', (), '').write(names)}}}"
