"""Short tests of exact passes: a few lines of ONNX text in, a formula out."""

import json
import re
from dataclasses import dataclass

import numpy as np
import onnx

from passlens.core.model import constant_array, count_operators
from support import assert_same_outputs, ort_run, parse_proto, signed
from support.rewriting import Rewritten, rewrite

_LITERAL = re.compile(r"\$(\[[^$()]*\]|[\w.+-]+)")
# The sizes of the dynamic axes, in the order in which they first occur.
_SIZES = [(4, 5, 7), (1, 1, 1), (2, 1, 3), (0, 3, 2), (3, 0, 2), (3, 2, 0)]


@dataclass
class Exact(Rewritten):
    sizes_compared: list[dict[str, int]]

    @property
    def formula(self):
        """The outputs as nested calls, with small constants written out."""
        return "; ".join(map(_formula, self.model.graph.outputs))

    @property
    def count(self):
        return count_operators(self.model).total()

    @property
    def unchanged(self):
        return self.run.log == []


def _formula(value):
    if value is None:
        return "_"
    if (array := constant_array(value)) is not None:
        text = json.dumps(array.tolist(), separators=(",", ":")) if array.size <= 8 else "weight"
        return text.replace(str(2**63 - 1), "end")
    if (node := value.producer()) is None:
        return value.name
    plain = sorted((a.name, a.value) for a in node.attributes.values() if "INT" in a.type.name)
    attributes = ",".join(f"{name}={json.dumps(v, separators=(',', ':'))}" for name, v in plain)
    call = (
        f"{node.op_type}{f'<{attributes}>' * bool(plain)}({', '.join(map(_formula, node.inputs))})"
    )
    return f"{call}.{value.index()}" if len(node.outputs) > 1 else call


def _inputs(proto, sizes):
    inputs = {}
    overridable = {tensor.name for tensor in proto.graph.initializer}
    for seed, value in enumerate(v for v in proto.graph.input if v.name not in overridable):
        declared = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in declared.shape.dim]
        numbers = 3 * signed(*shape, seed=seed + sum(sizes.values()))
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        inputs[value.name] = np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)
    return inputs


def build(inputs, body, outputs="y", opset=17, functions="", **weights):
    """A model whose outputs are not yet declared. `$[0,1]`, `$2.0` and `$true` are initializers."""

    def literal(match):
        array = np.array(json.loads(match[1].replace("end", str(2**63 - 1))))
        array = array.astype(np.int64) if array.size == 0 else array
        weights[name := f"c{len(weights)}"] = (
            array.astype("f") if array.dtype.kind == "f" else array
        )
        return name

    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    graph = f"g ({inputs}) => ({declared}) {{ {_LITERAL.sub(literal, body)} }}"
    proto = parse_proto(f"{header}\n{graph}\n{functions}", **weights)
    for output in proto.graph.output:
        output.ClearField("type")
    return proto


def exact(passes, inputs, body, outputs="y", opset=17, functions="", **weights):
    """Run the passes, and compare in onnxruntime at each size that the model and the log accept."""
    proto = build(inputs, body, outputs, opset, functions, **weights)
    dims = (dim for value in proto.graph.input for dim in value.type.tensor_type.shape.dim)
    symbols = list(dict.fromkeys(dim.dim_param for dim in dims if dim.dim_param))
    trials = [dict(zip(symbols, sizes, strict=False)) for sizes in _SIZES[: 6 if symbols else 1]]
    first = ort_run(proto, _inputs(proto, trials[0]))
    for output, array in zip(proto.graph.output, first.values(), strict=True):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, [None] * array.ndim))
    result, compared = rewrite(passes, proto), []
    for sizes in trials:
        if any(sizes[symbol] == 0 for symbol in result.run.assumes_nonempty):
            continue
        try:
            expected = ort_run(proto, _inputs(proto, sizes))
        except Exception:  # the model does not take this size; the first has run above
            continue
        assert_same_outputs(ort_run(result.after, _inputs(proto, sizes)), expected)
        compared.append(sizes)
    return Exact(result.before, result.after, result.run, compared)
