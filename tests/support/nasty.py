"""A model whose every name tries to be markup, a formula or an escape."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SCRIPT = "<script>window.hacked=1</script>"
IMAGE = '"><img src=http://localhost:9/x onerror=window.hacked=1>'
MARKDOWN = "![a](http://localhost:9/y) **b** :red[c]"
FORMULA = "=1+cmd|' /C calc'!A0"
BACKSLASHES = 'a\\N\\"b\\'
NAMES = (SCRIPT, IMAGE, MARKDOWN, FORMULA, BACKSLASHES)


def nasty_model():
    """`default` changes it, so that the names reach the rewrites' sentences too."""
    nodes = [
        helper.make_node("Identity", [FORMULA], [BACKSLASHES], SCRIPT, SCRIPT),
        helper.make_node("ConstantOfShape", ["size"], [IMAGE], IMAGE),
        helper.make_node("Mul", [BACKSLASHES, IMAGE], [MARKDOWN], MARKDOWN),
        helper.make_node("Relu", [MARKDOWN], [SCRIPT], BACKSLASHES),
    ]
    given, made = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [MARKDOWN, 4096])
        for name in (FORMULA, SCRIPT)
    )
    size = numpy_helper.from_array(np.array([4096]), "size")
    graph = helper.make_graph(nodes, IMAGE, [given], [made], [size])
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=8, doc_string=SCRIPT, producer_name=IMAGE
    )


# Its check runs until it is cancelled.
ENDLESS = """g (float[1] x) => (float[1] y) <int64 trips = {999999999}, bool go = {1}> {
    same = Identity(x)
    y = Loop(trips, go, same) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
        d = Identity(c)
        z = Sin(a)
    }>
}"""
