"""`passlens optimize` and `passlens passes`."""

import gc
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passlens import core
from passlens.core.backends.predictions import predictions
from passlens.core.model import count_operators, weight_bytes
from passlens.core.model.axes import why_no_data
from passlens.core.model.origin import protect_weights
from passlens.core.report.display import is_page
from passlens.core.rewrite import Pass, PassRow, PipelineRun, all_passes, notices
from passlens.core.rewrite.counting import (
    count_body_operators,
    describe_bodies,
)
from passlens.core.rewrite.default import DEFAULT_PASSES
from passlens.core.rewrite.goals import GOALS
from passlens.core.rewrite.options import Option, options_of
from passlens.core.support.errors import BudgetError
from passlens.core.support.files import is_same_file
from passlens.core.support.text import format_bytes, format_change, format_delta, listing, plural

from .destinations import prepare_output
from .printing import json_flag, print_accuracy, print_json, print_table, say, warn
from .source import Source, takes_source

if TYPE_CHECKING:
    from passlens.core.check import Check


@click.command()
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="OUT", help="Where to write the result.")
@click.option("--no-verify", is_flag=True, help="Do not check the outputs.")
@click.option("--tolerance", type=float, help="As a share of each output's largest magnitude.")
@click.option(
    "--strict", is_flag=True, help="Also refuse what is unchecked, or lossy past a budget."
)
@click.option("--report", metavar="FILE.html", help="Also write a report for a code review.")
@json_flag
@takes_source
def optimize(
    model: str,
    output: str,
    no_verify: bool,
    tolerance: float | None,
    strict: bool,
    report: str | None,
    as_json: bool,
    source: Source,
) -> None:
    """Run passes (`default` unless --passes is given), check the outputs, and save the result.

    If the outputs differ or an edit is declined, it exits 1 and writes nothing but the report.
    With --strict it also does if they were not checked, if a pass failed, or if the result is lossy
    with no budget or beyond it. A budget is --tolerance, or one that the pass states.
    """
    if no_verify:
        # Little is garbage before the end, and each collection walks all that is new.
        gc.set_threshold(2_000_000)
    if report is not None:
        _check_report_path(Path(report), model, output)
    for path in (output, report):
        prepare_output(path, source)
    # Windows cannot replace a file that is open.
    original = source.load(model, at_once=is_same_file(output, model))
    protect_weights(original, output)  # now, and not after the passes and the report
    pipeline = "default" if source.passes is None else source.passes
    checking: dict[str, Any] = {"verify": not no_verify, "tolerance": tolerance, "report": report}
    try:
        result = source.optimize(original, pipeline, title=Path(model).name, **checking)
    except BudgetError as error:
        say(f"Error: {error} Nothing was written.", error=True)
        sys.exit(1)
    is_refused = result.check.verdict == "differs" or (strict and bool(result.objections))
    is_refused |= result._run.has_refusal
    if not is_refused:
        for sentence in core.save_model(result.model, output):
            warn(sentence)
    summary = _summary(result, result._run, None if is_refused else output)
    summary["report"] = report
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary, result._run, result.check)
    for sentence in notices.unsettled(result._run):
        warn(sentence)
    if result.check.verdict == "not checked":
        warn(f"The outputs were not checked. {result.check.reason}")
    elif cause := why_no_data(result.model):
        warn(cause)
    for objection in result.objections if strict else ():
        say(f"Refused by --strict: {objection}", error=True)
    if not is_refused and (budget := result.check.budget) and budget.overrun:
        warn(budget.overrun)
    sys.exit(1 if is_refused else 0)


def _check_report_path(report: Path, *models: str) -> None:
    if not is_page(report):
        raise core.PasslensError(f"A report's name must end in .html, and {report} does not.")
    if any(is_same_file(report, model) for model in models):
        raise core.PasslensError(
            f"The report needs a file of its own, and would overwrite the model {report}."
        )


def _summary(result: core.Optimized, run: PipelineRun, output: str | None) -> dict[str, Any]:
    models = {"before": run.original.model, "after": result.model}
    return {
        "errors": result.errors,
        "warnings": notices.warnings(run),
        "pipeline": str(run.pipeline),
        "output": output,
        "operators": {when: count_operators(model).total() for when, model in models.items()},
        "weight_bytes": {when: weight_bytes(model) for when, model in models.items()},
        "assumes_nonempty": run.assumes_nonempty,
        "assumes_equal": run.assumes_equal,
        "passes": [_row_summary(row) for row in run.rows],
        "predictions": [asdict(prediction) for prediction in predictions(run)],
        "unlocks": [{"sentence": u.sentence, "pipeline": u.pipeline} for u in result.unlocks],
        "blocklists": result.blocklists,
        "objections": result.objections,
        "check": result.check.to_json(),
    }


def _row_summary(row: PassRow) -> dict[str, Any]:
    return {
        "name": row.pass_.name,
        "operator_delta": dict(sorted(row.operator_delta.items())),
        "rewrites": [
            {"node": r.node, "rule": r.rule, "sentence": r.sentence} for r in row.rewrites
        ],
        "remarks": [{"node": r.node, "rule": r.rule, "sentence": r.sentence} for r in row.remarks],
        "error": row.error,
    }


def _print_summary(summary: dict[str, Any], run: PipelineRun, check: "Check") -> None:
    for failure in notices.failures(run):
        say(f"FAILED: {failure.sentence}")
    print_table(
        [
            (
                row.pass_.name,
                format_delta(row.shown_delta.total()).rjust(6),
                plural(len(row.rewrites), "rewrite")
                + (f", {len(row.remarks)} declined" if row.remarks else ""),
            )
            for row in run.rows
            if row.rewrites or row.remarks
        ]
    )
    weights = summary["weight_bytes"]
    print_accuracy(check)
    hidden, inside = (count_body_operators(s.model).total() for s in (run.original, run.final))
    before, after = summary["operators"]["before"] - hidden, summary["operators"]["after"] - inside
    bodies = f", and {describe_bodies(inside)}" if inside else ""
    say(f"Operators: {format_change(before, after, str)}{bodies}")
    say(f"Weights: {format_change(weights['before'], weights['after'], format_bytes)}")
    for line in (line for prediction in predictions(run) for line in prediction.lines()):
        say(line)
    for name, blocklist in summary["blocklists"].items():
        spared = len(blocklist)
        option = Option("blocklist", "list", (), "").write(tuple(blocklist)) if spared else ""
        again = shlex.quote(f"{name.partition('#')[0]}{{{option}}}" if spared else name)
        say(f"The budget keeps {plural(spared, 'node')} in float. Without the search: {again}")
    for unlock in summary["unlocks"]:
        say(f"{unlock['sentence']}: --passes {shlex.quote(unlock['pipeline'])}")
    for assumption in notices.assumptions(run):
        say(assumption.sentence)
    for notice in notices.generated_ranges(run):
        say(f"WARNING: {notice.sentence} Give real ones with --calibration.")
    say(f"{notices.check_title(run, 'Check')}: {check.verdict}. {check.reason}")
    written = [path for path in (summary["output"], summary["report"]) if path]
    say(f"Wrote {listing(written)}" if written else "Nothing was written.")


@click.command()
@json_flag
def passes(as_json: bool) -> None:
    """List the goals, and the passes with their options."""
    names = [*DEFAULT_PASSES, *sorted(all_passes().keys() - set(DEFAULT_PASSES))]
    described = [_describe(all_passes()[name]) for name in names]
    if as_json:
        print_json({"goals": [goal._asdict() for goal in GOALS.values()], "passes": described})
        return
    for goal in GOALS.values():
        say(f"{goal.name} (the goal {goal.label})")
        say(f"    {goal.summary}")
        if goal.passes != goal.name:
            say(f"    It stands for {goal.passes}.")
        say()
    for entry in described:
        traits = ["exact" if entry["exact"] else "lossy", *(["in default"] * entry["default"])]
        say(f"{entry['name']} ({', '.join(traits)})")
        for line in entry["description"].splitlines():
            say(f"    {line}".rstrip())
        for option in entry["options"]:
            if option["name"] not in options_of(Pass):
                say(f"    {{{option['name']}=…}}  {option['help']}")
        say()
    say("Every pass also takes {skip=ID,…}: the nodes at which it must not rewrite.")
    say("And {may-differ=NAME,…}: input axes with such a name can differ in length.")


def _describe(pass_type: type[Pass]) -> dict[str, Any]:
    return {
        "name": pass_type.name,
        "description": pass_type.explanation(),
        "exact": pass_type.exact,
        "needs_weights": pass_type.needs_weights,
        "default": pass_type.name in DEFAULT_PASSES,
        "options": [
            {
                "name": option.name,
                "type": option.kind,
                "default": option.default,
                "help": option.help,
            }
            for option in options_of(pass_type).values()
        ],
    }
