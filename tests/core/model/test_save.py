import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from passlens.core.model import (
    constant_array,
    from_proto,
    load_bytes,
    load_model,
    save,
    save_model,
    to_bytes,
    to_proto,
)
from passlens.core.support.errors import ModelError, PasslensError
from support import LIGHT_MODELS, assert_same_outputs, ort_run, parse, parse_proto, signed

DENSE = "g (float[N,64] x) => (float[N,64] y) { [mul] y = MatMul(x, w) }"


def test_unknown_operators_functions_metadata_and_doc_strings_survive():
    proto = parse_proto(
        """<ir_version: 10, opset_import: ["": 17, "acme": 2, "f": 1], doc_string: "about",
            producer_name: "me", metadata_props: ["licence": "none"]>
        g (float[N,64] x) => (float[N,64] y) <float[N,64] h> {
            [twist] h = acme.Twist<turns=3, side="left">(x, w)
            [call] y = f.Leak<slope=0.5>(h)
        }
        <domain: "f", opset_import: ["": 17]>
        Leak <slope> (x) => (y) { [inner] y = LeakyRelu<alpha: float = @slope>(x) }""",
        w=signed(64, 64),
    )
    for part in (proto.graph, proto.graph.node[0], proto.graph.initializer[0], proto.functions[0]):
        part.doc_string = "naïve <b>"
        part.metadata_props.add(key="k", value="v")
    saved = to_proto(load_bytes(proto.SerializeToString()))
    assert onnx.printer.to_text(saved) == onnx.printer.to_text(proto)
    assert saved.graph.initializer[0] == proto.graph.initializer[0]
    for part in (saved.graph, saved.graph.node[0], saved.functions[0]):
        assert (part.doc_string, part.metadata_props[0].value) == ("naïve <b>", "v")


@pytest.mark.parametrize("size", [3, 9001])
@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.int4, np.bool_, np.int64, object]
)
def test_weights_of_each_type_survive(dtype, size):
    numbers = np.arange(size) % 7
    weight = numbers.astype(str).astype(object) if dtype is object else numbers.astype(dtype)
    proto = parse_proto("g () => (int64 y) { y = Size(w) }", opset=21, w=weight)
    saved = to_proto(load_bytes(proto.SerializeToString())).graph.initializer[0]
    assert numpy_helper.to_array(saved).tolist() == weight.tolist()
    assert saved.data_type == proto.graph.initializer[0].data_type


def test_an_ir_3_model_lists_its_weights_again():
    saved = to_proto(load_model(LIGHT_MODELS[0]))
    onnx.checker.check_model(saved)
    assert saved.ir_version == 3
    assert {v.name for v in saved.graph.input} == {
        v.name for v in onnx.load(LIGHT_MODELS[0]).graph.input
    }


def test_weights_past_the_limit_go_beside_the_model(tmp_path, monkeypatch):
    proto = parse_proto(DENSE, w=signed(64, 64))
    monkeypatch.setattr(save, "INLINE_LIMIT", 8000)
    path = tmp_path / "big.onnx"
    save_model(from_proto(proto), path)
    save_model(load_model(path), path)  # over the very file that its weights are read from
    assert sorted(file.name for file in tmp_path.iterdir()) == ["big.onnx", "big.onnx.data"]
    inputs = {"x": signed(2, 64)}
    assert_same_outputs(ort_run(path, inputs), ort_run(proto, inputs))
    with pytest.raises(ModelError, match="does not fit in one file"):
        to_bytes(from_proto(proto))


def test_a_missing_weight_keeps_its_reference(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(parse_proto(DENSE, w=signed(64, 64)), path, save_as_external_data=True)
    save_model(load_bytes(path.read_bytes()), tmp_path / "copy.onnx")
    weight = load_model(tmp_path / "copy.onnx").graph.initializers["w"]
    np.testing.assert_array_equal(constant_array(weight), signed(64, 64))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(*_):
        yield b"half"
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    monkeypatch.setattr(save, "model_chunks", full_disk)
    with pytest.raises(PasslensError, match="No space left"):
        save_model(parse(DENSE, w=signed(64, 64)), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
