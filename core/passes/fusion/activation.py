"""Fusing an operator with the activation after it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsInt, cast

import onnx
import onnx_ir as ir

from ...ops import OWN_DOMAIN
from ...rewrite import Decline, Pass, Phase, Rewriter, register
from ...rewrite.functions import define_function, make_function, own_nodes
from ...rewrite.matching import operand, producer, require_inner

# Gemm and LeakyRelu both have an `alpha`.
_PREFIX = "activation_"


@register
@dataclass(frozen=True)
class FuseActivation(Pass):
    """Fuses Conv, Gemm or Add with the activation after it, into one operator such as ConvRelu.

    A backend can apply the activation while each result is still in a register, and so saves
    writing and reading a whole tensor. ONNX has no fused operators, so each is a function of the
    model in the domain `passlens`. Its body is the two standard operators, and any runtime can
    run it. The activations are Relu, Clip, LeakyRelu, Sigmoid and Tanh.
    """

    name = "fuse-activation"
    phase = Phase.WRAP

    def run(self, rewriter: Rewriter) -> None:
        fused_already = own_nodes(rewriter.model)
        for node in rewriter.nodes(*{fusion.activation for fusion in FUSIONS}):
            before = producer(operand(node, 0), *{fusion.producer for fusion in FUSIONS})
            if before is None or node in fused_already:
                continue
            for fusion in FUSIONS:
                if (fusion.producer, fusion.activation) == (before.op_type, node.op_type):
                    rewriter.apply_at(fusion.rule, [node], name=fusion.rule_name)


def _prefixed_attributes(activation: ir.Node) -> dict[str, ir.Attr]:
    return {
        _PREFIX + name: ir.Attr(_PREFIX + name, old.type, old.value, old.ref_attr_name)
        for name, old in activation.attributes.items()
    }


@dataclass(frozen=True)
class Fusion:
    """The fused operator takes the producer's inputs, then any more that the activation has.

    It has the producer's attributes, and the activation's with `activation_` before their names.
    """

    producer: str
    activation: str
    # Gets the producer and the activation, and raises `Decline` if they must stay apart.
    predicate: Callable[[ir.Node, ir.Node], None] = require_inner
    add_attributes: Callable[[ir.Node], dict[str, ir.Attr]] = _prefixed_attributes

    @property
    def rule_name(self) -> str:
        return f"fuse-{self.producer}-{self.activation}".lower()

    def rule(self, node: ir.Node, rewriter: Rewriter) -> None:
        before = producer(node.inputs[0], self.producer)
        assert before is not None
        self.predicate(before, node)
        function = self.function(rewriter.model.opset_imports.get("") or rewriter.opset(node))
        attributes = {**before.attributes, **self.add_attributes(node)}
        if unknown := sorted(attributes.keys() - function.attributes.keys()):
            raise Decline(f"'{unknown[0]}' is not an attribute that this opset knows")
        inputs = [operand(before, index) for index in range(len(function.graph[0].inputs))]
        inputs += node.inputs[1:]
        while inputs[-1] is None:
            inputs.pop()
        sentence = (
            f"Fused {before.name} and {node.name} into one {function.name}: "
            "nothing else reads the tensor between them, so it need never be stored."
        )
        formula = f"y = {self.activation}({self.producer}(…))"
        with rewriter.rewrite(node, sentence, formula=formula) as edit:
            op_type = define_function(rewriter, edit, function)
            fused = edit.node(op_type, inputs, attributes, domain=OWN_DOMAIN)
            edit.replace(node.outputs[0], fused.outputs[0])

    def function(self, opset: int) -> ir.Function:
        first, second = (onnx.defs.get_schema(op, opset) for op in (self.producer, self.activation))
        inputs = [ir.val(formal.name) for formal in first.inputs]
        more = [ir.val(formal.name) for formal in second.inputs[1:]]
        inner, result = ir.val("inner"), ir.val("Y")
        nodes = [
            ir.Node("", first.name, inputs, _references(first, ""), outputs=[inner]),
            ir.Node(
                "", second.name, [inner, *more], _references(second, _PREFIX), outputs=[result]
            ),
        ]
        name, doc = first.name + second.name, f"{first.name}, then {second.name}."
        return make_function(name, inputs + more, [result], nodes, opsets={"": opset}, doc=doc)


def _references(schema: onnx.defs.OpSchema, prefix: str) -> list[ir.Attr]:
    return [
        ir.RefAttr(name, prefix + name, ir.AttributeType(int(cast(SupportsInt, formal.type))))
        for name, formal in sorted(schema.attributes.items())
    ]


FUSIONS = tuple(
    Fusion(first, second)
    for first in ("Conv", "Gemm", "Add")
    for second in ("Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh")
)
