import json

import numpy as np
import pytest

from passlens import core
from passlens.core.inputs import generate_inputs, input_sets
from passlens.core.model import count_operators
from passlens.core.shapes import infer_shapes
from passlens.core.workspace.examples import examples
from support import (
    assert_same_outputs,
    ort_run,
    ort_session,
    parse,
    real_model,
    real_model_path,
    signed,
)
from support.soundness import audit

HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
# As onnxruntime-genai writes it: the head size is a symbol, and the mask gives the lengths.
GROUPED = f"""{HEADER} g (int64[b,s] ids, int64[b,t] mask, float[b,1,p,d] k, float[b,1,p,d] v)
    => (float[?,?,?] y, float[?,?,?,?] k2, float[?,?,?,?] v2) {{
    count = ReduceSum<keepdims=0>(mask, one) less = Sub(count, one) last = Cast<to=6>(less)
    length = Shape<start=1>(mask) total = Cast<to=6>(length) x = Gather(table, ids)
    y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>
        (x, "", "", k, v, last, total, cos, sin) }}"""


def grouped():
    tables = {"table": signed(9, 64), "cos": signed(40, 8), "sin": signed(40, 8, seed=1)}
    return parse(GROUPED, one=np.array([1]), **tables)


def spelled_out():
    return examples()["decoder"].stage.model


def fused():
    return core.optimize(spelled_out(), "upgrade-opset{to=23},default", verify=False).model


def step(model, past, new, batch=1):
    sizes = infer_shapes(model).decoder.step(past, new)
    return generate_inputs(model, sizes={**sizes, f"{model.graph.inputs[0].name}[0]": batch})


@pytest.mark.parametrize("build", [spelled_out, fused, grouped])
def test_the_check_tries_a_first_and_a_later_step_that_onnxruntime_takes(build):
    model = build()
    decoder, steps = infer_shapes(model).decoder, set()
    for case in input_sets(model):
        past, total = case.sizes[decoder.pasts[0]], case.sizes[decoder.totals[0]]
        assert total == past + decoder.new.evaluate(case.sizes)
        steps.add((past > 0, total - past > 1))
        assert_same_outputs(case.trace.outputs, ort_run(model, case.inputs))
    assert steps == {(False, True), (True, False), (True, True)}


def test_positions_and_the_mask_continue_the_cache():
    inputs = generate_inputs(spelled_out(), sizes={"past": 1000, "seq": 2})
    assert inputs["position_ids"].tolist() == [[1000, 1001]] * 2
    assert inputs["attention_mask"].sum(1).tolist() == [1002, 1001]
    assert inputs["attention_mask"][1, 0] == 0


def test_lengths_that_are_inputs_of_the_graph_are_generated_to_fit():
    model = parse(f"""{HEADER} g (float[1,s,64] x, float[1,1,p,16] k, float[1,1,p,16] v,
        int32[1] last, int32 total) => (float[?,?,?] y) {{ y, k2, v2 =
        com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, "", "", k, v, last, total)
    }}""")
    inputs = generate_inputs(model, sizes={"s": 2, "p": 5})
    assert (inputs["last"].tolist(), inputs["total"]) == ([6], 7)


@pytest.mark.parametrize("build", [spelled_out, fused, grouped])
@pytest.mark.parametrize(("past", "new"), [(0, 16), (15, 1), (16, 16)])
def test_no_bound_is_below_a_run(build, past, new):
    model = build()
    bound = core.infer_bounds(model, core.Bounds(1, 16))
    inputs = step(model, past, new)
    audit(model, inputs)
    assert all(tensor.is_bounded for tensor in bound.tensors.values())
    for name, array in (inputs | ort_run(model, inputs)).items():
        assert bound.tensors[name].bytes >= array.nbytes


def test_the_longest_sequence_is_no_head_size():
    bound = core.infer_bounds(grouped(), core.Bounds(1, 8))
    assert [dim.max for dim in bound.tensors["k"].dims] == [1, 1, 8, 16]


def test_the_costs_of_a_step():
    facts = core.infer_bounds(grouped(), core.Bounds(1, 32)).to_json()["decoder"]
    assert facts["cache"] == {"k": "k2", "v": "v2"}
    assert (facts["cache_bytes_per_token"], facts["context_limit"]) == (2 * 16 * 4, 40)
    # Each of 2 heads of 16 meets every key twice, at two FLOPs a time.
    assert facts["token"]["flops"] == 4 * 32 * 32
    assert facts["prompt"]["flops"] == 32 * facts["token"]["flops"]
    json.dumps(facts)


def test_the_old_cache_and_the_new_one_are_live_together():
    decoding = core.infer_bounds(fused()).decoding
    assert decoding.token(1000).peak_bytes >= (999 + 1000) * decoding.bytes_per_token


def test_the_longest_context_that_fits():
    decoding = core.infer_bounds(spelled_out()).decoding
    longest = decoding.longest_that_fits(1 << 20)
    assert decoding.token(longest).peak_bytes <= 1 << 20 < decoding.token(longest + 1).peak_bytes
    assert decoding.longest_that_fits(1 << 20, as_prompt=True) < longest
    assert core.infer_bounds(grouped()).decoding.longest_that_fits(1 << 30) == 40


def test_axes_without_names_and_a_step_of_one_token():
    model = parse("""g (float[1,1,4] x, float[1,?,4] a, float[1,?,4] b)
        => (float[?,?,?] c, float[?,?,?] d)
        { d = Concat<axis=1>(b, x) c = Concat<axis=1>(a, x) }""")
    facts = core.infer_bounds(model, core.Bounds(1, 9)).to_json()["decoder"]
    assert (facts["cache"], facts["prompt"]) == ({"a": "c", "b": "d"}, None)


@pytest.mark.parametrize(
    "body",
    ["y = Add(a, a) z = Identity(b)", "y = Concat<axis=1>(a, a) z = Identity(b)"],
)
def test_what_is_not_extended_by_new_tokens_is_no_cache(body):
    text = f"g (float[1,n,4] a, float[1,m,4] b) => (float[?,?,?] y, float[?,?,?] z) {{ {body} }}"
    assert infer_shapes(parse(text)).decoder is None


@pytest.mark.real_models
@pytest.mark.parametrize("name", ["smollm_dynamo", "smollm_genai", "smollm_int4"])
def test_smollm_is_bounded_at_an_empty_and_at_a_full_cache(name):
    model = real_model(name)
    bound = core.infer_bounds(model, core.Bounds(1, 64))
    assert all(tensor.is_bounded for tensor in bound.tensors.values())
    assert bound.decoding.bytes_per_token == 30 * 2 * 3 * 64 * 4
    for past, new in [(0, 64), (63, 1), (64, 1)]:
        inputs = step(model, past, new)
        audit(model, inputs)
        for key, array in ort_run(real_model_path(name), inputs).items():
            assert bound.tensors[key].bytes >= array.nbytes
    assert core.optimize(model).check.verdict == "match"


@pytest.mark.real_models
def test_smollm_fuses_at_opset_23():
    result = core.optimize(real_model("smollm_dynamo"), "upgrade-opset{to=23},default")
    assert result.check.verdict == "match"
    assert count_operators(result.model).total() <= 700
    for past, new in [(0, 5), (9, 1)]:
        inputs = step(result.model, past, new, batch=2)
        expected = ort_run(real_model_path("smollm_dynamo"), inputs)
        assert_same_outputs(ort_run(result.model, inputs), expected, 1e-3)


@pytest.mark.real_models
def test_smollm_makes_the_same_tokens_under_for_onnxruntime():
    def greedy(model):
        session, tokens = ort_session(model), [504, 3575, 282, 4649, 314]
        names = [each.name for each in session.get_inputs()][3:]
        cache, past = [np.zeros((1, 3, 0, 64), np.float32)] * len(names), 0
        for _ in range(20):
            inputs = {"input_ids": [tokens[past:]], "attention_mask": [[1] * len(tokens)]}
            inputs["position_ids"] = [list(range(past, len(tokens)))]
            logits, *cache = session.run(None, inputs | dict(zip(names, cache, strict=True)))
            past, tokens = len(tokens), [*tokens, int(logits[0, -1].argmax())]
        return tokens

    result = core.optimize(real_model("smollm_dynamo"), "for-onnxruntime", verify=False)
    assert greedy(result.model) == greedy(real_model_path("smollm_dynamo"))
