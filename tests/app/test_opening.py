"""Ordinary files that ONNX's stricter readers refuse, through each way of opening a model."""

import onnx
import pytest
from onnx import helper
from tabs import Tab

from passlens import core
from passlens.app.cli import main
from support import parse_proto
from support.external import two_layers
from support.screen_text import screen_text

HEADER = '<ir_version: 10, opset_import: ["": 18, "acme": 1]>'
PLUG_IN = HEADER + "g (float[2] x) => (float[2] y) { cafe = Identity(x) y = acme.Blur(cafe) }"


def without_import():
    proto = parse_proto(PLUG_IN)
    del proto.opset_import[1]
    return proto.SerializeToString()


def latin_1():
    """Protobuf refuses to assign such text, so it is put into the bytes."""
    proto = parse_proto(
        HEADER
        + """cafe (float[cafe] cafe_in) => (float[cafe] cafe_out) {
        a = Identity(cafe_in) [cafe] cafe_out = acme.Blur<mode = "cafe">(a, cafe_w) }""",
    )
    proto.graph.initializer.add(name="cafe_w", data_type=1, dims=[4096], raw_data=bytes(16384))
    proto.graph.node[1].attribute.append(helper.make_attribute("parts", [b"\xff\x00", b"ok"]))
    proto.doc_string = "cafe"
    proto.metadata_props.add(key="cafe", value="cafe")
    return proto.SerializeToString().replace(b"cafe", b"caf\xe9")


def opaque():
    proto = parse_proto("g (float[2] x) => (float[2] y) { a = Identity(x) y = Neg(a) }")
    proto.graph.input.add(name="handle").type.opaque_type.name = "Handle"
    proto.graph.input.add(name="all").type.sequence_type.elem_type.opaque_type.name = "Handle"
    return proto.SerializeToString()


def nested(depth=32):
    body = "y0 = Neg(x)"
    for i in range(depth):
        body = f"""y{i + 1} = If(c) <then_branch = t{i} () => (float[2] y{i}) {{ {body} }},
            else_branch = e{i} () => (float[2] z{i}) {{ z{i} = Abs(x) }}>"""
    body += f" a = Identity(y{depth}) y = Neg(a)"
    return f"g (float[2] x, bool c) => (float[2] y) {{ {body} }}".encode()


FILES = {
    "plug_in.onnx": without_import(),
    "latin.onnx": latin_1(),
    "opaque.onnx": opaque(),
    "deep.onnxtxt": nested(),
}


@pytest.fixture
def passlens(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)

    def run(*words, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(words))
        printed = capsys.readouterr()
        assert (stop.value.code or 0) == code, printed
        return printed.out + printed.err

    return run


@pytest.mark.parametrize("name", FILES)
def test_every_command_takes_it(passlens, name):
    assert "remove-passthrough" in passlens("optimize", name, "-o", "o.onnx", "--report", "r.html")
    assert "Identity" in passlens("diff", name, "o.onnx", code=1)
    assert "Identity" in passlens("query", name, "Identity(%x)")
    assert '"tensors"' in passlens("shapes", name, "--json")
    passlens("render", name, "-o", "o.svg")


@pytest.mark.parametrize("name", FILES)
def test_it_can_be_uploaded(server, name):
    with Tab(server) as tab:
        tab.upload("Upload a model", name, FILES[name])
        tab.settle()
        assert name in screen_text(tab)
        alerts = [alert.body for alert in tab.find("alert")]
    assert ["Version 1 is assumed" in body for body in alerts] == [True] * (name == "plug_in.onnx")


def test_a_missing_import_is_told_and_mended(passlens, tmp_path):
    told = "imports no opset for the domain acme"
    assert told in passlens("optimize", "plug_in.onnx", "-o", "o.onnx", "--report", "r.html")
    assert told in (tmp_path / "r.html").read_text(encoding="utf-8")
    onnx.checker.check_model("o.onnx")
    assert [node.op_type for node in onnx.load("o.onnx").graph.node] == ["Blur"]
    with pytest.warns(UserWarning, match=told):
        core.load_model("plug_in.onnx")


def test_bytes_that_are_not_utf_8_survive(passlens):
    passlens("optimize", "latin.onnx", "-o", "o.onnx")
    saved, given = onnx.load("o.onnx"), onnx.load("latin.onnx")
    assert saved.graph.node[0].attribute == given.graph.node[1].attribute
    assert saved.graph.node[0].input == [b"caf\xe9_in", b"caf\xe9_w"]
    assert saved.graph.node[0].name == saved.doc_string == b"caf\xe9"
    assert saved.metadata_props == given.metadata_props
    for part in ("input", "output", "initializer"):
        assert getattr(saved.graph, part) == getattr(given.graph, part)
    assert core.load_model("latin.onnx").graph.inputs[0].name == r"caf\xe9_in"


def test_an_opaque_input_is_kept_and_named_when_it_stops_a_run(passlens):
    passlens("optimize", "opaque.onnx", "-o", "o.onnx")
    assert onnx.load("o.onnx").graph.input == onnx.load("opaque.onnx").graph.input
    assert "'handle' has an opaque type" in passlens("run", "opaque.onnx", code=2)
    check = core.optimize(core.load_model("opaque.onnx")).check
    assert check.verdict == "not checked" and "'handle' has an opaque type" in check.reason


def test_the_limit_on_nesting_is_the_same_in_each_form(passlens, tmp_path):
    for saved in ("o.onnx", "o.json", "o.txtpb"):
        assert "Check: match" in passlens("optimize", "deep.onnxtxt", "-o", saved)
        outputs = core.run_model(core.load_model(saved), {"x": [1, -2], "c": True})
        assert outputs["y"].tolist() == [1, -2]
    (tmp_path / "deeper.onnxtxt").write_bytes(nested(33))
    assert "nest" in passlens("shapes", "deeper.onnxtxt", code=2)


@pytest.mark.parametrize("sharing", [["--shared"], ["--host", "0.0.0.0"]])
def test_a_shared_server_follows_no_link_into_a_cache(passlens, tmp_path, monkeypatch, sharing):
    monkeypatch.setattr("passlens.app.state.launch.serve", lambda *_, **__: None)
    monkeypatch.setattr("passlens.app.state.launch.settings", None)
    (blobs := tmp_path / "repo/blobs").mkdir(parents=True)
    for number, (name, data) in enumerate(two_layers(2, 3, "repo/snapshots/1/").items()):
        (blobs / str(number)).write_bytes(data)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(blobs / str(number))
    for opening in (["repo/snapshots/1/model.onnx"], ["--library", "repo/snapshots/1"]):
        assert passlens(*opening) == ""
        assert "link to outside" in passlens(*opening, *sharing, code=2)
