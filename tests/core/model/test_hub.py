"""The hub's real client, against a hub on this machine and against the real one."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants, hf_api

from passlens.core import load_model, run_model
from passlens.core.model import count_operators, load_notices
from passlens.core.model.companions import find_companion, open_companion
from passlens.core.model.hub import load_from_hub
from passlens.core.support.errors import ModelError
from support.external import two_layers

NEW, OLD = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, "refs/pr/3": OLD, "fix/it": OLD, NEW: NEW, OLD: OLD}
FILES = {
    NEW: two_layers(2, 3, "onnx/") | {"onnx/other.onnx": two_layers(2, 3)["model.onnx"]},
    OLD: two_layers(5, 7, "onnx/"),
}


class Hub(BaseHTTPRequestHandler):
    """Has one repository, owner/net."""

    def do_GET(self):
        path = urlsplit(self.path).path
        if self.server.hangs_on in path:
            return self.server.closing.wait()
        if (rest := path.removeprefix("/api/models/owner/net/revision/")) != path:
            if (commit := COMMITS.get(unquote(rest))) is None:
                return self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
            files = [{"rfilename": name} for name in FILES[commit]]
            info = {"id": "owner/net", "sha": commit, "siblings": files}
            return self.answer(200, json.dumps(info).encode(), {})
        if (rest := path.removeprefix("/owner/net/resolve/")) == path:
            return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        revision, name = rest.split("/", 1)
        data = FILES[COMMITS[revision]][name]
        self.server.downloads += [name] if self.command == "GET" else []
        headers = {"X-Repo-Commit": COMMITS[revision], "ETag": hashlib.sha1(data).hexdigest()}
        return self.answer(200, data, headers)

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "hub"


@pytest.fixture
def hub(cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.downloads, server.hangs_on, server.closing = [], "nothing", threading.Event()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
        huggingface_hub.close_session()


def result(model):
    return run_model(model, [np.float32([10])])["y"].item()


@pytest.mark.parametrize(
    ("name", "filename", "expected"),
    [
        ("owner/net", "net-model.onnx", 23),
        ("hub:owner/net/onnx/other.onnx", "net-other.onnx", 23),
        ("owner/net@v1", "net-model.onnx", 57),
        (f"owner/net@{OLD}/onnx/model.onnx", "net-model.onnx", 57),
        ("owner/net@refs/pr/3/onnx/model.onnx", "net-model.onnx", 57),
        ("owner/net@fix%2Fit", "net-model.onnx", 57),
        ("owner/net/onnx/model.onnx@v1", "net-model.onnx", 57),
    ],
)
def test_a_model_comes_with_the_weights_of_its_revision(hub, name, filename, expected):
    label, model = load_from_hub(name)
    assert (label, result(model), load_notices(model)) == (filename, expected, ())


def test_the_command_opens_a_name(hub, tmp_path):
    """In a new process, since the client loads its modules lazily and this one has them all."""
    settings = {"HF_ENDPOINT": constants.ENDPOINT, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    settings |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    command = [sys.executable, "-c", "from passlens.app.cli import main; main()"]
    command += ["query", "hub:owner/net@v1", "Mul(%x, %y)"]
    assert b"Mul" in subprocess.check_output(command, env=os.environ | settings)
    assert len(hub.downloads) == 3


def test_a_file_is_downloaded_once_and_then_opens_by_its_path(hub, cache):
    assert [result(load_from_hub("owner/net")[1]) for _ in range(2)] == [23, 23]
    assert sorted(hub.downloads) == ["onnx/l0/w.bin", "onnx/l1/w.bin", "onnx/model.onnx"]
    (path,) = cache.rglob("model.onnx")
    assert result(load_model(path)) == 23


def test_offline_a_name_means_the_file_that_it_meant_online(hub, monkeypatch):
    load_from_hub("owner/net@v1")
    load_from_hub("owner/net/onnx/other.onnx")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    _, model = load_from_hub("owner/net@v1")
    assert result(model) == 57
    assert load_notices(model) == (
        "This is the cached copy of 'owner/net': HF_HUB_OFFLINE is set.",
    )
    with pytest.raises(ModelError, match="Cannot fetch 'owner/net'"):
        load_from_hub("owner/net")  # not other.onnx, though only that is cached


def test_offline_what_another_program_cached_opens(hub, monkeypatch):
    for name in FILES[OLD]:
        huggingface_hub.hf_hub_download("owner/net", name, revision="v1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert result(load_from_hub("owner/net@v1/onnx/model.onnx")[1]) == 57


@pytest.mark.parametrize("step", ["/api/", "/resolve/", "w.bin"])
def test_a_hub_that_hangs_is_given_up(hub, monkeypatch, step):
    load_from_hub("owner/net@v1")
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.3)
    hub.hangs_on = step
    with pytest.raises(ModelError, match="did not answer in time"):
        load_from_hub("owner/net")
    assert result(load_from_hub("owner/net@v1")[1]) == 57


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("net", "OWNER/REPO"),
        ("owner/net@", "OWNER/REPO"),
        ("owner/net@v1/onnx/model.onnx@main", "OWNER/REPO"),
        ("owner/net/onnx/othr.onnx", "Did you mean 'onnx/other.onnx'"),
        ("owner/net/../../secret.onnx", "has no"),
        ("owner/net@v9", "no branch, tag or commit 'v9'"),
        ("owner/gone", "no model 'owner/gone' that you may read"),
    ],
)
def test_a_bad_name_is_explained(hub, name, message):
    with pytest.raises(ModelError, match=message):
        load_from_hub(name)
    assert hub.downloads == []


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModelError, match='pip install "huggingface_hub>='):
        load_from_hub("owner/net")


def test_the_real_hub(cache, monkeypatch):
    repo = "Xenova/all-MiniLM-L6-v2"
    try:
        huggingface_hub.model_info(repo, timeout=5)
    except Exception as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    name = f"hub:{repo}@main/onnx/model_quantized.onnx"
    _, downloaded = load_from_hub(name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    (path,) = cache.rglob("model_quantized.onnx")
    for model in (downloaded, load_from_hub(name)[1], load_model(path)):
        assert count_operators(model)["MatMulInteger"] == 36


def test_a_tokenizer_comes_with_a_hub_model_or_by_name(hub, monkeypatch):
    monkeypatch.setitem(FILES[NEW], "tokenizer.json", b"{}")
    model = load_from_hub("owner/net")[1]
    assert "tokenizer.json" not in hub.downloads
    assert find_companion(model.clone(), "tokenizer.json").read() == b"{}"
    assert find_companion(model, "preprocessor_config.json") is None
    assert open_companion("owner/net", "tokenizer.json").read() == b"{}"
