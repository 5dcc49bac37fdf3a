import io
import json
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
from PIL import Image

from passlens.core.inputs import (
    complete_inputs,
    generate_inputs,
    read_in_turn,
    read_inputs,
)
from passlens.core.inputs.own import inputs_at
from passlens.core.support.errors import InputError, LimitError, PasslensError
from support import parse, signed


def model_taking(inputs):
    return parse(f"g ({inputs}) => (float y) {{ y = Constant<value_float=1.0>() }}")


PAIR = model_taking("float[N, 2] x, int64[N] ids")
X, IDS = signed(3, 2), np.arange(3)
JSON = json.dumps({"x": X.tolist(), "ids": IDS.tolist()}, indent=1)


def written(write, *arrays, **options):
    stream = io.BytesIO()
    write(stream, *arrays, **options)
    return stream.getvalue()


def npy(array):
    return written(np.save, array)


def proto(array, name=None):
    return onnx.numpy_helper.from_array(array, name).SerializeToString()


def picture(pixels, kind="PNG", **options):
    return written(Image.fromarray(np.asarray(pixels)).save, kind, **options)


@pytest.mark.parametrize(
    "files",
    [
        [("a.npz", written(np.savez, ids=IDS, x=X))],
        [("A.NPZ", written(np.savez_compressed, X, IDS))],
        [("ids.npy", npy(IDS)), ("other.npy", npy(X))],
        [("0.npy", npy(np.asfortranarray(X))), ("1.npy", npy(IDS.astype(">i8")))],
        [("0.pb", proto(IDS, "ids")), ("1.pb", proto(X))],
        [("a.json", JSON.encode())],
        [("a.JSON", JSON.replace("\n", "\r\n").encode("utf-8-sig"))],
        [("a.json", json.dumps([X.tolist(), [0.0, 1.0, 2.0]]).encode())],
        [("ids.json", b'{"shape": [3], "data": [0, 1, 2]}'), ("x.npy", npy(X))],
        [("x.json", JSON.encode())],
    ],
)
def test_every_form_gives_the_same_inputs(files):
    inputs = read_inputs(PAIR, files)
    np.testing.assert_array_equal(inputs["x"], X, strict=True)
    np.testing.assert_array_equal(inputs["ids"], IDS, strict=True)


def test_a_folder_is_read_in_numeric_order_without_its_outputs(tmp_path):
    model = model_taking(", ".join(f"int64 v{i}" for i in range(12)))
    for i in range(12):
        (tmp_path / f"input_{i}.pb").write_bytes(proto(np.array(i)))
    (tmp_path / "output_0.pb").write_bytes(proto(X))
    (batch,) = inputs_at(model, [tmp_path])
    assert [value.item() for value in batch.inputs.values()] == list(range(12))
    with pytest.raises(PasslensError, match=r"Cannot read .*absent\.npz"):
        inputs_at(model, [tmp_path / "absent.npz"])


def test_strings_half_types_sequences_and_empty_tensors():
    model = model_taking("string[2] s, bfloat16[2] h, seq(float[?]) q, float[1, P, 4] past")
    half = np.array([1.5, -2], ml_dtypes.bfloat16)
    rest = b'{"q": [[1], [2, NaN]], "past": {"shape": [1, 0, 4], "data": []}}'
    files = [("a.npz", written(np.savez, s=np.array(["a", "é"]), h=half)), ("b.json", rest)]
    inputs = read_inputs(model, files)
    assert inputs["s"].tolist() == ["a", "é"]
    np.testing.assert_array_equal(inputs["h"], half, strict=True)
    assert (len(inputs["q"]), inputs["past"].shape) == (2, (1, 0, 4))


def test_the_inputs_that_files_leave_out_can_be_generated():
    given = read_inputs(PAIR, [("x.npy", npy(X))], partial=True)
    assert generate_inputs(PAIR, given=given)["ids"].shape == (3,)


def external_tensor():
    tensor = onnx.TensorProto(data_type=1, dims=[3, 2], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor.SerializeToString()


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("x.npy", npy(X.astype(np.float64)), "'x' must be float32"),
        ("x.npy", npy(np.array([{}], object)), "pickled"),
        ("x.npy", npy(X)[:-3], "not a whole NumPy array"),
        ("x.npy", b"", "not a whole NumPy array"),
        ("a.npz", written(np.savez, x=np.array([None])), "The array 'x' holds pickled"),
        ("a.npz", written(np.savez, x=X)[:60], "not a whole .npz"),
        ("a.npz", written(np.savez, xx=X), "no input 'xx'. Did you mean 'x'"),
        ("a.npz", written(np.savez, x=X, ids=IDS), "'ids' is also given by"),
        ("x.pb", b"\xff\xff", "not a whole ONNX TensorProto"),
        ("x.pb", b"", "not a whole ONNX TensorProto"),
        ("x.pb", external_tensor(), "in another file"),
        ("a.json", b'{"x":\n [1,]}', "line 2, column"),
        ("a.json", b"[" * 100_000, "not valid JSON"),
        ("a.json", b'{"x": 1, "x": 2}', "'x' more than once"),
        ("a.json", b'{"x": [[1, null]]}', "'x' is float32, which cannot hold an empty value"),
        ("a.json", b'{"x": {"shape": [3, 2], "data": [1]}}', "'x' has shape 3×2, but 1 value"),
        ("a.png", picture(np.zeros((2, 2), np.uint8)), "'x' is no image"),
        ("a.csv", b"1,2", ".npz, .npy, .pb, .json, .txt and image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_file_and_the_cause(name, contents, message):
    with pytest.raises(InputError) as caught:
        read_inputs(PAIR, [(name, contents), ("ids.npy", npy(IDS))])
    assert name in str(caught.value)
    assert message in str(caught.value)


def huge_array():
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**13, 2)}
    return written(np.lib.format.write_array_header_1_0, header)


def archive(name, contents):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as opened:
        opened.writestr(name, contents)
    return stream.getvalue()


@pytest.mark.parametrize(
    "file",
    [
        ("x.npy", huge_array()),
        ("a.npz", archive("x.npy", huge_array())),
        ("x.pb", onnx.TensorProto(data_type=1, dims=[10**13, 2]).SerializeToString()),
    ],
    ids=["npy", "npz", "pb"],
)
def test_an_array_past_the_memory_limit_is_refused_from_its_header(file):
    with pytest.raises(LimitError, match=rf"{file[0]}: .* would take 72.8 TiB"):
        read_inputs(PAIR, [file])


def test_arrays_share_the_memory_limit(monkeypatch):
    monkeypatch.setenv("PASSLENS_RUN_BYTES", "40")
    with pytest.raises(LimitError, match="'ids'"):
        read_inputs(PAIR, [("a.npz", written(np.savez, x=X, ids=IDS))])


ORANGE = np.broadcast_to(np.array([255, 102, 0], np.uint8), (6, 10, 3))


def read_image(declaration, contents):
    return read_inputs(model_taking(f"{declaration} x"), [("photo.PNG", contents)])["x"]


@pytest.mark.parametrize(
    ("declaration", "shape", "channels", "pixel"),
    [
        ("float[N, 3, 4, 5]", (1, 3, 4, 5), 1, [1, 0.4, 0]),
        ("float[2, 3, H, W]", (2, 3, 6, 10), 1, [1, 0.4, 0]),
        ("uint8[1, 4, 5, 3]", (1, 4, 5, 3), 3, [255, 102, 0]),
        ("int8[4, 5, 3]", (4, 5, 3), 2, [127, -26, -128]),
        ("uint8[1, 1, 4, 4]", (1, 1, 4, 4), 1, [136]),
        ("uint8[1, H, W, 4]", (1, 6, 10, 4), 3, [255, 102, 0, 255]),
    ],
)
def test_an_image_takes_the_inputs_layout_size_and_type(declaration, shape, channels, pixel):
    value = read_image(declaration, picture(ORANGE))
    assert value.shape == shape
    pixels = np.moveaxis(value, channels, -1).reshape(-1, len(pixel))
    np.testing.assert_allclose(pixels, np.broadcast_to(pixel, pixels.shape), rtol=1e-6)


def test_an_image_is_upright_opaque_and_of_eight_bits():
    exif = Image.Exif()
    exif[0x0112] = 6  # lying on its side
    assert read_image("uint8[H, W, 3]", picture(ORANGE, "JPEG", exif=exif)).shape == (10, 6, 3)
    assert read_image("uint8[1, 1, 3]", picture(np.zeros((2, 2, 4), np.uint8))).min() == 255
    assert read_image("uint8[1, 1, 1]", picture(np.full((2, 2), 0x8000, np.uint16))).item() == 128


def test_a_dynamic_image_size_is_one_that_the_model_accepts():
    model = parse(
        "g (float[1, 3, H, W] x) => (float[1, ?, ?, ?] y) { y = SpaceToDepth<blocksize=8>(x) }"
    )
    image = picture(np.zeros((30, 41, 3), np.uint8))
    assert read_inputs(model, [("a.png", image)])["x"].shape == (1, 3, 32, 40)


@pytest.mark.parametrize("contents", [b"no image", picture(ORANGE)[:50]])
def test_a_broken_image_is_an_error(contents):
    with pytest.raises(InputError, match=r"photo\.PNG: .*image"):
        read_image("float[1, 3, 4, 4]", contents)


@pytest.mark.parametrize(
    ("names", "origins"),
    [
        (["a.npy", "b.npy"], {"x": 0, "ids": 1}),
        (["ids.npy", "a.npy"], {"ids": 0, "x": 1}),
        (["both.npz", "ids.npy"], {"x": 0, "ids": 1}),
        (["x.npy", "both.npz"], {"x": 1, "ids": 1}),
        (["both.npz", "a.npy"], {"x": 1, "ids": 0}),
    ],
)
def test_files_read_in_turn_add_up_and_the_later_wins(names, origins):
    both, one = written(np.savez, x=X, ids=IDS), written(np.save, X)
    given = read_in_turn(PAIR, [(name, both if ".npz" in name else one) for name in names])
    assert {name: position for name, (position, _) in given.items()} == origins


def test_inputs_on_which_the_model_fails_are_completed_all_the_same():
    text = "g (int64[N] i, float[N] x) => (float[N] y) { r = Gather(t, i) y = Add(r, x) }"
    inputs = complete_inputs(parse(text, t=signed(4)), {"i": np.array([1, 99, 2])})
    assert (inputs["i"].tolist(), inputs["x"].shape) == ([1, 99, 2], (3,))
