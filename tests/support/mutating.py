"""Seeded damage to models, and the whole path that a visitor's file takes."""

from contextlib import suppress

import onnx

from passlens import core
from passlens.core.check import Checker
from passlens.core.drawing.export import export
from passlens.core.drawing.view import ViewOptions, build_view
from passlens.core.model import load_bytes
from passlens.core.rewrite import Pipeline, Stage
from passlens.core.shapes.bounds.table import shape_rows, to_csv
from passlens.core.support.cache import Cache
from passlens.core.workspace.workspace import Workspace

ODD_NUMBERS = [0, 1, -1, 2, 3, 5, 7, -7, 16, 255, 2**31, 10**13, 2**63 - 1, -(2**63)]
ODD_FLOATS = [0.0, -1.0, 1e30, float("inf"), float("nan")]
OPERATORS = sorted({s.name for s in onnx.defs.get_all_schemas() if not s.domain})


def flip_bytes(data, chance):
    damaged = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        # Mostly among the nodes, which come before the weights.
        at = chance.randrange(min(len(data), chance.choice([1500, len(data)])))
        damaged[at] = chance.choice([0, 1, 0xFF, damaged[at] ^ (1 << chance.randrange(8))])
    return bytes(damaged)


def change_fields(data, chance):
    """Still a well-formed file, so that the damage gets past the loader."""
    model = onnx.load_from_string(data)
    fields = list(_fields(model))
    # Evenly over the kinds of field, or nearly all damage would go to names.
    for kind in chance.sample(sorted({f.full_name for _, f, _ in fields}), chance.randint(1, 2)):
        alike = [(message, f, value) for message, f, value in fields if f.full_name == kind]
        message, field, _ = chance.choice(alike)
        _change(message, field, [value for _, _, value in alike], chance)
    return model.SerializeToString()


def _fields(message):
    for field, value in message.ListFields():
        yield message, field, value
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def _change(message, field, others, chance):
    value = getattr(message, field.name)
    if chance.random() < 0.15 or (field.message_type and not field.is_repeated):
        message.ClearField(field.name)
    elif not field.is_repeated:
        with suppress(ValueError):  # a number that the field cannot hold
            setattr(message, field.name, _odd_value(field, value, others, chance))
    elif value and (field.message_type or chance.random() < 0.3):
        at = chance.randrange(len(value))
        value.append(value[at]) if chance.random() < 0.5 else value.pop(at)
    elif value:
        at, pool = chance.randrange(len(value)), [item for other in others for item in other]
        with suppress(ValueError):
            value[at] = _odd_value(field, value[at], pool, chance)


def _odd_value(field, old, others, chance):
    if field.name == "op_type":
        return chance.choice(OPERATORS)
    if isinstance(old, str):
        return chance.choice(["", *chance.choices(others, k=4)])
    if isinstance(old, bytes):
        return chance.choice([b"", b"\xff" * len(old), bytes(len(old)), chance.randbytes(len(old))])
    if isinstance(old, float):
        return chance.choice(ODD_FLOATS)
    return chance.choice([*ODD_NUMBERS, *range(28)] if "type" in field.name else ODD_NUMBERS)


def whole_path(data, picture="dot", passes="default"):
    """Load, infer, optimise, check, draw, save and run. Gives the check, or raises."""
    workspace = Workspace(Stage(load_bytes(data)), Cache())
    bounds = core.Bounds(8, 128)
    to_csv(shape_rows(workspace.bound(workspace.original, bounds), with_weights=True))
    run = workspace.run(Pipeline.parse(passes))
    check = Checker(workspace.original).check_run(run)
    sides = workspace.diff_sides(run.original, run.final, run.log, bounds)
    export(build_view(sides, ViewOptions()), picture)
    workspace.export(run.final, bounds)
    with suppress(core.PasslensError):
        core.run_model(run.final.model)
    return run, check
