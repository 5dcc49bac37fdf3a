"""Advice that names a flag, and the same advice for someone who has the page and its controls.

A message is made once, and may be cached, before it is known who will read it. So core words it for
the command line, with a phrase from here, and the page puts it through `for_the_page`.
"""

import re

_IN_SHAPES = "under Bounds, in the Shapes view"
_ON_THE_PAGE: list[tuple[re.Pattern[str], str]] = []


def _advice(for_command_line: str, for_page: str) -> str:
    """A `{}` in both stands for one name."""
    pattern = re.escape(for_command_line).replace(r"\{\}", "(.{1,500}?)")
    _ON_THE_PAGE.append((re.compile(pattern), for_page.replace("{}", r"\1")))
    return for_command_line


# One that starts with another stands before it.
GIVE_BOTH = _advice("give --max-batch N and --max-seq N", "set Max batch and Max sequence")
GIVE_BATCH = _advice("give --max-batch N", "set Max batch")
GIVE_SEQUENCE = _advice("give --max-seq N", "set Max sequence")
GIVE_BOUND = _advice("give --bound {}=N", f"give {{}} a limit {_IN_SHAPES}")
RAISE_BOUND = _advice(
    "Raise it with --max-batch, --max-seq or --bound.",
    f"Raise Max batch or Max sequence, or its own limit {_IN_SHAPES}.",
)
GIVE_CALIBRATION = _advice(
    "give --calibration", "give some under Calibration, in the Precision view"
)
LIST_PASSES = _advice("`passlens passes` lists them.", "The sidebar lists them.")


def for_the_page(message: str) -> str:
    for pattern, wording in _ON_THE_PAGE if "--" in message or "`" in message else ():
        message = pattern.sub(wording, message)
    return message
