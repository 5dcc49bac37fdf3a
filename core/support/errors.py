"""Errors that are the user's to fix. Each message names its cause and needs no traceback."""

import difflib
from collections.abc import Iterable

# What each extra of pyproject.toml installs.
EXTRAS = {
    "hub": "huggingface_hub>=1",
    "onnxruntime": "onnxruntime>=1.32",
    "text": "tokenizers>=0.23",
    "tvm": "apache-tvm>=0.27",
}


class PasslensError(Exception):
    """Bad input of any kind. The command line prints the message and exits 2."""


class ModelError(PasslensError):
    """A model cannot be opened or saved."""


class UnreadableError(ModelError):
    """A weight that was left in its file cannot be read any more. No pass is at fault for that."""


class PipelineError(PasslensError):
    """A pipeline string is malformed, or names a pass, option or node that does not exist."""


class UnknownNameError(PipelineError):
    """An entry of a pass's option names a node or an axis that this model does not have."""

    def __init__(self, message: str, entry: str = "") -> None:
        super().__init__(message)
        self.entry = entry


class BudgetError(PipelineError):
    """No choice of nodes meets a pass's accuracy budget."""


class InputError(PasslensError):
    """Input data, a bound or a hint does not fit the model."""


class RunError(PasslensError):
    """A model cannot be run, or one of its nodes failed."""


class LimitError(PasslensError):
    """The work would pass one of the limits in `limits.py`."""


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    known = list(known)
    nearest = [name for name in known if name.casefold() == unknown.casefold()]
    nearest = nearest or difflib.get_close_matches(unknown, known, n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def install_command(extra: str) -> str:
    """Names the extra's own package: Passlens is in no index, and the clone may be gone."""
    return f'pip install "{EXTRAS[extra]}"'


def root_cause(error: BaseException) -> str:
    """The first sentence of the innermost error, for a library that wraps its errors in dumps."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).split(". ")[0].split("\n")[0][:200]
