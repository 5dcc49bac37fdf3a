"""The commands that look at a model. Each imports what only it needs, to keep start-up short."""

import sys
from typing import Literal

import click

from passlens import core
from passlens.core.model.axes import why_no_data
from passlens.core.model.origin import protect_files
from passlens.core.report.display import is_page
from passlens.core.shapes import bound_shapes, infer_shapes
from passlens.core.shapes.bounds.roofline import Machine
from passlens.core.support.files import read_text, write_whole
from passlens.core.support.text import format_bytes, format_count, listing, or_unbounded, plural
from passlens.core.workspace.outputs import describe_value, save_npz

from .destinations import prepare_output
from .printing import json_flag, print_accuracy, print_json, print_table, say, warn
from .source import Source, takes_source

_LESSON = "lesson:"


@click.command()
@click.argument("model")
@click.option(
    "--memory", type=click.IntRange(0), metavar="MIB", help="Say what fits in it, weights apart."
)
@click.option("--roofline", is_flag=True, help="Model the time from FLOPs and bytes moved.")
@click.option("--gflops", type=float, help=f"The roofline's GFLOP/s. [default: {Machine.gflops:g}]")
@click.option("--bandwidth", type=float, help=f"Its GB/s. [default: {Machine.bandwidth:g}]")
@json_flag
@takes_source
def shapes(
    model: str,
    memory: int | None,
    roofline: bool,
    as_json: bool,
    source: Source,
    **limits: float | None,
) -> None:
    """Print every tensor's formula and bound, the peak memory, the arena and the FLOPs."""
    from passlens.core.shapes.bounds.labels import (
        arena_facts,
        decoder_facts,
        formula_label,
        shape_label,
    )

    from .roofline import print_roofline, roofline_json

    given = {name: limit for name, limit in limits.items() if limit is not None}
    machine = Machine(**given) if roofline or given else None
    original = source.load(model) if source.passes else source.open(model)
    opened, before = source.transformed(original), None
    if machine and source.passes:
        bounds = source.bounds_for(original)
        before = bound_shapes(original, infer_shapes(original, bounds.hints), bounds)
    bound = core.infer_bounds(opened, source.bounds_after_passes(opened))
    fits = {} if memory is None else bound.what_fits(memory << 20)
    if as_json:
        modelled = {"roofline": roofline_json(before, bound, machine)} if machine else {}
        print_json(bound.to_json() | ({"fits": fits} if fits else {}) | modelled)
    else:
        rows = [
            (
                key,
                tensor.type_name or "?",
                formula_label(tensor),
                shape_label(tensor),
                f"unbounded from {tensor.lost_at}"
                if tensor.lost_at
                else or_unbounded(tensor.bytes, format_bytes),
            )
            for key, tensor in bound.tensors.items()
            if not tensor.is_weight
        ]
        print_table([("TENSOR", "TYPE", "FORMULA", "BOUND", "BYTES"), *rows])
        for constraint in bound.shapes.constraints:
            say(f"Constraint: {constraint}")
        if bound.assumption:
            say(bound.assumption)
        say(f"Peak memory: {or_unbounded(bound.peak_bytes, format_bytes)}")
        for title, text in arena_facts(bound):
            say(f"{title}: {text}")
        say(f"FLOPs: {or_unbounded(bound.flops, format_count)}")
        say(f"Parameters: {bound.parameters:,}")
        for title, text in decoder_facts(bound.decoding) if bound.decoding else ():
            say(f"{title}: {text}")
        for name, size in fits.items():
            say(f"The {name.replace('_', ' ')} that fits: {or_unbounded(size, '{:,}'.format)}")
        if free := [name for name in bound.shapes.input_symbols if bound.symbols[name].max is None]:
            say(f"Bound {', '.join(free)} with --max-batch, --max-seq or --bound NAME=N.")
        records = bound.shapes.symbols.values()
        lost = [s.name for s in records if s.limit is None and bound.symbols[s.name].lost_at]
        if lost:
            say(f"Only a run settles {listing(lost)}. Give a limit with --bound NAME=N.")
        if machine:
            print_roofline(before, bound, machine)
    for problem in bound.problems:
        warn(str(problem))


@click.command()
@click.argument("model")
@click.option("-o", "--output", metavar="OUT.npz", help="Save the outputs, keyed by name.")
@takes_source
def run(model: str, output: str | None, source: Source) -> None:
    """Run a model on NumPy and on its groups' backends, with --inputs or with generated ones."""
    from passlens.core.inputs import describe_inputs, generate_inputs
    from passlens.core.runtime import borrowed_note
    from passlens.core.workspace.watched_run import origins_in

    prepare_output(output, source)
    opened, samples = source.open_with_inputs(model)
    if output is not None:
        protect_files(opened, output)
    bounds = source.bounds_after_passes(opened)
    if samples:
        inputs = samples[0].inputs
        if len(samples) > 1:
            say(f"Running the first {samples.first(1).describe()} of {samples.describe()}.")
    else:
        inputs = generate_inputs(opened, bounds=bounds)
        say(f"Generated inputs: {describe_inputs(inputs)}")
        if cause := why_no_data(opened):
            warn(cause)
    outputs = core.run_model(
        opened,
        inputs,
        bounds=bounds,
        on_group=lambda group: (warn if group.fallback else say)(str(group)),
    )
    if output is not None:
        with write_whole(output) as stream:
            save_npz(outputs, stream)
    if borrowed := borrowed_note(opened):
        say(borrowed)
    print_table([(name, describe_value(value)) for name, value in outputs.items()])
    for origin in origins_in(outputs, opened, inputs, bounds):
        warn(str(origin))


@click.command()
@click.argument("model")
@click.argument("query")
@json_flag
@takes_source
def query(model: str, query: str, as_json: bool, source: Source) -> None:
    """Find a pattern, such as 'Relu(Conv(*))'. A QUERY of @FILE is read from that file."""
    from passlens.core.query import likely_slips, parse_query

    text = read_text(query[1:]) if query.startswith("@") else query
    opened = source.open(model)
    matches = core.query_model(opened, text)
    for sentence in likely_slips(opened, parse_query(text)):
        warn(sentence)
    if as_json:
        print_json({"matches": [match.to_json() for match in matches]})
        return
    for match in matches:
        bindings = "".join(f"  %{name}={tensor}" for name, tensor in match.bindings.items())
        say(", ".join(match.nodes) + bindings)
    say(f"{len(matches):,} match{'' if len(matches) == 1 else 'es'}")


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--no-verify", is_flag=True, help="Do not compare the outputs.")
@click.option("--outputs", is_flag=True, help="Compare only the outputs, and give their accuracy.")
@click.option("--tolerance", type=float, help="As a share of each output's largest magnitude.")
@click.option("--min-cosine", type=float, help="With --outputs, pass at this cosine or above.")
@json_flag
@takes_source
def diff(
    a: str,
    b: str,
    no_verify: bool,
    outputs: bool,
    tolerance: float | None,
    min_cosine: float | None,
    as_json: bool,
    source: Source,
) -> None:
    """Compare two models by structure, and by their outputs. Exits 1 if they differ."""
    from passlens.core.check import compare_models
    from passlens.core.diff.text_diff import text_diff

    if outputs and no_verify:
        raise core.PasslensError("--outputs does not go with --no-verify.")
    if min_cosine is not None and not outputs:
        raise core.PasslensError("--min-cosine needs --outputs.")
    (first, inputs), second = source.open_with_inputs(a), source.open(b)
    if outputs:
        measured = core.compare_outputs(
            first, second, inputs=inputs, tolerance=tolerance, min_cosine=min_cosine
        )
        if as_json:
            print_json({"check": measured.to_json()})
        else:
            print_accuracy(measured)
            say(f"Outputs: {measured.verdict}. {measured.reason}")
        sys.exit(1 if measured.objection else 0)
    found = core.diff_models(first, second)
    check = None
    if not (no_verify or found.is_empty):
        check = compare_models(
            first, second, inputs=inputs[0].inputs if inputs else None, tolerance=tolerance
        )
    if as_json:
        print_json({**found.to_json(), "check": check and check.to_json()})
    elif found.is_empty:
        say("The models have the same structure" + ("." if found.unchecked else " and weights."))
    else:
        say(text_diff(first, second, found))
        for group in found.groups:
            say(f"{group.count} × {group.title}")
        counts = len(found.removed), len(found.added), len(found.changed)
        say("{} removed, {} added, {} changed".format(plural(counts[0], "node"), *counts[1:]))
        if check is not None:
            say(f"Outputs: {check.verdict}. {check.reason}")
    for sentence in found.unchecked:
        warn(sentence)
    sys.exit(0 if found.is_empty else 1)


@click.command()
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="FILE", help="A .svg, .png, .dot or .html.")
@click.option("--diff", is_flag=True, help="Draw the model before and after --passes.")
@click.option("--against", metavar="MODEL", help="Draw the diff from this other model.")
@click.option("--collapse", is_flag=True, help="Draw a big model as blocks.")
@click.option("--library", metavar="DIR", help="For a lesson: the folder with its models.")
@click.option("--theme", type=click.Choice(["light", "dark"]), default="light")
@takes_source
def render(
    model: str,
    output: str,
    diff: bool,
    against: str | None,
    collapse: bool,
    library: str | None,
    theme: Literal["light", "dark"],
    source: Source,
) -> None:
    """Draw a model, or a diff, as the app does.

    An .html file is a page with the canvas. With --passes it has each pass's diff and check.
    MODEL can then also be a lesson: a .toml file, or lesson:NAME for a bundled one.
    """
    is_lesson = model.startswith(_LESSON) or model.lower().endswith(".toml")
    if is_lesson and (diff or against or source.passes):
        raise core.PasslensError("A lesson names its own passes: no --passes, --diff or --against.")
    if library and not is_lesson:
        raise core.PasslensError("--library goes only with a lesson.")
    if diff and (against or not source.passes):
        raise core.PasslensError("--diff needs --passes, and does not go with --against.")
    prepare_output(output, source)
    if is_lesson:
        core.render_lesson(model.removeprefix(_LESSON), output, library=library)
        return
    original = source.load(model)
    if is_page(output) and source.passes and not against:
        source.optimize(original, source.passes, report=output)
        return
    result = source.transformed(original)
    before = source.load(against) if against else original if diff else None
    bounds = source.bounds_after_passes(result)
    core.render(result, output, before=before, bounds=bounds, collapse=collapse, theme=theme)
