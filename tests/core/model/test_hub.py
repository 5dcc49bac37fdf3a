import shutil
import sys
from pathlib import Path

import huggingface_hub
import onnx
import pytest

from passlens.core.errors import ModelError
from passlens.core.model import count_operators, missing_weights
from passlens.core.model.hub import load_from_hub
from support import parse_proto, signed


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub of one repository, which is a folder. Gives the folders that were downloaded into."""
    (tmp_path / "onnx").mkdir()
    for name, op in (("model", "Add"), ("other", "Mul")):
        model = parse_proto(
            f"g (float[900] x) => (float[900] y) {{ y = {op}(x, w) }}", w=signed(900)
        )
        path = tmp_path / "onnx" / f"{name}.onnx"
        onnx.save(model, path, save_as_external_data=True, location=f"{name}.onnx_data")
    folders = []

    def list_repo_files(repo):
        if repo != "owner/net":
            raise OSError("no route to the hub")
        return sorted(path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*"))

    def hf_hub_download(repo, path, *, local_dir):
        folders.append(Path(local_dir))
        return shutil.copy(tmp_path / path, local_dir)

    monkeypatch.setattr(huggingface_hub, "list_repo_files", list_repo_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    return folders


@pytest.mark.parametrize(
    ("name", "filename", "op"),
    [
        ("owner/net", "net-model.onnx", "Add"),
        ("hub:owner/net/onnx/other.onnx", "net-other.onnx", "Mul"),
    ],
)
def test_a_model_comes_with_its_weights_and_leaves_no_file(hub, name, filename, op):
    label, model = load_from_hub(name)
    assert (label, dict(count_operators(model)), missing_weights(model)) == (filename, {op: 1}, [])
    assert (model.graph.initializers["w"].const_value.numpy() == signed(900)).all()
    assert [folder.exists() for folder in hub] == [False, False]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("net", "OWNER/REPO"),
        ("owner/net/onnx/othr.onnx", "Did you mean 'onnx/other.onnx'"),
        ("owner/net/../../secret.onnx", "has no"),
        ("owner/gone", "Cannot fetch 'owner/gone' from the hub: no route"),
    ],
)
def test_a_bad_name_is_explained(hub, name, message):
    with pytest.raises(ModelError, match=message):
        load_from_hub(name)
    assert hub == []


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModelError, match=r"pip install 'passlens\[hub\]'"):
        load_from_hub("owner/net")


@pytest.mark.real_models
def test_the_real_hub():
    _, model = load_from_hub("Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx")
    assert count_operators(model)["MatMulInteger"] == 36
