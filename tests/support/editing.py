"""Running an edit with its check."""

import onnx

from passlens.core.check import Checker
from support.rewriting import rewrite


def edited(passes, model, verdict="match", **keywords):
    """As `rewrite`, and the check must give this verdict."""
    result = rewrite(passes, model, **keywords)
    result.check = Checker(result.run.original).check_run(result.run)
    assert result.check.verdict == verdict, result.check.reason
    return result


def declared(values):
    return [f"{value.name} {onnx.helper.printable_type(value.type)}" for value in values]
