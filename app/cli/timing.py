"""`passlens time`."""

import click

from passlens import core
from passlens.core.support.text import format_seconds, listing

from .printing import json_flag, print_json, print_table, say
from .source import Source, takes_source

_MOST_ROWS = 15


@click.command("time")
@click.argument("model")
@click.option("--against", metavar="MODEL", help="Time this file as the model after.")
@click.option("--threads", type=click.IntRange(1), metavar="N", help="For onnxruntime.")
@click.option("--stages", is_flag=True, help="Also time each pass that changed the model.")
@click.option("--profile", is_flag=True, help="Also rank the nodes and blocks of the model after.")
@click.option(
    "--precisions", is_flag=True, help="Also compare fp16, int8 and 4-bit: accuracy, size and time."
)
@json_flag
@takes_source
def time_command(
    model: str,
    against: str | None,
    threads: int | None,
    stages: bool,
    profile: bool,
    precisions: bool,
    as_json: bool,
    source: Source,
) -> None:
    """Time a model before and after the passes, on onnxruntime with its optimiser on."""
    if against and (source.passes or stages):
        raise click.UsageError("--against times two files as they are: no --passes or --stages.")
    if against and precisions:
        raise click.UsageError("--precisions lowers one model, so it cannot go with --against.")
    before = source.load(model)
    passes = source.passes or "default"
    result = None if against else source.optimize(before, passes, verify=False)
    timed = core.time_model(
        before,
        source.load(against or "") if result is None else result,
        inputs=source.examples_for(before),
        bounds=source.bounds_for(before),
        threads=threads,
        stages=stages,
        profile=profile,
        precisions=precisions,
    )
    if as_json:
        print_json(timed.to_json())
        return
    say(str(timed))
    if timed.stages:
        print_table([(name, each.change, each.verdict) for name, each in timed.stages])
    if timed.precisions is not None:
        say(timed.precisions.setting)
        print_table(timed.precisions.table())
        for note in timed.precisions.notes():
            say(note)
    if timed.profile is not None:
        kernels = timed.profile.kernels[:_MOST_ROWS]
        rows: list[tuple[str, str, str]] = [
            (format_seconds(k.seconds), k.op_type, listing(k.nodes, 3)) for k in kernels
        ]
        rows += [(format_seconds(t), "block", name) for name, t in timed.blocks[:_MOST_ROWS]]
        print_table([("TIME", "RUNS AS", "NODES"), *rows])
