"""Weights that stay in their file, whatever happens to that file."""

import os
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from passlens import core
from passlens.core.model.load import load_file
from passlens.core.model.stored import HeldFile
from passlens.core.support.errors import LimitError, ModelError

SIDE = 512
WEIGHT = np.arange(SIDE * SIDE, dtype=np.float32).reshape(SIDE, SIDE)


def products(weight):
    x, y = (helper.make_tensor_value_info(name, 1, [1, SIDE]) for name in "xy")
    nodes = [
        helper.make_node("Transpose", ["a"], ["t"]),
        helper.make_node("MatMul", ["x", "t"], ["h"]),
        helper.make_node("MatMul", ["h", "b"], ["y"]),
    ]
    weights = [numpy_helper.from_array(weight, "a"), numpy_helper.from_array(weight + 1, "b")]
    graph = helper.make_graph(nodes, "products", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture(params=["inline", "external"])
def files(request, tmp_path):
    """The model's file, and the one with its weights."""
    path, is_external = tmp_path / "model.onnx", request.param == "external"
    onnx.save(products(WEIGHT), path, save_as_external_data=is_external, location="weights")
    return path, tmp_path / "weights" if is_external else path


@pytest.fixture
def bytes_read(monkeypatch):
    counts, fill = [], HeldFile._fill
    monkeypatch.setattr(
        HeldFile, "_fill", lambda file, raw, at: counts.append(len(raw)) or fill(file, raw, at)
    )
    return counts


def weight(model, name):
    return model.graph.initializers[name].const_value.numpy()


def test_a_weight_is_read_when_it_is_needed_and_once(files, bytes_read):
    model = load_file(files[0])
    core.infer_bounds(model)
    assert not bytes_read
    assert np.array_equal(weight(model, "a"), WEIGHT)
    assert not weight(model, "a").flags.writeable
    assert bytes_read == [WEIGHT.nbytes]


def overwrite(file, keep_date=False):
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # the clock of files is coarse
        file.write_bytes(bytes(before.st_size))
    if keep_date:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change", [overwrite, lambda file: overwrite(file, True), lambda file: os.truncate(file, 10)]
)
def test_a_file_that_changes_gives_the_old_weights_or_an_error(files, change, tmp_path):
    model = load_file(files[0])
    first = weight(model, "a")
    change(files[1])
    assert np.array_equal(first, WEIGHT) and np.array_equal(weight(model, "a"), WEIGHT)
    save = partial(core.save_model, path=tmp_path / "out.onnx")
    unchecked = partial(core.optimize, verify=False)
    for needs_all in (core.run_model, core.optimize, unchecked, save):
        with pytest.raises(core.PasslensError, match="has changed since it was opened"):
            needs_all(model)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    "change",
    [os.unlink, lambda file: file.rename(file.with_name("moved")), lambda file: file.chmod(0o400)],
)
def test_a_file_may_lose_its_name(files, change):
    model = load_file(files[0])
    change(files[1])
    assert np.array_equal(weight(model, "b"), WEIGHT + 1)


def test_a_model_may_be_saved_over_its_own_file(files):
    model = load_file(files[0])
    core.save_model(model, files[0])
    for each in (model, load_file(files[0])):
        assert np.array_equal(weight(each, "b"), WEIGHT + 1)


def test_load_model_takes_inline_weights_along_unless_mapped(tmp_path):
    onnx.save(products(WEIGHT), path := tmp_path / "model.onnx")
    whole, mapped = core.load_model(path), core.load_model(path, mapped=True)
    path.write_bytes(b"")
    assert np.array_equal(weight(whole, "a"), WEIGHT)
    with pytest.raises(ModelError, match="has changed"):
        weight(mapped, "a")


def test_weights_past_half_the_memory_are_paged(files, monkeypatch):
    monkeypatch.setenv("PASSLENS_MEMORY_BYTES", str(3 * WEIGHT.nbytes))
    model = load_file(files[0])
    first, second = weight(model, "a"), weight(model, "b")
    assert first.base.flags.owndata and not second.base.flags.owndata
    assert np.array_equal(second, WEIGHT + 1)


@pytest.mark.parametrize("suffix", [".onnx", ".json", ".textproto", ".onnxtxt"])
def test_nodes_are_counted_before_any_is_built(suffix, tmp_path, monkeypatch):
    nodes = [helper.make_node("Relu", [f"t{i}"], [f"t{i + 1}"]) for i in range(300)]
    ends = [[helper.make_tensor_value_info(name, 1, [1])] for name in ("t0", "t300")]
    lookalikes = """op_type: "opType": 'op_type': # \\" """
    model = helper.make_model(helper.make_graph(nodes, "chain", *ends), doc_string=lookalikes)
    onnx.save(model, path := tmp_path / f"chain{suffix}")
    monkeypatch.setenv("PASSLENS_MAX_NODES", "300")
    assert len(load_file(path).graph) == 300
    monkeypatch.setenv("PASSLENS_MAX_NODES", "299")
    for slow_step in ("passlens.core.model.load._build", "google.protobuf.json_format.Parse"):
        monkeypatch.setattr(slow_step, None)
    monkeypatch.setattr("google.protobuf.text_format.Parse", None)
    with pytest.raises(LimitError, match="limit of 299"):
        load_file(path)


@pytest.mark.parametrize("perms", [[None], [(2, 0, 1)], [(1, 2, 0), (0, 2, 1)]])
def test_a_transposed_weight_stays_in_its_file_until_it_is_saved(perms, tmp_path, bytes_read):
    given = expected = np.arange(700 * 30 * 20, dtype=np.float32).reshape(700, 30, 20)
    nodes = []
    for i, perm in enumerate(perms):
        nodes.append(helper.make_node("Transpose", [f"w{i}"], [f"w{i + 1}"], perm=perm))
        expected = expected.transpose(perm)
    nodes.append(helper.make_node("Add", ["x", f"w{len(perms)}"], ["y"]))
    x, y = (helper.make_tensor_value_info(name, 1, expected.shape) for name in "xy")
    graph = helper.make_graph(nodes, "turned", [x], [y], [numpy_helper.from_array(given, "w0")])
    onnx.save(helper.make_model(graph), path := tmp_path / "model.onnx")
    result = core.optimize(load_file(path), verify=False)
    assert len(result.model.graph) == 1 and not bytes_read
    [tensor] = result.model.graph.initializers.tensors()
    assert tensor.raw.element((3, 2, 1)) == expected[3, 2, 1].tobytes()
    assert np.array_equal(numpy_helper.to_array(result.to_proto().graph.initializer[0]), expected)
    assert np.array_equal(tensor.numpy(), expected)


def test_weights_in_a_file_are_merged_only_if_equal(tmp_path):
    for last, left in ((WEIGHT[0, -1], 1), (0, 2)):
        proto, other = products(WEIGHT), WEIGHT.T.copy()
        other[-1, 0] = last
        proto.graph.initializer[1].CopyFrom(numpy_helper.from_array(other, "b"))
        onnx.save(proto, path := tmp_path / f"model{left}.onnx")
        assert len(core.optimize(load_file(path), verify=False).model.graph.initializers) == left
