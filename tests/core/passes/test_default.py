import statistics
import tracemalloc

import numpy as np
import onnx
import pytest
from optimizer_inputs import inputs_for

import models
from passlens.core.model import (
    count_operators,
    from_proto,
    load_bytes,
    load_model,
    missing_weights,
    to_bytes,
)
from passlens.core.rewrite import Pipeline, Stage, all_passes, run_pipeline
from passlens.core.rewrite.default import DEFAULT_PASSES
from support import (
    DATA,
    LIGHT_MODELS,
    assert_same_outputs,
    ort_run,
    ort_session,
    parse_proto,
    real_model,
    real_model_path,
    signed,
)
from support.exact import exact
from support.rewriting import rewrite
from support.work import assert_linear

# The fewest operators that onnxslim 0.1.98, onnxsim 0.8.1 or onnxscript 0.7.2 leaves.
BEST_PEER = dict(zip(models.MAIN, (454, 589, 122, 531, 1031, 2613, 88, 179), strict=True))


def optimised(model, passes="default"):
    run = run_pipeline(Stage(model), Pipeline.parse(passes), keep_stages=False)
    assert [row.error for row in run.rows if row.error] == []
    assert run.settled
    return run


def test_default_holds_only_exact_passes_that_keep_the_interface():
    members = [all_passes()[name] for name in DEFAULT_PASSES]
    assert all(member.exact and not member.changes_interface for member in members)


def test_new_names_clash_with_none_in_any_scope():
    body = """s = Shape(x)  t = Concat<axis=0>(s, $[1])  r = Reshape(x, t)
        y = If(c) <then_branch = t () => (float[?,?] p) { "1" = Neg(r)  p = Exp("1") },
                   else_branch = e () => (float[?,?] "2") { "2" = Abs(r) }>"""
    first = exact("default", "float[n] x, bool c", body)
    (taken,) = (tensor.name for tensor in first.after.graph.initializer)
    second = exact("default", "float[n] x, bool c", body.replace('"1"', f'"{taken}"'))
    assert [tensor.name for tensor in second.after.graph.initializer] != [taken]
    assert second.count == first.count


@pytest.mark.parametrize(
    "path", [*LIGHT_MODELS, *sorted(DATA.glob("*.onnx"))], ids=lambda p: p.stem
)
def test_old_and_odd_models_stay_valid(path):
    model = load_model(path)
    after = optimised(model).final.model
    onnx.checker.check_model(to_bytes(after))
    assert count_operators(after).total() <= count_operators(model).total()
    assert len(to_bytes(after)) <= path.stat().st_size


def with_external_weights(folder, size, count):
    """A chain of MatMuls by transposed weights, in a sparse file that takes no room on disk."""
    chain = " ".join(f"t{i} = Transpose(w{i})  h{i + 1} = MatMul(h{i}, t{i})" for i in range(count))
    proto = parse_proto(f"g (float[n,{size}] h0) => (float[n,{size}] h{count}) {{ {chain} }}")
    length = 4 * size * size
    with (folder / "weights").open("wb") as stream:
        for i in range(count):
            stream.seek(i * length)
            stream.write(np.float32(i + 1).tobytes())
            weight = proto.graph.initializer.add(name=f"w{i}", data_type=1, dims=[size, size])
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {
                "location": "weights",
                "offset": i * length,
                "length": length,
            }.items():
                weight.external_data.add(key=key, value=str(value))
        stream.truncate(count * length)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_weights_past_2_gb_are_not_copied(tmp_path):
    model = load_model(with_external_weights(tmp_path, 8192, 9))
    tracemalloc.start()
    try:
        after = optimised(model).final.model
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count_operators(after) == {"MatMul": 9}
    assert peak < 2**25


def test_missing_weights_stop_only_what_needs_them(tmp_path):
    path = with_external_weights(tmp_path, 64, 2)
    (tmp_path / "weights").unlink()
    run = optimised(load_model(path), "fold-constants,default")
    assert "missing" in run.rows[0].remarks[0].sentence
    assert len(missing_weights(run.final.model)) == 2


@pytest.mark.real_models
@pytest.mark.parametrize("name", models.SOURCES)
def test_a_real_model_shrinks_keeps_its_outputs_and_rests(name):
    path = real_model_path(name)
    after = to_bytes(optimised(load_model(path)).final.model)
    assert len(after) <= path.stat().st_size
    assert optimised(load_bytes(after)).log == []
    original, session = ort_session(path), ort_session(after)
    for inputs in inputs_for(name):
        got, want = (dict(enumerate(s.run(None, inputs))) for s in (session, original))
        assert_same_outputs(got, want, 1e-3)


@pytest.mark.real_models
def test_fewer_operators_than_the_best_peer():
    shares = [
        count_operators(optimised(real_model(name)).final.model).total() / best
        for name, best in BEST_PEER.items()
    ]
    assert max(shares) <= 1
    assert statistics.geometric_mean(shares) <= 0.85


@pytest.mark.real_models
def test_with_pinned_sizes_minilm_has_no_shape_left():
    passes = "set-input-types{batch_size=1 sequence_length=128},default"
    after = optimised(real_model("minilm"), passes).final.model
    assert "Shape" not in count_operators(after)
    inputs = inputs_for("minilm")[0]
    assert_same_outputs(ort_run(after, inputs), ort_run(real_model_path("minilm"), inputs))


def test_an_input_that_is_also_an_output_keeps_its_own_declaration():
    result = rewrite("default", "g (float[n] x) => (float[m] x, int64[1] y) { y = Shape(x) }")
    assert result.after.graph.input == result.before.graph.input
    stale = parse_proto("g (float[n] x) => (float[4] x, int64[1] y) { y = Shape(x) }")
    assert ort_run(optimised(from_proto(stale)).final.model, {"x": signed(3)})["y"] == [3]


def test_the_type_declared_after_an_unknown_operator_survives():
    text = """<ir_version: 10, opset_import: ["": 17, "u": 1]>
        g (float[n] x) => (float[n] y) <float[n] c> { b = u.Foo(x)  c = Identity(b)  y = Abs(c) }"""
    result = rewrite("default", text)
    (declared,) = result.after.graph.value_info
    assert (declared.name, declared.type) == ("b", result.before.graph.value_info[0].type)


def test_a_node_that_came_without_a_name_is_saved_without_one():
    text = "g (float[n] x) => (float[n] y) { a = Identity(x)  b = Neg(a)  [last] y = Abs(b) }"
    assert [node.name for node in rewrite("default", text).after.graph.node] == ["", "last"]


def test_a_function_is_not_fitted_to_one_call_when_an_unknown_operator_holds_another():
    text = """<ir_version: 10, opset_import: ["": 17, "u": 1, "local": 1]>
        g (float[2] x, float[n] v) => (int64[1] y, int64[1] z) {
            y = local.F(x)  z = u.Foo<body = b () => (int64[1] o) { o = local.F(v) }>() }
        <domain: "local", opset_import: ["": 17]> F (a) => (s) { s = Shape(a) }"""
    assert rewrite("default", text).after.functions[0].node[0].op_type == "Shape"


def rows_of_one_table(count):
    picks = " ".join(
        f"i{n} = Constant<value_int={n}>() r{n} = Gather(t, i{n})" for n in range(count)
    )
    adds = " ".join(f"h{n + 1} = Add(h{n}, r{n})" for n in range(count))
    table = f"float[{count},2] t = {{{', '.join(map(str, range(2, 2 * count + 2)))}}}"
    return f"g (float[2] h0) => (float[2] h{count}) <{table}> {{ {picks} {adds} }}"


def outputs_behind_identities(count):
    nodes = " ".join(f"t{n} = Elu<alpha={n}.0>(x) y{n} = Identity(t{n})" for n in range(count))
    return f"g (float[2] x) => ({', '.join(f'float[2] y{n}' for n in range(count))}) {{ {nodes} }}"


@pytest.mark.parametrize("text_for", [rows_of_one_table, outputs_behind_identities])
def test_the_work_grows_with_the_graph(text_for):
    assert_linear(optimised, lambda count: from_proto(parse_proto(text_for(count))), size=24)
