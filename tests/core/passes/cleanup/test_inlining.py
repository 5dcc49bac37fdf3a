import numpy as np

from passlens.core.model import all_nodes
from support import signed
from support.rewriting import rewrite

HEADER = '<ir_version: 10, opset_import: ["": 17, "local": 1]>'
LOCAL = '<domain: "local", opset_import: ["": 17, "local": 1]>'
NESTED = f"""{HEADER}
    g (float[4] x) => (float[4] y) {{
        [first] t = local.outer<slope=0.5>(x) [second] u = local.outer(t) y = Neg(u) }}
    {LOCAL} outer <slope> (x) => (y) {{ t = Neg(x) y = local.inner<alpha: float = @slope>(t) }}
    {LOCAL} inner <alpha: float = 0.25> (x) => (t) {{ t = LeakyRelu<alpha: float = @alpha>(x) }}"""


def test_nested_calls_get_their_attributes_or_the_defaults():
    result = rewrite("inline-functions", NESTED)
    assert result.ops == ["Neg", "LeakyRelu", "Neg", "LeakyRelu", "Neg"]
    assert [a.f for node in result.after.graph.node for a in node.attribute] == [0.5, 0.25]
    assert {"t", "u"} <= {node.output[0] for node in result.after.graph.node}
    assert not result.after.functions


def test_each_step_is_a_valid_model_and_the_log_is_complete():
    result = rewrite("inline-functions", NESTED)
    [step] = result.run.steps
    ids = {node.name for node in all_nodes(step.before.model)}
    for count, logged in enumerate(step.report.rewrites, start=1):
        ids = ids - set(logged.removed) | set(logged.added)
        assert ids == {node.name for node in all_nodes(step.replay(count).model)}


def test_a_call_that_is_switched_off_keeps_its_functions():
    result = rewrite("inline-functions{skip=second}", NESTED)
    assert result.ops == ["Neg", "LeakyRelu", "outer", "Neg"]
    assert len(result.after.functions) == 2


def test_subgraphs_omitted_inputs_and_unread_outputs():
    text = f"""{HEADER}
        g (float[4] x, bool p) => (float[4] y, float[4] z) {{
            y, unread = local.f(x, p) z, also = local.f(y, p, k) }}
        {LOCAL} f (x, p, low) => (y, n) {{
            n = Neg(x)
            y = If(p) <
                then_branch = a () => (float[4] z) {{ z = Clip(x, low) }},
                else_branch = b () => (float[4] z) <float[1] k = {{2}}> {{ z = Mul(n, k) }} > }}"""
    result = rewrite("inline-functions", text, k=np.float32(0.1))
    assert result.ops == ["Neg", "If", "Neg", "If"]
    for p in (True, False):
        result.assert_same_outputs(x=signed(4), p=np.array(p))


def test_inlining_undoes_activation_fusion():
    text = "g (float[2,2] x) => (float[2,2] y) { c = Gemm<transB=1>(x, x) y = Relu(c) }"
    result = rewrite("fuse-activation,inline-functions", text)
    assert result.ops == ["Gemm", "Relu"]
    result.assert_same_outputs(x=signed(2, 2))
