"""How each outcome of a check looks. Only a real match is green."""

from typing import Literal, NamedTuple

from ..check import Check
from ..support.text import format_error
from .panel import Tone


class Verdict(NamedTuple):
    sign: str
    words: str
    tone: Tone
    colour: Literal["green", "red", "orange", "gray"]
    reason: str


def describe(check: Check | None) -> Verdict:
    if check is None:
        return Verdict("…", "checking", "muted", "gray", "Both models are being run.")
    error = "" if check.largest_error is None else f" ({format_error(check.largest_error)})"
    if check.accuracy is not None and check.accuracy.outputs:
        error = f" ({check.accuracy.headline})"
    if check.verdict == "lossy" and check.budget is not None and not check.budget.met:
        return Verdict("✕", f"over budget{error}", "bad", "red", check.reason)
    if check.verdict == "match":
        how = " exactly" if check.largest_error == 0 else error
        return Verdict("✓", f"outputs match{how}", "good", "green", check.reason)
    if check.verdict == "differs":
        return Verdict("✕", f"outputs differ{error}", "bad", "red", check.reason)
    if check.verdict == "lossy":
        return Verdict("≈", f"lossy{error}", "warn", "orange", check.reason)
    return Verdict("?", "not checked", "warn", "orange", check.reason)
