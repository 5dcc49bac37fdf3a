"""Writes passes.md from the registry: `python docs/generate_passes.py`."""

from pathlib import Path

from passlens.core.rewrite import Pass, all_passes
from passlens.core.rewrite.default import DEFAULT_PASSES
from passlens.core.rewrite.options import Option, options_of

PAGE = Path(__file__).with_name("passes.md")
INTRODUCTION = """# Passes

Generated from the passes' docstrings by `python docs/generate_passes.py`.

An **exact** pass keeps the outputs, up to float rounding, for every valid input. A **lossy** one
does not, and the check reports its error. Every pass also takes `skip`, the ids of nodes at which
it must not rewrite, `only`, those at which alone it may, and
[`may-differ`](optimizer.md#axes-that-share-a-name).
[Pipeline strings](command-line.md#pipeline-strings) say how to set options.
"""


def page() -> str:
    others = sorted(all_passes().keys() - set(DEFAULT_PASSES))
    parts = [INTRODUCTION]
    for title, names in (("In `default`, in order", DEFAULT_PASSES), ("Outside `default`", others)):
        parts += [f"## {title}\n", *(_section(all_passes()[name]) for name in names)]
    return "\n".join(parts)


def _section(pass_type: type[Pass]) -> str:
    traits = ["Exact" if pass_type.exact else "Lossy"]
    traits += ["reads weight values"] * pass_type.needs_weights
    traits += ["reads the bounds"] * pass_type.needs_bounds
    traits += ["changes the inputs or outputs"] * pass_type.changes_interface
    text = f"### {pass_type.name}\n\n*{', '.join(traits)}.* {pass_type.explanation()}\n"
    rows = [
        _row(option)
        for option in options_of(pass_type).values()
        if option.name not in options_of(Pass)
    ]
    table = "\n| Option | Default | Meaning |\n| --- | --- | --- |\n" + "".join(rows)
    return text + table if rows else text


def _row(option: Option) -> str:
    name = "NAME=N" if option.kind == "sizes" else option.name
    has_default = option.default not in (None, (), "")
    default = f"`{option.write(option.default).partition('=')[2]}`" if has_default else ""
    choices = f" One of {', '.join(option.choices)}." if option.choices else ""
    return f"| `{name}` | {default} | {option.help}{choices} |\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
