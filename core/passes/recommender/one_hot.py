"""Fusing the Casts around a one-hot encoding."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ...ops import OWN_DOMAIN
from ...rewrite.log import Decline
from ...rewrite.matching import attribute, producer, require_constant, require_inner
from ...rewrite.registry import Pass, register
from ...rewrite.rewriter import Rewriter
from ..cleanup.dead_code import remove_uncalled_functions
from ..common.fusing import require_opset
from .definitions import OLDEST_OPSET, call

_FUSED = {(OWN_DOMAIN, "BatchOneHot"): "CastedBatchOneHot", ("", "OneHot"): "CastedOneHot"}


@register
@dataclass(frozen=True)
class FuseCastOneHot(Pass):
    """Fuses Cast, BatchOneHot or OneHot, and Cast into one call.

    Categories often arrive as floats, are cast to int64 to be encoded, and the codes are cast back
    to float for the next layer. The fused operator makes the float codes directly. It still
    truncates its input, so 2.7 is category 2.
    """

    name = "fuse-cast-one-hot"

    def run(self, rewriter: Rewriter) -> None:
        before = set(rewriter.nodes("Cast"))
        rewriter.apply(fuse_casts, "Cast")
        if any(cast.graph is None for cast in before):
            remove_uncalled_functions(rewriter)


def fuse_casts(last: ir.Node, rewriter: Rewriter) -> None:
    encode = last.inputs[0].producer() if last.inputs[0] else None
    if encode is None or (fused := _FUSED.get((encode.domain, encode.op_type))) is None:
        return
    first = producer(encode.inputs[0], "Cast") if len(encode.inputs) == 3 else None
    if first is None or attribute(first, "to") != ir.DataType.INT64:
        return
    if attribute(last, "to") != ir.DataType.FLOAT:
        raise Decline(f"{fused} gives float32, and this casts to another type")
    if rewriter.shapes[first.inputs[0]].dtype is ir.DataType.STRING:
        raise Decline(f"{first.name} reads strings")
    require_inner(first, encode)
    require_inner(encode, last)
    attributes, values = {}, None
    if not encode.domain:
        attributes = {"axis": attribute(encode, "axis", -1)}
        values = require_constant(encode.inputs[2], f"the pair of values of {encode.name}")
        if values.dtype.kind not in "iufb":
            raise Decline(f"the values of {encode.name} are no numbers")
    require_opset(fused, OLDEST_OPSET, last, rewriter)
    sentence = (
        f"Fused {first.name}, {encode.name} and {last.name} into {fused}, which truncates its "
        "input as the first Cast did and makes the float codes directly."
    )
    with rewriter.rewrite(last, sentence) as edit:
        inputs = [first.inputs[0], *encode.inputs[1:]]
        if values is not None:
            inputs[2] = edit.constant(values.astype(np.float32), "off_on")
        edit.replace(last.outputs[0], call(rewriter, edit, fused, inputs, attributes).outputs[0])
