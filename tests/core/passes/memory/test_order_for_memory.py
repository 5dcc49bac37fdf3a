import random

import numpy as np
import pytest

from passlens import core
from passlens.core.model import from_proto
from passlens.core.passes.memory import search
from passlens.core.passes.memory.dataflow import Dataflow, Tensor
from passlens.core.rewrite import Pipeline
from passlens.core.rewrite.switchboard import Switchboard
from support import LIGHT_MODELS, parse, parse_proto, real_model, signed
from support.rewriting import rewrite
from support.shape_graphs import random_shape_graph

PASS = "order-for-memory"
TEN = {"ten": np.array([10])}


def branches(x, y, tag=""):
    """Two branches that each grow and shrink, taken in turns."""
    return f"""
        [grow_a{tag}] a{tag} = Tile({x}, ten)
        [grow_b{tag}] b{tag} = Tile({x}, ten)
        [sum_a{tag}] c{tag} = ReduceSum(a{tag})
        [max_b{tag}] d{tag} = ReduceMax(b{tag})
        [join{tag}] {y} = Sum(c{tag}, d{tag}, {x})
    """


FORK = f"g (float[4] x) => (float[4] y) {{ {branches('x', 'y')} }}"
TWICE = f"g (float[4] x) => (float[4] y) {{ {branches('x', 'h', 1)} {branches('h', 'y', 2)} }}"


def names(graph):
    return [node.name for node in graph]


def peak(model, bounds=None):
    return core.infer_bounds(model, bounds).peak_bytes


def test_one_branch_is_finished_before_the_next_starts(tmp_path):
    result = rewrite(PASS, FORK, **TEN)
    core.save_model(result.model, tmp_path / "m.onnx")
    saved = core.load_model(tmp_path / "m.onnx")
    assert names(saved.graph) == ["grow_a", "sum_a", "grow_b", "max_b", "join"]
    (change,) = result.run.log
    assert (change.altered, change.added, change.removed) == (("sum_a",), (), ())
    assert change.sentence == (
        "Runs sum_a earlier, so that 160 B less is live than the 340 B at sum_a. The peak falls "
        "from 340 B to 184 B, at the model's fixed sizes. No order gets below that."
    )
    result.assert_same_outputs(x=signed(4))


def test_the_best_order_is_kept_with_the_reason():
    again = rewrite(PASS, rewrite(PASS, FORK, **TEN).after)
    assert again.run.log == []
    assert "Kept the order. The peak stays at 184 B" in again.remarks


def test_each_stretch_is_a_rewrite_to_replay_or_skip():
    run = rewrite(PASS, TWICE, **TEN).run
    assert [each.node for each in run.log] == ["sum_a1", "sum_a2"]
    first_only = names(run.steps[0].replay(1).model.graph)
    assert first_only[1:3] + first_only[6:8] == ["sum_a1", "grow_b1", "grow_b2", "sum_a2"]
    skipped = rewrite(f"{PASS}{{skip=sum_a2}}", TWICE, **TEN)
    assert names(skipped.model.graph) == first_only
    assert "The peak stays at 340 B" in skipped.run.log[0].sentence


def test_it_names_the_bounds_that_it_used_or_lacks():
    model = parse(FORK.replace("[4]", "[n]"), **TEN)
    bounded = core.optimize(model, PASS, bounds=core.Bounds(100))
    assert "with n ≤ 100" in bounded.rewrites[0].sentence
    assert bounded.check.verdict == "match"
    (remark,) = core.optimize(model, PASS).remarks
    assert remark.sentence == "Kept the order: nothing bounds n, so give --max-batch N."
    assert remark.is_warning
    counted = parse("g (int64 n) => (int64[] y) { [count] y = Range(zero, n, one) }", zero=0, one=1)
    assert "give --bound count_length=N" in core.optimize(counted, PASS).remarks[0].sentence


def test_a_bound_follows_its_axis_to_a_new_name():
    model, bounds = parse(FORK.replace("[4]", "[n]"), **TEN), core.Bounds(2, named={"n": 100})
    result = core.optimize(model, f"rename{{from=n to=size}},{PASS}", bounds=bounds, verify=False)
    assert "with size ≤ 100" in result.rewrites[-1].sentence


def test_a_constant_goes_ahead_of_the_node_that_moves_past_it():
    text = FORK.replace(
        "[sum_a] c = ReduceSum(a)", "k = Constant<value_ints=[0]>() c = ReduceSum(a, k)"
    )
    result = rewrite(PASS, text, **TEN)
    assert result.ops == ["Tile", "ReduceSum", "Tile", "ReduceMax", "Sum"]


def test_random_nodes_keep_their_order():
    text = """g (float[1] x) => (float[1] y) {
        [large] a = RandomNormal<shape=[100]>()
        [small] b = RandomNormal<shape=[1]>()
        wide = Expand(b, hundred)
        c = ArgMax(wide)
        y = Gather(a, c)
    }"""
    assert rewrite(PASS, text, hundred=np.array([100])).run.log == []
    pure = text.replace("RandomNormal<shape=[1]>()", "Neg(x)")
    assert names(rewrite(PASS, pure, hundred=np.array([100])).model.graph)[-2] == "large"


def test_a_branch_is_reordered_and_runs_after_what_it_captures():
    text = f"""g (float[4] x, bool on) => (float[4] y) {{
        [early] big = Tile(x, ten)
        [captured] r = Relu(x)
        [if] z = If(on) <
            then_branch = yes () => (float[4] inner) {{ {branches("r", "inner")} }},
            else_branch = no () => (float[4] other) {{ other = Neg(r) }}
        >
        [late] total = ReduceSum(big)
        y = Add(z, total)
    }}"""
    result = rewrite(PASS, text, **TEN)
    order = names(result.model.graph)
    assert order.index("captured") < order.index("if")
    assert [each.node for each in result.run.log] == ["sum_a", "if"]
    assert peak(result.model) == 1 + 4 + 16 + 160 + 4 + 4
    for on in (True, False):
        result.assert_same_outputs(x=signed(4), on=np.array(on))


def test_an_annotated_tensor_is_not_taken_for_an_output():
    proto = parse_proto(FORK, **TEN)
    proto.graph.quantization_annotation.add(tensor_name="a")
    assert peak(rewrite(PASS, proto).model) == 184


def test_a_toggle_puts_it_last():
    board = Switchboard(Pipeline.parse(PASS)).switched("fuse-activation", True)
    assert str(board.pipeline) == f"fuse-activation,{PASS}"


def random_model(rng, count):
    """Each node joins some tensors, and may split the result or cut it to a random length."""
    lengths, lines = {f"x{i}": rng.randint(1, 30) for i in range(3)}, []
    inputs = ", ".join(f"float[{length}] {name}" for name, length in lengths.items())
    weights = {}
    for i in range(count):
        reads = rng.choices(list(lengths), k=rng.choice([1, 1, 1, 2, 3]))
        if len(reads) > 1:
            lines.append(f"t{i} = Concat<axis=0>({', '.join(reads)})")
            lengths[f"t{i}"] = sum(map(lengths.get, reads))
        elif rng.random() < 0.2 and lengths[reads[0]] > 1:
            weights[f"w{i}"] = np.array([1, lengths[reads[0]] - 1])
            lines.append(f"t{i}, u{i} = Split({reads[0]}, w{i})")
            lengths |= {f"t{i}": 1, f"u{i}": lengths[reads[0]] - 1}
        else:
            lengths[f"t{i}"] = rng.choice([1, 2, 10, 40, 100])
            weights[f"w{i}"] = np.zeros(lengths[f"t{i}"], np.int64)
            lines.append(f"t{i} = Gather({reads[0]}, w{i})")
    outputs = {f"t{count - 1}", rng.choice(list(lengths))}
    declared = ", ".join(f"float[{lengths[name]}] {name}" for name in sorted(outputs))
    return parse_proto(f"g ({inputs}) => ({declared}) {{ {' '.join(lines)} }}", **weights), lengths


def least_peak_of_all_orders(graph, lengths):
    outputs = {value.name for value in graph.output}

    def best(waiting, live):
        peaks = []
        for node in waiting:
            if all(name in live or name not in lengths for name in node.input):
                rest, during = [n for n in waiting if n is not node], live | set(node.output)
                needed = outputs.union(*(other.input for other in rest))
                peaks.append(max(4 * sum(map(lengths.get, during)), best(rest, during & needed)))
        return min(peaks, default=0)

    return best(list(graph.node), {value.name for value in graph.input})


def test_small_graphs_get_the_best_of_all_orders():
    lowered = 0
    for rng in map(random.Random, range(60)):
        proto, lengths = random_model(rng, rng.randint(3, 7))
        result = rewrite(PASS, proto)
        assert peak(result.model) == least_peak_of_all_orders(proto.graph, lengths)
        lowered += bool(result.run.log)
    assert lowered > 20


def test_sixteen_nodes_that_can_run_in_any_order_are_searched_to_the_end():
    tensors = [Tensor(100 + 7 * node, node, [], True) for node in range(16)]
    flow = Dataflow([[] for _ in range(16)], [2000 - node * node for node in range(16)], tensors)
    order, least = search.find_order(flow)
    assert max(flow.live(order)) == least


def test_larger_graphs_never_get_worse(monkeypatch):
    monkeypatch.setattr(search, "_TRIES", 5000)
    for rng in map(random.Random, range(3)):
        result = rewrite(PASS, random_model(rng, 150)[0])
        assert peak(result.model) < peak(from_proto(result.before))
    for seed in range(8):
        model, bounds = from_proto(random_shape_graph(seed)), core.Bounds(9, 9)
        result = core.optimize(model, PASS, bounds=bounds, verify=False)
        assert result.errors == []
        if result.rewrites:
            assert peak(result.model, bounds) < peak(model, bounds)


def test_a_long_graph_is_searched_section_by_section():
    layers = " ".join(branches(f"h{i}", f"h{i + 1}", f"_{i}") for i in range(200))
    result = rewrite(PASS, f"g (float[4] h0) => (float[4] h200) {{ {layers} }}", **TEN)
    assert (len(result.run.log), peak(result.model)) == (200, 184)
    assert result.run.log[0].sentence.endswith("No order gets below that.")


def test_weights_that_are_all_made_first_are_made_when_needed():
    model = core.load_model(next(path for path in LIGHT_MODELS if "squeezenet" in path.name))
    result = core.optimize(model, PASS, verify=False)
    assert peak(result.model) < 0.6 * peak(model)
    assert result.rewrites[0].sentence.endswith("No order gets below that.")


@pytest.mark.real_models
def test_gpt2_needs_a_fifth_less():
    model, bounds = real_model("gpt2"), core.Bounds(1, 128)
    result = core.optimize(model, PASS, bounds=bounds)
    assert result.check.verdict == "match"
    assert peak(result.model, bounds) < 0.8 * peak(model, bounds)
