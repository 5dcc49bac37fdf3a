"""Passes that are wrong on purpose, or only nearly right. None of them is registered."""

from dataclasses import dataclass

import numpy as np

from passlens.core.check import Checker
from passlens.core.rewrite import Pass, Pipeline, Stage, run_pipeline
from support import parse


@dataclass(frozen=True)
class Rebuild(Pass):
    """Makes each node of a type anew. Those whose output is named in `wrong` become `into`."""

    name = "rebuild"

    op: str = "Relu"
    into: str = "Abs"
    wrong: tuple[str, ...] = ()
    nonempty: tuple[str, ...] = ()

    def run(self, rewriter):
        rewriter.apply(self.rebuild, self.op)

    def rebuild(self, node, rewriter):
        op = self.into if node.outputs[0].name in self.wrong else self.op
        with rewriter.rewrite(node, f"Made {op}.", nonempty=self.nonempty) as edit:
            attributes = dict(node.attributes) if op == self.op else {}
            edit.replace(node.outputs[0], edit.op(op, *node.inputs, **attributes))


@dataclass(frozen=True)
class Scale(Pass):
    """Multiplies the first operand of each node of a type, or of those that give these outputs."""

    name = "scale"

    op: str = "Relu"
    factor: float = 2.0
    giving: tuple[str, ...] = ()

    def run(self, rewriter):
        rewriter.apply(self.scale, self.op)

    def scale(self, node, rewriter):
        if self.giving and node.outputs[0].name not in self.giving:
            return
        with rewriter.rewrite(node, f"Scaled by {self.factor}.") as edit:
            scaled = edit.op("Mul", node.inputs[0], edit.constant(np.float32(self.factor)))
            new = edit.op(self.op, scaled, *node.inputs[1:], **dict(node.attributes))
            edit.replace(node.outputs[0], new)


@dataclass(frozen=True)
class LossyScale(Scale):
    name = "lossy-scale"
    exact = False


@dataclass(frozen=True)
class Custom(Pass):
    """Replaces the output of each node of a type by `make(edit, node)`."""

    name = "custom"

    op: str = ""
    make: object = None
    nonempty: tuple[str, ...] = ()

    def run(self, rewriter):
        rewriter.apply(self.replace, self.op)

    def replace(self, node, rewriter):
        with rewriter.rewrite(node, "Replaced.", nonempty=self.nonempty) as edit:
            edit.replace(node.outputs[0], self.make(edit, node))


def bypass(op):
    return Custom(op=op, make=lambda edit, node: node.inputs[0])


def run_passes(model, *passes, **options):
    """Each pass is an object or a pipeline string."""
    stage = (
        model if isinstance(model, Stage) else Stage(parse(model) if type(model) is str else model)
    )
    entries = [Pipeline.parse(each).entries if type(each) is str else [each] for each in passes]
    return run_pipeline(stage, Pipeline(tuple(e for some in entries for e in some)), **options)


def check(model, *passes, **options):
    run = run_passes(model, *passes)
    assert [row.error for row in run.rows if row.error] == []
    assert run.log
    return Checker(run.original, **options).check_run(run)
