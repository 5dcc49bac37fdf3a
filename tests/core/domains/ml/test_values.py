"""Maps and strings from the file to the screen: saved, given, generated, bounded and shown."""

import io
import json

import numpy as np
import pytest

from passlens import core
from passlens.core.check import compare_models
from passlens.core.diff.text_diff import text_diff
from passlens.core.inputs import generate_inputs, input_sets, read_inputs
from passlens.core.model import from_proto, to_proto
from passlens.core.runtime import Plan
from passlens.core.support.errors import InputError
from passlens.core.workspace.outputs import describe_value, save_npz
from support import ort_run, parse, parse_proto

HEADER = '<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3]>'
RECORDS = f"""{HEADER} g (map(int64, float[1]) x) => (seq(map(string, float[])) y) {{
    v = ai.onnx.ml.DictVectorizer<int64_vocabulary = [30, -4]>(x)
    same = Identity(v)
    p = Softmax(same)
    y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(p) }}"""


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt", ".json"])
def test_map_types_are_saved_whole_after_passes(tmp_path, suffix):
    proto = parse_proto(RECORDS)
    result = core.optimize(from_proto(proto))
    assert (result.check.verdict, len(result.model.graph)) == ("match", 3)
    core.save_model(result.model, tmp_path / f"model{suffix}")
    saved = to_proto(core.load_model(tmp_path / f"model{suffix}")).graph
    assert (saved.input, saved.output) == (proto.graph.input, proto.graph.output)


def test_map_types_last_in_value_info_attributes_and_functions():
    proto = parse_proto(f"""{HEADER[:-2]}, "my": 1]>
    g (map(string, seq(int64[2])) x) => (optional(seq(map(int64, double))) y) <map(int64, float) t>
    {{ t = my.Make(x) y = my.Wrap<type = map(int64, string)>(t) }}""")
    saved = to_proto(from_proto(proto)).graph
    for part in ("input", "output", "value_info"):
        assert getattr(saved, part) == getattr(proto.graph, part)
    assert saved.node[1].attribute[0].tp == proto.graph.node[1].attribute[0].tp


@pytest.mark.parametrize("passes", ["extract{outputs=m}", "set-input-types", "default"])
def test_passes_declare_and_keep_maps(passes):
    zipped = "ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>"
    model = parse(f"""{HEADER} g (map(int64, float) x)
        => (seq(map(int64, float)) y, seq(map(int64, float)) twin, seq(map(int64, float)) fixed)
        <float[1,2] w = {{1, 2}}> {{
        v = ai.onnx.ml.DictVectorizer<int64_vocabulary = [0, 1]>(x)
        m = {zipped}(v) y = {zipped}(v) twin = {zipped}(v) fixed = {zipped}(w) }}""")
    inputs = {"x": {1: 3.0}}
    result = core.optimize(model, passes, inputs=inputs)
    assert (result.check.verdict, result.errors) == ("match", [])
    assert next(iter(ort_run(result.model, inputs).values())) == [{0: 0, 1: 3}]


def test_the_check_and_the_diff_look_inside_maps():
    model, other = parse(RECORDS), parse(RECORDS.replace('["a", "b"]', '["b", "a"]'))
    assert compare_models(model, other).verdict == "differs"
    keyed = parse(RECORDS.replace("map(string, float[])", "map(int64, float[])"))
    assert "Sequence(map(string, float32)) → Sequence(map(int64, float32))" in text_diff(
        model, keyed
    )


def test_a_map_is_read_from_json_and_from_the_file_that_a_run_saves():
    model = parse(RECORDS)
    inputs = read_inputs(model, [("in.json", json.dumps({"x": {-4: 1, 30: 0.1}}).encode())])
    assert inputs == {"x": {-4: 1, 30: np.float32(0.1)}}
    assert read_inputs(model, [("x.json", b'{"-4": 1, "30": 0.1}')]) == inputs
    save_npz(inputs, stream := io.BytesIO())
    assert read_inputs(model, [("in.npz", stream.getvalue())]) == inputs
    shown = describe_value(core.run_model(model, inputs)["y"])
    assert shown == 'a sequence of 1 map, the first {"a": 0.2891, "b": 0.7109}'


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, 2], r"must be a map\(int64, float32\), not a sequence of 2"),
        ({"age": 1}, "cannot hold 'age'"),
        ({1: "high"}, "cannot hold 'high'"),
        ({1: [1.0]}, r"cannot hold \[1.0\]"),
    ],
)
def test_a_wrong_map_is_named(value, message):
    with pytest.raises(InputError, match=f"The input 'x'.*{message}"):
        core.run_model(parse(RECORDS), {"x": value})


def test_maps_have_bounds():
    tensors = core.infer_bounds(parse(RECORDS)).tensors
    assert (tensors["y"].type_name, tensors["y"].bytes) == ("sequence of map(string, float32)", 24)
    (entries,) = tensors["x"].to_json()["lengths"]
    assert (entries["max"], entries["assumed"]) == (2, True)
    wider = core.infer_bounds(parse(RECORDS), core.Bounds(named={"x.entries": 10}))
    assert wider.tensors["x"].bytes == 10 * (8 + 4)
    assert "A string counts as 8 bytes" in wider.assumption


@pytest.mark.parametrize(("source", "most"), [("Identity", 8), ("my.Unknown", None)])
def test_a_label_declared_as_one_gets_no_bound_that_is_too_low(source, most):
    model = parse(f"""{HEADER[:-2]}, "my": 1]> g (float[n,2] x) => (int64[1] label, float[n,2] p) {{
        t = {source}(x)
        label, p = ai.onnx.ml.SVMClassifier
            <coefficients = [1.0, 0.0, 0.0, 1.0], rho = [0.0, 0.0], classlabels_ints = [0, 1]>(t)
        }}""")
    label = core.infer_bounds(model, core.Bounds(max_batch=8)).tensors["label"]
    assert [dim.max for dim in label.dims] == [most]


def test_each_column_is_drawn_from_the_categories_of_its_own_encoder():
    model = parse(f"""{HEADER} g (string[n,1] a, string[n,2] b, float[n,2] c) => (u, v, w)
        <int64[1] first = {{0}}, int64[1] last = {{2}}> {{
        joined = Concat<axis = 1>(b, a)
        left = Gather<axis = 1>(joined, first)
        right = ai.onnx.ml.ArrayFeatureExtractor(joined, last)
        u = ai.onnx.ml.OneHotEncoder<cats_strings = ["red", "blue"], zeros = 0>(left)
        v = ai.onnx.ml.CategoryMapper<cats_strings = ["S", "M"], cats_int64s = [1, 2]>(right)
        filled = ai.onnx.ml.Imputer<imputed_value_floats = [100.0]>(c)
        number = Gather<axis = 1>(filled, first)
        whole = Cast<to = 7>(number)
        w = ai.onnx.ml.OneHotEncoder<cats_int64s = [100, 200], zeros = 0>(whole) }}""")
    inputs = generate_inputs(model, sizes={"n": 6})
    assert set(inputs["a"].flat) == {"S", "M"}
    assert set(inputs["b"][:, 0]) == {"red", "blue"}
    assert set(inputs["b"][:, 1]).isdisjoint({"red", "blue", "S", "M"})
    assert set(inputs["c"][:, 0]) == {100, 200} and np.abs(inputs["c"][:, 1]).max() < 10


def test_one_set_has_a_category_that_is_unknown():
    model = parse(f"""{HEADER} g (string[n] x) => (y) {{
        y = ai.onnx.ml.OneHotEncoder<cats_strings = ["red", "blue"]>(x) }}""")
    hits = [found.trace.outputs["y"].any(1).all() for found in input_sets(model)]
    assert hits[0] and not all(hits)


def test_generated_texts_hold_the_ngrams_of_the_vocabulary():
    model = parse(f"""{HEADER[:-2]}, "com.microsoft": 1]> g (string[n] x) => (y) {{
        lower = StringNormalizer<case_change_action = "LOWER">(x)
        words = com.microsoft.Tokenizer
            <mark = 0, mincharnum = 1, pad_value = "#", separators = [" "]>(lower)
        y = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 2,
            max_skip_count = 0, ngram_counts = [0, 2], ngram_indexes = [0, 1, 2, 3],
            pool_strings = ["fox", "owl", "red", "fox", "snowy", "owl"]>(words) }}""")
    counts = Plan(model).run(generate_inputs(model, sizes={"n": 8}))["y"]
    assert counts.any(0).all() and counts.any(1).all()


def test_a_diff_of_long_lists_says_how_much_differs():
    def scaler(scales):
        return parse(
            f"{HEADER} g (float[n,500] x) => (y) {{ y = ai.onnx.ml.Scaler<scale = {scales}>(x) }}"
        )

    text = text_diff(scaler([1.0] * 500), scaler([1.0] * 498 + [2.0, 3.0]))
    assert "scale: 2 of 500 values differ, first [498]: 1.0 → 2.0" in text
    assert len(text) < 400
