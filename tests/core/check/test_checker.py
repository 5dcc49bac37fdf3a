import json
from dataclasses import dataclass

import numpy as np
import onnx
import pytest

from passlens.core.check import Checker
from passlens.core.model import load_model
from passlens.core.rewrite import Pass, Stage
from passlens.core.support.cache import Cache
from passlens.core.support.errors import InputError
from support import DATA, parse, parse_proto, signed
from support.faulty import Custom, LossyScale, Rebuild, Scale, bypass, check, run_passes

RELU = "g (float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }"


def chain(length):
    """Relus whose outputs r0, r1, ... all reach the result."""
    lines = ["s0 = Identity(x)"]
    for i in range(length):
        lines += [f"r{i} = Relu(x)", f"s{i + 1} = Add(s{i}, r{i})"]
    return f"g (float[N, 4] x) => (float[N, 4] y) {{ {' '.join(lines)} y = Neg(s{length}) }}"


def branching(inputs, condition):
    return f"""g (float[N, M] x{inputs}) => (float[N, M] y) {{
        {condition}
        y = If(c) <then_branch = t () => (float[N, M] a) {{ a = Relu(x) }},
                   else_branch = e () => (float[N, M] b) {{ b = Relu(x) }}>
    }}"""


def test_a_right_pass_matches_at_two_sizes():
    result = check(RELU, Rebuild())
    assert (result.verdict, result.largest_error, result.fault) == ("match", 0, None)
    assert {sizes["N"] for sizes in result.sizes} == {1, 2}


@pytest.mark.parametrize("wrong", [0, 1, 6, 11])
@pytest.mark.parametrize("keep_stages", [True, False])
def test_bisection_names_the_first_wrong_rewrite(wrong, keep_stages):
    faulty = Rebuild(wrong=(f"r{wrong}", "r11"))
    run = run_passes(
        chain(12), Rebuild(op="Add"), faulty, Rebuild(op="Neg"), keep_stages=keep_stages
    )
    result = Checker(run.original).check_run(run)
    assert result.verdict == "differs"
    assert (result.fault.step.pass_, result.fault.index) == (faulty, wrong)
    assert result.fault.rewrite.node in result.reason
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["fault"]["index"] == wrong


def test_only_the_wrong_row_differs():
    run = run_passes(chain(3), Rebuild(op="Add"), Rebuild(wrong=("r1",)), Rebuild(op="Neg"))
    checker = Checker(run.original)
    assert [checker.check_row(row).verdict for row in run.rows] == ["match", "differs", "match"]


def test_rows_of_a_run_without_stages_are_refused():
    run = run_passes(chain(3), Rebuild(op="Add"), Scale(), keep_stages=False)
    with pytest.raises(ValueError, match="kept its stages"):
        Checker(run.original).check_row(run.rows[1])


def test_the_tolerance_can_be_set():
    assert check(RELU, Scale(factor=1.01)).verdict == "differs"
    assert check(RELU, Scale(factor=1.01), tolerance=0.02).verdict == "match"
    assert check(RELU, Scale(factor=1.00001), tolerance=0).verdict == "differs"


@pytest.mark.parametrize("tolerance", [-1, float("nan"), float("inf")])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match="tolerance"):
        Checker(Stage(parse(RELU)), tolerance=tolerance)


def reshape_to(*target):
    return lambda edit, node: edit.op("Reshape", node.inputs[0], edit.constant(np.array(target)))


def test_a_model_that_now_fails_at_one_size_differs():
    model = "g (float[N, 4] x) => (float[N, 4] y) { y = Identity(x) }"
    result = check(model, Custom(op="Identity", make=reshape_to(2, 4)))
    assert result.verdict == "differs"
    assert "On x 1×4, the changed model fails" in result.reason


def test_a_rewrite_that_is_wrong_only_at_length_one_differs():
    model = "g (float[N, M] x) => (float[N, M] y) { y = Identity(x) }"

    def negate_one_column(edit, node):
        columns = edit.op("Squeeze", edit.op("Shape", node.inputs[0], start=1))
        is_one = edit.op("Equal", columns, edit.constant(np.int64(1)))
        return edit.op("Where", is_one, edit.op("Neg", node.inputs[0]), node.inputs[0])

    assert check(model, Custom(op="Identity", make=negate_one_column)).verdict == "differs"


def test_a_dropped_clip_limit_differs():
    model = """g (float[N, 16] x) => (float[N, 16] y) <float low = {-6}, float high = {6}>
        { y = Clip(x, low, high) }"""
    assert check(model, bypass("Clip")).verdict == "differs"


def test_folding_a_weight_that_is_an_input_differs():
    model = parse(
        "g (float[2] x, float[2] w) => (float[2] y) { n = Neg(w) y = Add(x, n) }", w=signed(2)
    )
    folded = Custom(op="Neg", make=lambda edit, node: edit.constant(-signed(2)))
    assert check(model, folded).verdict == "differs"


def test_an_unknown_operator_is_not_checked():
    model = """<ir_version: 10, opset_import: ["": 17, "acme": 1]>
        g (float[2] x) => (float[2] y) { r = Relu(x) y = acme.Magic(r) }"""
    result = check(model, Scale())
    assert (result.verdict, result.largest_error) == ("not checked", None)
    assert "acme.Magic" in result.reason
    assert check(model, "extract{outputs=r}", Scale()).verdict == "differs"


def test_missing_weights_are_not_checked(tmp_path):
    text = "g (float[2, 64] x) => (float[2, 64] y) { m = MatMul(x, w) y = Relu(m) }"
    path = tmp_path / "m.onnx"
    onnx.save(parse_proto(text, w=signed(64, 64)), path, save_as_external_data=True, location="w")
    (tmp_path / "w").unlink()
    result = check(load_model(path), Rebuild())
    assert result.verdict == "not checked"
    assert "weights file 'w'" in result.reason


def test_a_limit_is_not_checked(monkeypatch):
    monkeypatch.setenv("PASSLENS_RUN_BYTES", "1000")
    result = check("g (float[999] x) => (float[999] y) { y = Relu(x) }", Rebuild())
    assert result.verdict == "not checked"
    assert "PASSLENS_RUN_BYTES" in result.reason


@pytest.mark.parametrize(
    "body",
    ["r = Relu(x) z = Sub(r, r) y = Div(z, z)", "r = Relu(x) y = Slice(r, zero, zero)"],
)
def test_outputs_that_are_all_nan_or_empty_prove_nothing(body):
    model = f"g (float[4] x) => (float[?] y) <int64[1] zero = {{0}}> {{ {body} }}"
    assert check(model, Scale()).verdict == "not checked"


def test_a_rewrite_that_feeds_only_an_empty_output_is_not_checked():
    model = """g (float[4] x) => (float[0] y, float[4] z) <int64[1] zero = {0}>
        { r = Relu(x) y = Slice(r, zero, zero) z = Neg(x) }"""
    assert "feeds only 'y'" in check(model, Scale()).reason
    assert check(model, Rebuild(op="Neg")).verdict == "match"


def test_a_model_that_signed_inputs_turn_to_nan_is_still_checked():
    model = "g (float[1, 9] x) => (float y) { t = Tanh(x) l = Log(t) y = ReduceSum<keepdims=0>(l) }"
    assert check(model, Scale(op="Tanh")).verdict == "differs"


CONDITIONS = {
    "flag": (", bool c", ""),
    "rate": (", int64 r", "k = Constant<value_int=16000>() c = Equal(r, k)"),
    "threshold": (", float t", "k = Constant<value_float=100.0>() c = Greater(t, k)"),
    "length": ("", "s = Shape<start=1>(x) k = Constant<value_int=300>() c = Greater(s, k)"),
    "sum": ("", "s = ReduceSum(x) k = Constant<value_float=500.0>() c = Greater(s, k)"),
    "sign": ("", "s = ReduceMin(x) k = Constant<value_float=0.0>() c = Greater(s, k)"),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_both_branches_are_reached(condition):
    model = branching(*CONDITIONS[condition])
    assert check(model, Rebuild()).verdict == "match"
    for index, output in enumerate("ab"):
        result = check(model, Rebuild(wrong=(output,), into="Neg"))
        assert (result.verdict, result.fault.index) == ("differs", index)


RARELY = "s = ReduceSum(x) w = Sin(s) k = Constant<value_float=0.123>() c = Equal(w, k)"


def test_a_rewrite_in_a_branch_that_never_ran_is_not_checked():
    run = run_passes(branching("", RARELY), Rebuild(wrong=("a",)), Rebuild(op="Sin"))
    checker = Checker(run.original)
    unchecked, other = map(checker.check_row, run.rows)
    assert (unchecked.verdict, other.verdict) == ("not checked", "match")
    assert f"'{run.log[0].node}'" in unchecked.reason and "then_branch" in unchecked.reason
    assert checker.check_run(run).verdict == "not checked"


def test_a_rewrite_that_only_such_a_branch_reads_is_not_checked():
    model = branching("", f"{RARELY} n = Neg(x)").replace("a = Relu(x)", "a = Relu(n)")
    assert check(model, Scale(op="Neg")).verdict == "not checked"


@pytest.mark.parametrize(
    "condition",
    [
        "w = Constant<value_float=2.0>() s = Sin(w) c = Greater(s, w)",
        "s = Shape(x) r = Size(s) k = Constant<value_int=3>() c = Equal(r, k)",
    ],
)
def test_a_branch_that_cannot_run_needs_no_check(condition):
    assert check(branching("", condition), Rebuild(wrong=("a",))).verdict == "match"


def test_the_callers_inputs_are_used_too():
    model = branching(", float t", "w = Mul(t, t) k = Constant<value_float=49.0>() c = Equal(w, k)")
    inputs = {"x": signed(3, 5), "t": np.array(7, np.float32)}
    assert check(model, Rebuild(wrong=("a",))).verdict == "not checked"
    result = check(model, Rebuild(wrong=("a",)), inputs=inputs)
    assert (result.verdict, result.sizes) == ("differs", ({"N": 3, "M": 5},))
    with pytest.raises(InputError, match="'t'"):
        check(model, Rebuild(), inputs={"x": signed(3, 5)})


def test_a_rewrite_in_a_loop_is_checked():
    model = load_model(DATA / "ranker.onnx")
    assert check(model, Rebuild(op="ReduceSum")).verdict == "match"
    assert check(model, Scale(op="ReduceSum")).verdict == "differs"


RANDOM = """g (float[N, 8] x) => (float[N, 8] y)
    { a = RandomUniformLike(x) b = RandomUniformLike(x) d = Sub(a, b) y = Relu(d) }"""


def test_random_nodes_draw_the_same_before_and_after():
    assert check(RANDOM, Rebuild()).verdict == "match"
    assert check(RANDOM, Rebuild(op="RandomUniformLike")).verdict == "match"
    assert check(RANDOM, Rebuild(op="RandomUniformLike"), Scale()).fault.step.pass_ == Scale()


def test_merging_two_random_nodes_differs():
    twice = Custom(op="Sub", make=lambda edit, node: edit.op("Sub", *[node.inputs[0]] * 2))
    assert check(RANDOM, twice).verdict == "differs"


def test_inlining_a_function_that_draws_matches():
    model = """<ir_version: 10, opset_import: ["": 17, "local": 1]>
        g (float[N, 8] x) => (float[N, 8] y) { a = local.Noisy(x) y = local.Noisy(a) }
        <domain: "local", opset_import: ["": 17]>
        Noisy (v) => (w) { n = RandomNormalLike(v) w = Add(v, n) }"""
    assert check(model, "inline-functions").verdict == "match"


def test_a_lossy_pass_reports_its_error():
    result = check(RELU, LossyScale(factor=1.25))
    assert (result.verdict, result.fault) == ("lossy", None)
    assert result.largest_error == pytest.approx(0.25)
    both = check(RELU, LossyScale(factor=2), Rebuild(), LossyScale(factor=2))
    assert (both.verdict, both.largest_error) == ("lossy", pytest.approx(3))


@pytest.mark.parametrize("order", [1, -1])
def test_an_exact_pass_beside_a_lossy_one_is_held_to_its_check(order):
    result = check(RELU, *[LossyScale(), Scale(factor=1.01)][::order])
    assert (result.verdict, result.fault.rewrite.pass_name) == ("differs", "scale")


def test_pinned_sizes_are_checked_on_inputs_that_fit():
    model = "g (float[N, 4] x) => (float[N, 4] y) { y = Identity(x) }"
    fixed = Custom(op="Identity", make=reshape_to(5, 4))
    assert check(model, "set-input-types{N=5}", fixed).verdict == "match"
    assert check(RELU, "set-input-types{N=5}", Scale()).verdict == "differs"


@pytest.mark.parametrize("options", ["inputs=b outputs=c", "outputs=a,c", "inputs=a"])
def test_an_extracted_part_is_checked_on_the_tensors_at_its_borders(options):
    model = """g (float[N, 4] x) => (float[N, 4] y)
        { a = Neg(x) b = Tanh(a) c = Relu(b) y = Exp(c) }"""
    assert check(model, f"extract{{{options}}}", Rebuild()).verdict == "match"
    assert check(model, f"extract{{{options}}}", Scale()).verdict == "differs"


@dataclass(frozen=True)
class WrongCut(Scale):
    changes_interface = True


@dataclass(frozen=True)
class DropsAnOutput(Pass):
    name = "drops-an-output"

    def run(self, rewriter):
        with rewriter.rewrite(rewriter.nodes()[0], "Dropped."):
            rewriter.model.graph.outputs.pop()


def test_a_new_interface_excuses_nothing_else():
    assert check(RELU, WrongCut()).verdict == "differs"
    model = "g (float[4] x) => (float[4] y, float[4] z) { y = Relu(x) z = Neg(x) }"
    result = check(model, DropsAnOutput())
    assert result.verdict == "differs"
    assert "The outputs are 'y', not 'y' and 'z'" in result.reason


CACHE = """g (float[B, past, 8] cache, float[B, S, 8] x) => (float[B, ?, 8] y)
    { c = Identity(cache) y = Concat<axis=1>(c, x) }"""


def test_a_rewrite_must_hold_for_an_empty_cache():
    # With nothing in the tensor, the -1 has no solution.
    make = reshape_to(-1, 0, 8)
    result = check(CACHE, Custom(op="Identity", make=make))
    assert (result.verdict, result.sizes[-1]["past"]) == ("differs", 0)


def test_a_rewrite_that_names_a_size_as_nonempty_is_not_run_at_zero():
    is_empty = "s = Shape<start=1>(x) k = Constant<value_int=0>() c = Equal(s, k) i = Identity(x)"
    model, make = branching("", is_empty).replace("Relu(x)", "Relu(i)"), reshape_to(-1, 0)
    assert check(model, Custom(op="Identity", make=make)).verdict == "differs"
    assert check(model, Custom(op="Identity", make=make, nonempty=("M",))).verdict == "match"


def test_a_failed_pass_is_not_checked_and_an_idle_one_needs_no_run():
    failing = Custom(op="Relu", make=lambda edit, node: 1 / 0)
    run = run_passes(RELU, failing, Rebuild(op="Conv"))
    nodes = []
    checker = Checker(run.original, on_node=nodes.append)
    failed, idle = map(checker.check_row, run.rows)
    assert (failed.verdict, failed.reason) == ("not checked", run.rows[0].error)
    assert (idle.verdict, checker.check_run(run).verdict, nodes) == ("match", "match", [])


def test_each_stage_runs_once_and_a_whole_run_needs_only_two():
    stage, cache, graphs = Stage(parse(chain(2))), Cache(), []

    def graphs_run(*passes, rows):
        graphs.clear()
        run = run_passes(stage, *passes, cache=cache)
        checker = Checker(stage, cache=cache, on_node=lambda event: graphs.append(event.node.graph))
        checks = map(checker.check_row, run.rows) if rows else [checker.check_run(run)]
        assert {each.verdict for each in checks} == {"match"}
        return len(set(graphs))

    passes = [Rebuild(), Rebuild(op="Add"), Rebuild(op="Neg")]
    assert graphs_run(*passes, rows=False) == 2
    assert graphs_run(*passes, rows=True) == 2
    assert graphs_run(*passes, rows=True) == 0
    assert graphs_run(passes[0], passes[2], rows=True) == 1


def test_a_cancelled_check_leaves_no_verdict_behind():
    def cancel(_):
        raise TimeoutError

    run, cache = run_passes(RELU, Rebuild()), Cache()
    with pytest.raises(TimeoutError):
        Checker(run.original, cache=cache, on_node=cancel).check_run(run)
    assert Checker(run.original, cache=cache).check_run(run).verdict == "match"


def test_an_exact_pass_that_redeclares_an_input_differs():
    @dataclass(frozen=True)
    class Loosen(Pass):
        name = "loosen"

        def run(self, rewriter):
            with rewriter.rewrite(rewriter.nodes()[0], "Forgot the input's shape."):
                rewriter.model.graph.inputs[0].shape = None

    result = check(RELU, Loosen())
    assert result.verdict == "differs"
    assert "not float32[N, 4]" in result.reason
