"""The server that `passlens` starts: the names that it answers to, and whose settings win."""

import socket
from urllib.parse import urlsplit

import pytest
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from passlens.app.state import launch
from passlens.app.state.visitor import is_shared
from support.browser import serving


def session_at(address, name):
    """Reach our own server as a page would whose name resolves to it."""
    port = urlsplit(address).port
    with (
        socket.create_connection(("localhost", port)) as ours,
        connect(
            f"ws://{name}:{port}/_stcore/stream",
            sock=ours,
            origin=f"http://{name}:{port}",
            subprotocols=["streamlit"],
            proxy=None,
        ) as stream,
    ):
        stream.send(BackMsg(rerun_script={}).SerializeToString())
        while not (message := ForwardMsg.FromString(stream.recv(60))).HasField("new_session"):
            pass
        return message.new_session


def test_a_local_server_answers_to_local_names_only(server):
    for name in ("localhost", "127.0.0.1", "[::1]"):
        session = session_at(server, name)
    assert session.custom_theme.light.primary_color == "#2563eb"
    assert not session.config.gather_usage_stats
    for name in ("rebound.example", "localhost.example"):
        with pytest.raises(InvalidStatus, match="403"):
            session_at(server, name)


def test_the_users_settings_beat_the_bundled_ones(tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/config.toml").write_text(
        'server.allowedHosts = ["desk.example"]\n'
        'theme = { primaryColor = "#aa0000", baseFontSize = 18 }\n'
    )
    with serving(cwd=tmp_path) as (address, _):
        session = session_at(address, "desk.example")
    theme = session.custom_theme
    assert (theme.primary_color, theme.base_font_size) == ("#aa0000", 18)
    assert not theme.light.primary_color
    assert session.config.toolbar_mode == session.config.VIEWER  # bundled, and not set by them


@pytest.mark.parametrize(("host", "shared"), [("localhost", True), ("0.0.0.0", False)])
def test_a_shared_server_answers_to_any_name(monkeypatch, host, shared):
    given = {}
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    monkeypatch.setattr(launch.settings, "shared", shared)
    monkeypatch.setattr(
        "passlens.app.streamlit_internals.run_server", lambda *a: given.update(a[2])
    )
    launch.serve(host, None, False, lambda: None)
    assert given["server.allowedHosts"] == []


@pytest.mark.parametrize(
    ("host", "shared"),
    [("localhost:80", False), ("[::1]:8501", False), ("127.0.0.1", False), ("a.example:80", True)],
)
def test_without_a_list_a_strange_name_is_a_stranger(monkeypatch, host, shared):
    monkeypatch.setattr("streamlit.get_option", {"server.address": "localhost"}.get)
    monkeypatch.setattr("streamlit.context", type("Context", (), {"headers": {"Host": host}}))
    assert is_shared() == shared
