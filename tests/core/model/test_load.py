import contextlib
import random

import numpy as np
import onnx
import onnx.printer
import pytest
from google.protobuf import json_format, text_format
from onnx import helper, numpy_helper

from passlens.core.model import (
    all_nodes,
    constant_array,
    count_operators,
    from_proto,
    load_bytes,
    load_model,
    missing_weights,
    required_inputs,
    tensor_keys,
    to_bytes,
)
from passlens.core.support.errors import LimitError, ModelError, PasslensError
from support import DATA, LIGHT_MODELS, parse, parse_proto, signed

DENSE = "g (float[N,64] x) => (float[N,64] y) { h = MatMul(x, w) y = Relu(h) }"


def dense():
    return parse_proto(DENSE, w=signed(64, 64))


def save_with_external_weights(folder):
    path = folder / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights.bin")
    return path


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (dense().SerializeToString()[:5000], "cut short"),
        (dense().SerializeToString()[:-6], "cut short"),
        (b"\x08", "cut short"),
        (b"hello, this is a letter\n" * 9, "not an ONNX model"),
        (b"\x89PNG\r\n\x1a\n" + bytes(90), "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:12\r\n", "Git LFS pointer"),
        (b"PK\x03\x04" + bytes(90), "zip archive"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (numpy_helper.from_array(signed(40)).SerializeToString(), "not an ONNX model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(data, cause):
    with pytest.raises(ModelError, match=f"Cannot open bad.onnx.*{cause}"):
        load_bytes(data, "bad.onnx")


def test_every_truncation_is_called_cut_short():
    data = (DATA / "qat_repeats.onnx").read_bytes()
    for length in range(1, len(data), 37):
        with pytest.raises(ModelError, match="cut short"):
            load_bytes(data[:length])


def test_mutated_files_open_or_get_a_clear_error():
    randomly = random.Random(0)
    opened = 0
    for name in ("ranker.onnx", "qat_repeats.onnx"):
        original = (DATA / name).read_bytes()
        for _ in range(400):
            data = bytearray(original)
            for _ in range(randomly.randint(1, 4)):
                data[randomly.randrange(min(len(data), 5000))] = randomly.randrange(256)
            with contextlib.suppress(PasslensError):
                to_bytes(load_bytes(bytes(data)))
                opened += 1
    assert 0 < opened < 800


def test_a_missing_path_and_a_folder_are_refused(tmp_path):
    with pytest.raises(ModelError, match="No such file"):
        load_model(tmp_path / "absent.onnx")
    with pytest.raises(ModelError, match="folder"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("m.onnxtxt", onnx.printer.to_text),
        ("m.json", json_format.MessageToJson),
        ("m.txtpb", text_format.MessageToString),
    ],
)
def test_text_forms_open_alike_when_saved_on_windows(name, write):
    text = write(parse_proto(DENSE, w=np.eye(64, dtype=np.float32)))
    clean = load_bytes(text.encode(), name)
    windows = load_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"), name.upper())
    assert count_operators(clean) == {"MatMul": 1, "Relu": 1}
    assert to_bytes(windows) == to_bytes(clean)


def test_a_syntax_error_gives_its_line():
    with pytest.raises(ModelError, match="Line 3, column 1"):
        load_bytes(b"g (float[1] x) => (float[1] y) {\n y = Relu(x \n}", "m.onnxtxt")


def test_weights_are_read_only_aligned_and_not_copied():
    weight = load_bytes(dense().SerializeToString()).graph.initializers["w"]
    array = constant_array(weight)
    np.testing.assert_array_equal(array, signed(64, 64))
    assert array is constant_array(weight)
    assert array.flags.aligned
    assert not array.flags.writeable


def test_external_weights_open_from_their_folder_or_a_named_one(tmp_path):
    folder = tmp_path / "modèles à moi"
    folder.mkdir()
    path = save_with_external_weights(folder)
    moved = tmp_path / "model.onnx"
    moved.write_bytes(path.read_bytes())
    for model in (load_model(path), load_model(moved, weights_dir=folder)):
        np.testing.assert_array_equal(constant_array(model.graph.initializers["w"]), signed(64, 64))


def test_a_model_opens_without_its_weights_and_never_looks_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = load_bytes(save_with_external_weights(tmp_path).read_bytes())
    (missing,) = missing_weights(model)
    assert (missing.location, missing.shape.numpy()) == ("weights.bin", (64, 64))
    with pytest.raises(ModelError, match=r"weights\.bin"):
        missing.numpy()


def test_a_short_weights_file_is_refused(tmp_path):
    path = save_with_external_weights(tmp_path)
    (tmp_path / "weights.bin").write_bytes(bytes(100))
    with pytest.raises(ModelError, match=r"weights\.bin' is cut short"):
        load_model(path)


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(tmp_path, how):
    proto = onnx.load(save_with_external_weights(tmp_path), load_external_data=False)
    inner = tmp_path / "inner"
    inner.mkdir()
    (inner / "link.bin").symlink_to(tmp_path / "weights.bin")
    places = {
        "relative": "../weights.bin",
        "absolute": tmp_path / "weights.bin",
        "link": "link.bin",
    }
    proto.graph.initializer[0].external_data[0].value = str(places[how])
    (inner / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(ModelError, match="outside the model's folder"):
        load_model(inner / "model.onnx")


def test_unsorted_nodes_are_sorted():
    model = parse("g (float[1] x) => (float[1] y) { y = Relu(h) h = Neg(x) }")
    assert [node.op_type for node in model.graph] == ["Neg", "Relu"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("[a] y = Add(x, h) [b] h = Neg(y)", "cycle, through '[ab]' and '[ab]'"),
        ("y = Add(x, y)", "cycle"),
        ("[a] y = Add(x, ghost)", "'a' reads 'ghost', which no node"),
        ("h = Neg(x)", "declares the output 'y'"),
        ("y = Neg(x) y = Relu(x)", "'y' is redeclared"),
        ("y = ai.onnx.ml.Binarizer(x)", "domain 'ai.onnx.ml'"),
    ],
)
def test_a_broken_graph_is_refused(body, cause):
    with pytest.raises(ModelError, match=cause):
        parse(f"g (float[1] x) => (float[1] y) {{ {body} }}")


def calling(*bodies):
    """A model that calls F0, where Fi has the given body."""
    opsets = 'opset_import: ["": 17, "f": 1]'
    functions = "".join(
        f'<domain: "f", {opsets}> F{i} (x) => (y) {{ {body} }}\n' for i, body in enumerate(bodies)
    )
    return (
        f"<ir_version: 10, {opsets}> g (float[1] x) => (float[1] y) {{ y = f.F0(x) }}\n{functions}"
    )


def test_functions_are_held_to_the_limits():
    with pytest.raises(ModelError, match=r"f\.F0' calls itself"):
        parse(calling("y = f.F1(x)", "y = f.F0(x)"))
    with pytest.raises(LimitError, match="nest more than 32"):
        parse(calling(*(f"y = f.F{i + 1}(x)" for i in range(40)), "y = Neg(x)"))
    doubling = (f"h = f.F{i + 1}(x) y = f.F{i + 1}(h)" for i in range(25))
    with pytest.raises(LimitError, match="limit is 200,000"):
        parse(calling(*doubling, "y = Neg(x)"))


def test_a_tensor_that_claims_more_than_it_holds_is_refused():
    for data in (bytes(8), None):
        proto = parse_proto(DENSE)
        proto.graph.initializer.add(name="w", data_type=1, dims=[10**7, 10**6], raw_data=data)
        with pytest.raises(ModelError, match="'w' is declared float32"):
            from_proto(proto)


def test_sparse_weights_become_dense():
    proto = parse_proto("g (float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = numpy_helper.from_array(np.int64([[0, 1], [1, 0]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    assert constant_array(from_proto(proto).graph.initializers["w"]).tolist() == [[0, 5], [7, 0]]


def test_ids_are_names_and_else_positions():
    model = parse("g (float[1] x) => (float[1] y) { a = Neg(x) [n] b = Neg(a) [n] y = Neg(b) }")
    assert [node.name for node in all_nodes(model)] == ["Neg_0", "n", "n_2"]


def test_a_listed_weight_is_constant_only_below_ir_version_4():
    text = "g (float[1] x, float[1] w) => (float[1] y) { y = Add(x, w) }"
    old, new = (parse(text, opset=8, ir_version=v, w=np.float32([2])) for v in (3, 4))
    assert constant_array(old.graph.initializers["w"]) == [2]
    assert constant_array(new.graph.initializers["w"]) is None
    assert [value.name for value in required_inputs(new)] == ["x"]
    assert len(required_inputs(load_model(LIGHT_MODELS[0]))) == 1


def test_tensors_in_subgraphs_get_keys_of_their_own():
    model = parse("""g (bool c, float[1] x) => (float[1] y) { [choose] y = If(c) <
        then_branch = a () => (float[1] r) { r = Neg(x) },
        else_branch = b () => (float[1] r) { r = Relu(x) }> }""")
    keys = {"c", "x", "y", "choose/then_branch/r", "choose/else_branch/r"}
    assert set(tensor_keys(model).values()) == keys
