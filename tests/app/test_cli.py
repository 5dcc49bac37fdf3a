import json
import subprocess

import numpy as np
import onnx
import pytest
from PIL import Image

from passlens.app.cli import main
from passlens.core.model import count_operators, load_model, save_model
from passlens.core.workspace.examples import examples
from support import DATA, assert_same_outputs, ort_run, parse_proto, real_model_path, signed
from support.browser import PASSLENS
from support.pages import pieces_of
from support.text import LINES, encoder, tokenizer_json


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds `net.onnx`, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)
    save_model(examples()["convnet"].stage.model, "net.onnx")

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        return stop.value.code, *capsys.readouterr()

    return run


def test_optimize_checks_and_writes(cli):
    code, out, err = cli("optimize", "net.onnx", "-o", "out.onnx", "--json")
    report = json.loads(out)
    assert (code, err, report["check"]["verdict"]) == (0, "", "match")
    assert report["operators"] == {"before": 21, "after": 15}
    inputs = {"image": signed(2, 3, 32, 32)}
    assert_same_outputs(ort_run("out.onnx", inputs), ort_run("net.onnx", inputs))


def test_sentences_and_arrays_follow_a_renamed_and_a_fixed_input(cli, tmp_path):
    onnx.save(encoder(), "text.onnx")
    (tmp_path / "tokenizer.json").write_bytes(tokenizer_json())
    (tmp_path / "lines.txt").write_text("\n".join(LINES), encoding="utf-8")
    np.savez("arrays.npz", **{name: np.full((2, 3), int(name < "d")) for name in "abcd"})
    edits = "--passes", "fix-input{name=d value=0},rename{from=c to=ids},rename{from=a to=c}"
    for data in ("lines.txt", "arrays.npz"):
        assert cli("run", "text.onnx", "--inputs", data, "-o", "old.npz")[0] == 0
        assert cli("run", "text.onnx", "--inputs", data, "-o", "new.npz", *edits)[0] == 0
        assert_same_outputs(dict(np.load("new.npz")), dict(np.load("old.npz")), tolerance=0)


def test_optimize_writes_nothing_when_the_outputs_differ(cli, tmp_path):
    wrong = 'rewrite-rule{rule="Sigmoid(%x) => Tanh(%x)"}'
    code, out, _ = cli("optimize", "net.onnx", "-o", "out.onnx", "--passes", f"default,{wrong}")
    assert (code, (tmp_path / "out.onnx").exists()) == (1, False)
    assert "at 'gate'" in out


@pytest.mark.parametrize(
    ("words", "views"),
    [
        ("net.onnx", ["graph:original"]),
        ("net.onnx --against example:fake_quant", ["diff:"]),
        (
            "net.onnx --passes fuse-pad",
            ["diff:", "graph:optimised", "graph:original", "diff:fuse-pad"],
        ),
    ],
)
def test_render_writes_a_page(cli, tmp_path, words, views):
    assert cli("render", *words.split(), "-o", "page.HTML")[0] == 0
    contents = pieces_of((tmp_path / "page.HTML").read_text(encoding="utf-8"))[-1]
    assert [view["id"] for view in contents["exhibit"]["views"]] == views


def test_render_writes_a_lesson_only_as_a_page(cli, tmp_path):
    assert cli("render", "lesson:conv-bn", "-o", "page.html")[0] == 0
    assert "Step 3" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "ends in .html" in cli("render", "lesson:conv-bn", "-o", "page.svg")[2]
    assert "Did you mean 'conv-bn'" in cli("render", "lesson:convbn", "-o", "page.html")[2]


def test_the_report_is_written_even_when_the_outputs_differ(cli, tmp_path):
    words = ["optimize", "net.onnx", "-o", "out.onnx", "--report"]
    wrong = 'rewrite-rule{rule="Sigmoid(%x) => Tanh(%x)"}'
    assert cli(*words, "r.HTML", "--passes", wrong)[0] == 1
    assert "The first wrong rewrite" in (tmp_path / "r.HTML").read_text(encoding="utf-8")
    assert cli(*words, "net.onnx")[0] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.onnx", "r.HTML"]


def test_not_checked_is_a_warning_and_no_match(cli):
    text = """<ir_version: 10, opset_import: ["": 17, "acme": 1]>
        g (float[2] x) => (float[2] y) { a = Identity(x) y = acme.Twist(a) }"""
    onnx.save(parse_proto(text), "odd.onnx")
    for words in (["odd.onnx"], ["net.onnx", "--no-verify"]):
        code, out, err = cli("optimize", *words, "-o", "out.onnx", "--json")
        assert (code, json.loads(out)["check"]["verdict"]) == (0, "not checked")
        assert err.startswith("Warning")


def test_optimize_can_replace_its_own_input(cli):
    assert cli("optimize", "net.onnx", "-o", "net.onnx", "--no-verify")[0] == 0
    assert count_operators(load_model("net.onnx")).total() == 15


def test_shapes_follow_the_bounds_and_an_export_keeps_them(cli):
    def dims(*words):
        return json.loads(cli("shapes", *words, "--json")[1])["tensors"]["hidden"]["dims"]

    assert [dim["max"] for dim in dims("example:transformer")] == [None, None, 32]
    batch, seq, _ = dims("example:transformer", "--bound", "batch=2", "tokens[1]=7")
    assert (batch["max"], seq) == (
        2,
        {"expr": "seq", "exact": True, "max": 7, "kind": "FEATURE_MAX"},
    )
    cli("optimize", "example:transformer", "-o", "t.onnx", "--max-batch", 4, "--max-seq", 9)
    assert [dim["max"] for dim in dims("t.onnx")] == [4, 9, 32]
    assert "[batch, seq, 32]" in cli("shapes", "t.onnx")[1]


def test_shapes_gives_the_arena_and_the_roofline(cli):
    words = ["shapes", "net.onnx", "--max-batch", 8, "--passes", "default,fuse-activation"]
    report = json.loads(cli(*words, "--bandwidth", 0.5, "--json")[1])
    assert report["arena"]["bytes"] == report["peak_bytes"] == 384 * 1024
    roofline = report["roofline"]
    assert roofline["before"]["nodes"]["relu1"] == {
        "flops": 2**16,
        "bytes": 2**19,
        "limit": "memory",
    }
    assert roofline["seconds"] == pytest.approx(roofline["bytes"] / 0.5e9)
    printed = cli(*words, "--roofline")[1]
    for line in ("Arena: 384.0 KiB", "Bytes moved: 4.0 MiB → 1.9 MiB", "not a measurement"):
        assert line in printed
    assert "for one token at" in cli("shapes", "example:decoder", "--max-seq", 9, "--roofline")[1]
    assert "Left out" in cli("shapes", "net.onnx", "--roofline")[1]
    code, _, error = cli("shapes", "net.onnx", "--gflops", 0)
    assert (code, "GFLOP/s must be from" in error) == (2, True)


def test_an_export_holds_no_stale_shape(cli):
    text = "g (float[N,3] x) => (float[1,3] y) <float[1,3] h> { h = Neg(x) y = Relu(h) }"
    onnx.save(parse_proto(text), "stale.onnx")
    cli("optimize", "stale.onnx", "-o", "out.onnx")
    graph = onnx.load("out.onnx").graph
    assert {
        v.type.tensor_type.shape.dim[0].dim_param for v in (*graph.value_info, *graph.output)
    } == {"N"}


def test_run_saves_outputs_by_name(cli):
    inputs = {"image": signed(2, 3, 32, 32)}
    np.savez("in.npz", **inputs)
    assert (
        cli("run", "net.onnx", "--inputs", "in.npz", "-o", "out.npz", "--passes", "default")[0] == 0
    )
    assert_same_outputs(dict(np.load("out.npz")), ort_run("net.onnx", inputs))
    assert cli("run", DATA / "ranker.onnx")[1].startswith("Generated inputs")


def test_query(cli):
    matches = json.loads(cli("query", "net.onnx", "Relu(Add(%a, %b))", "--json")[1])["matches"]
    assert matches == [{"nodes": ["skip", "relu3"], "bindings": {"a": "n3", "b": "c3"}}]


def test_diff_exits_1_only_when_the_models_differ(cli):
    assert cli("diff", "net.onnx", "example:convnet")[0] == 0
    cli("optimize", "net.onnx", "-o", "out.onnx", "--passes", "fuse-conv-bn")
    code, out, _ = cli("diff", "net.onnx", "out.onnx", "--json")
    found = json.loads(out)
    assert (code, [entry["node"] for entry in found["removed"]]) == (1, ["bn1", "bn2"])
    assert found["check"]["verdict"] == "match"
    assert "2 × Conv+BatchNormalization" in cli("diff", "net.onnx", "out.onnx")[1]


def test_render(cli, tmp_path):
    cli("render", "net.onnx", "-o", "one.PNG")
    cli("render", "net.onnx", "-o", "two.png", "--passes", "default", "--diff")
    assert Image.open("two.png").width > 2 * Image.open("one.PNG").width
    cli("render", "net.onnx", "-o", "after.svg", "--passes", "default")
    assert (tmp_path / "after.svg").read_text(encoding="utf-8").count(">BatchNormalization<") == 1


def test_passes_are_listed(cli):
    listed = {entry["name"]: entry for entry in json.loads(cli("passes", "--json")[1])["passes"]}
    assert (listed["fuse-conv-bn"]["default"], listed["fuse-activation"]["default"]) == (
        True,
        False,
    )
    assert all(entry["exact"] for entry in listed.values() if entry["default"])
    assert all(name in cli("passes")[1] for name in listed)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("optimise net.onnx", "Did you mean 'optimize'"),
        ("shapes absent.onnx", "No such file"),
        ("absent.onnx", "No such file"),
        ("net.onnx --passes nope", "no pass 'nope'"),
        ("shapes example:convent", "Did you mean 'convnet'"),
        ("shapes net.onnx --bound batch=-1", "symbols are 'batch'"),
        ("shapes net.onnx --max-batch many", "symbols are 'batch'"),
        ("shapes net.onnx --bound seq=3", "symbols are 'batch'"),
        ("optimize net.onnx -o no/folder.onnx", "Cannot write"),
        ("optimize net.onnx -o out.onnx --tolerance -1", "tolerance"),
        ("run net.onnx --inputs absent.npz", "absent.npz"),
        ("query net.onnx Relu(", "column 6"),
        ("render net.onnx -o picture.gif", ".svg, .png, .dot or .html"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, words, message):
    code, out, err = cli(*words.split())
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_the_installed_command_names_the_cause_of_a_bad_file(tmp_path):
    (tmp_path / "mon modèle.onnx").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    words = [PASSLENS, "optimize", "mon modèle.onnx", "-o", "out.onnx"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "mon modèle.onnx. The file is a Git LFS pointer" in done.stderr


@pytest.mark.real_models
def test_resnet50(cli):
    path = real_model_path("resnet50")
    assert cli("optimize", path, "-o", "out.onnx")[0] == 0
    assert count_operators(load_model("out.onnx")).total() <= 122
    for batch in (1, 2):
        inputs = {"pixel_values": signed(batch, 3, 224, 224)}
        assert_same_outputs(ort_run("out.onnx", inputs), ort_run(path, inputs))


def test_run_never_overwrites_the_model(cli):
    code, _, err = cli("run", "net.onnx", "-o", "./net.onnx")
    assert (code, "would overwrite the model" in err) == (2, True)
    assert cli("shapes", "net.onnx")[0] == 0


@pytest.mark.parametrize("flag", ["--inputs", "--calibration"])
def test_a_missing_data_file_is_an_error_even_where_it_is_not_needed(cli, flag):
    code, _, err = cli("shapes", "net.onnx", flag, "absent.npz")
    assert (code, "absent.npz" in err) == (2, True)


def test_shapes_names_the_size_to_bound(cli):
    text = "g (int64[1] size) => (float[] y) { [fill] y = ConstantOfShape(size) }"
    onnx.save(parse_proto(text), "m.onnx")
    assert "Only a run settles fill_size0" in cli("shapes", "m.onnx")[1]
    assert "Peak memory: 48 B" in cli("shapes", "m.onnx", "--bound", "fill_size0=10")[1]


def test_strict_lets_only_a_checked_result_within_its_budget_through(cli, tmp_path):
    onnx.save(encoder(), "m.onnx")
    (tmp_path / "tokenizer.json").write_bytes(tokenizer_json())
    (tmp_path / "s.txt").write_text("\n".join(LINES * 3), encoding="utf-8")
    command = ["optimize", "m.onnx", "-o", "out.onnx", "--passes=quantize", "--calibration=s.txt"]
    for flags, cause in {
        "--strict": "no budget",
        "--strict --no-verify": "not checked",
        "--tolerance 1e-6": "beyond the tolerance",
    }.items():
        code, out, err = cli(*command, *flags.split())
        assert (code, cause in out + err, (tmp_path / "out.onnx").exists()) == (1, True, False)
    code, out, _ = cli(*command, "--strict", "--tolerance=0.1", "--json", "--report=r.html")
    check = json.loads(out)["check"]
    assert (code, check["budget"]["met"], check["accuracy"]["data"]) == (0, True, "calibration")
    assert "Accuracy on 12 calibration sentences" in (tmp_path / "r.html").read_text("utf-8")

    compare = ["diff", "m.onnx", "out.onnx", "--outputs", "--inputs", "s.txt"]
    code, out, _ = cli(*compare, "--min-cosine=0.99", "--json")
    assert (code, json.loads(out)["check"]["accuracy"]["cosine"]) == (
        0,
        check["accuracy"]["cosine"],
    )
    code, out, _ = cli(*compare)
    assert (code, "Accuracy on your 12 sentences" in out) == (1, True)


def test_a_batch_is_made_dynamic_or_the_command_fails(cli):
    text = "g (float[1,4] x) => (float[1,4] y) { [soft] y = Softmax<axis=1>(x) }"
    onnx.save(parse_proto(text), "fixed.onnx")
    code, out, _ = cli(
        "optimize", "fixed.onnx", "-o", "out.onnx", "--passes", "make-dynamic{axes=x[1]:n}"
    )
    assert code == 1
    assert "soft (Softmax) mixes the rows" in out
    assert "Nothing was written" in out
    passes = ("--passes", "make-dynamic{axes=x[0]:n}")
    assert "5×4" in cli("shapes", "fixed.onnx", *passes, "--bound", "n=5")[1]
    np.savez("rows.npz", x=signed(3, 4))
    assert "float32 3×4" in cli("run", "fixed.onnx", *passes, "--inputs", "rows.npz")[1]
