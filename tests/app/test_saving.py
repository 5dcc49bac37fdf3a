"""No command harms a file that its input needs, however it is named and whenever it is stopped."""

import io
import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from release.surface import passlens

from passlens import core
from passlens.core.model import from_proto, save, to_proto
from passlens.core.model.text_output import TEXT_FORMS
from passlens.core.support import files
from support import assert_same_outputs, ort_run, parse_proto, signed
from support.browser import PASSLENS

# `default` folds the Transpose, so the old graph with the new weights gives wrong outputs.
NET = parse_proto(
    "g (float[N,64] x) => (float[N,64] y) { t = Transpose(w) m = MatMul(x, t) y = MatMul(m, v) }",
    w=signed(64, 64),
    v=signed(64, 64, seed=1),
)
INPUTS = {"x": signed(2, 64)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(save, "INLINE_LIMIT", 8000)


def write_net(name, weights=None):
    copy = onnx.ModelProto.FromString(NET.SerializeToString())
    onnx.save(copy, name, save_as_external_data=bool(weights), location=weights)


def contents():
    return {str(file): file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def assert_is_net(path):
    assert_same_outputs(core.run_model(core.load_model(path), INPUTS), ort_run(NET, INPUTS))


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("optimize net.onnx -o OUT", "w.bin"),
        ("optimize net.onnx --inputs x.npz -o OUT", "x.npz"),
        ("optimize net.onnx --inputs set -o OUT", "set/x.npy"),
        ("optimize net.onnx --calibration x.npz -o OUT", "x.npz"),
        ("optimize net.onnx --weights-dir set -o OUT", "set/w.bin"),
        ("optimize net.onnx --weights-dir set -o OUT", "w.bin"),
        ("optimize net.onnx -o out.onnx --report OUT.html", "w.bin"),
        ("optimize net.onnx -o out.onnx --report OUT.html", "net.onnx"),
        ("optimize net.onnx -o out.onnx --inputs x.npz --report OUT.html", "x.npz"),
        ("optimize net.onnx --report out.html -o OUT", "w.bin"),
        ("run net.onnx -o OUT", "net.onnx"),
        ("run net.onnx --passes default -o OUT", "w.bin"),
        ("run net.onnx --inputs x.npz -o OUT", "x.npz"),
        ("render net.onnx -o OUT.svg", "w.bin"),
        ("render example:convnet --against net.onnx -o OUT.svg", "net.onnx"),
        ("render net.onnx --inputs x.npz -o OUT.png", "x.npz"),
    ],
)
def test_no_output_takes_the_place_of_an_input(command, victim, link, capsys):
    write_net("net.onnx", "w.bin")
    np.savez("x.npz", **INPUTS)
    Path("set").mkdir()
    np.save("set/x.npy", INPUTS["x"])
    shutil.copy("w.bin", "set")
    *words, output = command.split()
    if link or output != "OUT":
        (link or os.symlink)(victim, output)
    else:
        output = f"set/../{victim}"
    before = contents()
    assert passlens(*words, output)[0] == 2
    assert contents() == before
    assert "would overwrite" in capsys.readouterr().err


def test_python_protects_them_too():
    write_net("net.onnx", "w.svg")
    np.savez("x.npz", **INPUTS)
    Path("x.html").symlink_to("x.npz")
    model, before = core.load_model("net.onnx"), contents()
    for write in (
        lambda: core.save_model(core.optimize(model).model, "w.svg"),
        lambda: core.render(model, "w.svg"),
        lambda: core.optimize(model, report="net.onnx"),
        lambda: core.optimize(model, calibration=["x.npz"], report="x.html"),
    ):
        with pytest.raises(core.PasslensError, match="would overwrite"):
            write()
    assert contents() == before


@pytest.mark.parametrize("way", ["name", "symlink", "hard link to the model"])
def test_out_data_is_left_to_the_input_that_reads_it(small_limit, way):
    write_net("orig.onnx", "w.bin" if way == "symlink" else "model.onnx.data")
    if way == "symlink":
        Path("model.onnx.data").symlink_to("w.bin")
    before = contents()
    if way == "hard link to the model":
        os.link("orig.onnx", "model.onnx")
    assert passlens("optimize", "orig.onnx", "-o", "model.onnx")[0] == 0
    assert before.items() <= contents().items()
    assert contents().keys() - before.keys() == {"model.onnx", "model.onnx.1.data"}
    assert_is_net("model.onnx")


@pytest.mark.parametrize("source", ["other.onnx", "model.onnx"])
def test_saving_again_replaces_only_the_weights_of_the_replaced_model(small_limit, source):
    write_net("orig.onnx", "model.onnx.data")
    write_net("other.onnx")
    before = contents()
    for each in ("other.onnx", source):
        assert passlens("optimize", each, "-o", "model.onnx")[0] == 0
        assert before.items() <= contents().items()
        assert contents().keys() - before.keys() == {"model.onnx", "model.onnx.1.data"}
        assert_is_net("model.onnx")


def test_in_place_the_weights_keep_their_name_and_mode(small_limit):
    write_net("net.onnx", "net.onnx.data")
    Path("net.onnx.data").chmod(0o640)
    for _ in range(2):
        assert passlens("optimize", "net.onnx", "-o", "net.onnx")[0] == 0
        assert (sorted(contents()), mode("net.onnx.data")) == (["net.onnx", "net.onnx.data"], 0o640)
        assert_same_outputs(ort_run("net.onnx", INPUTS), ort_run(NET, INPUTS))


STEPS = {"open", "fchmod", "write", "writelines", "flush", "link", "replace", "unlink"}


def save_and_kill(model, path, step, number):
    """Save in a child, which gets the signal after that many calls on files. True if it did."""
    if (child := os.fork()) == 0:
        calls = itertools.count()

        def watch(_, event, function):
            is_step = event == "c_return" and function.__name__ in STEPS
            on_text = is_step and isinstance(function.__self__, str | bytes)
            if is_step and not on_text and next(calls) == step:
                os.kill(os.getpid(), number)

        try:
            for inherited in (signal.SIGTERM, signal.SIGHUP):  # nohup has one of them ignored
                signal.signal(inherited, signal.SIG_DFL)
            sys.setprofile(watch)
            core.save_model(model, path)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -number)
    return code != 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("external", "output", "number", "nameless"),
    [
        (False, "net.onnx", signal.SIGKILL, True),
        (False, "out.onnx", signal.SIGKILL, True),
        (False, "net.onnx", signal.SIGHUP, False),
        (True, "net.onnx", signal.SIGKILL, True),
        (True, "net.onnx", signal.SIGTERM, False),
        (True, "out.onnx", signal.SIGTERM, True),
    ],
)
def test_a_save_killed_at_any_step_loses_nothing(external, output, number, nameless, monkeypatch):
    if external:
        monkeypatch.setattr(save, "INLINE_LIMIT", 8000)
    if not nameless:
        monkeypatch.setattr(files, "_open_nameless", lambda *_: None)
    write_net("net.onnx", "net.onnx.data" if external else None)
    before = contents()
    model = core.optimize(core.load_model("net.onnx"), verify=False).model
    states = {}
    for step in itertools.count():
        was_killed = save_and_kill(model, output, step, number)
        after = contents()
        if frozenset(after.items()) not in states:
            states[frozenset(after.items())] = after
            for name in {"net.onnx", output} & after.keys():
                assert_is_net(name)
        assert "net.onnx" in after and (output == "net.onnx" or before.items() <= after.items())
        if not was_killed:
            break
        for name in after:
            Path(name).unlink()
        for name, data in before.items():
            Path(name).write_bytes(data)
    assert step > 3 and before in states.values() and after != before
    # Whatever else lay about was a whole file under a spare name.
    whole = {data for state in states.values() for name, data in state.items() if name in after}
    for state in states.values():
        assert set(state.values()) <= whole | set(before.values())
        if number != signal.SIGKILL or output == "out.onnx":
            assert not any(name.endswith(".part") for name in state)
        if number != signal.SIGKILL and state.get(output) == before.get(output):
            assert state == before


@pytest.mark.parametrize("suffix", [*TEXT_FORMS, ".ONNXTXT", ".Json"])
def test_the_suffix_chooses_the_form(suffix):
    write_net("net.onnx", "w.bin")
    assert passlens("optimize", "net.onnx", "-o", f"out{suffix}", "--passes", "none")[0] == 0
    assert "MatMul" in Path(f"out{suffix}").read_text(encoding="utf-8")
    assert to_proto(core.load_model(f"out{suffix}")) == to_proto(from_proto(NET))


def test_onnx_text_leaves_out_labels_with_a_warning():
    text = "g (float[2] x) => (float[2] y) { k = Constant<value = float {2}>() y = Mul(x, k) }"
    proto = parse_proto(text)
    assert core.save_model(from_proto(proto), "out.onnxtxt") == []
    proto.graph.node[0].attribute[0].t.name = "fc/0.w"
    proto.graph.node[1].doc_string = "about"
    (warning,) = core.save_model(from_proto(proto), "out.onnxtxt")
    assert "doc strings" in warning
    assert core.run_model(core.load_model("out.onnxtxt"), [np.float32([1, 2])])["y"][1] == 4


def test_a_form_that_cannot_hold_the_model_is_refused(monkeypatch):
    annotated = parse_proto("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    note = annotated.graph.quantization_annotation.add(tensor_name="y")
    note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="x")
    packed = parse_proto("g () => (int64 y) { y = Size(w) }", 21, w=np.ones(3, ml_dtypes.int4))
    for proto, cause in [(annotated, "quantization_annotation"), (packed, "cannot hold")]:
        with pytest.raises(core.PasslensError, match=cause):
            core.save_model(from_proto(proto), "out.onnxtxt")
    monkeypatch.setattr(save, "INLINE_LIMIT", 8000)
    with pytest.raises(core.PasslensError, match=r"\.onnx"):
        core.save_model(from_proto(NET), "out.json")
    assert contents() == {}


@pytest.mark.parametrize("nameless", [True, False])
@pytest.mark.parametrize("old", [0o600, 0o444, 0o775])
def test_a_file_keeps_its_mode_throughout(old, nameless, monkeypatch):
    if not nameless:
        monkeypatch.setattr(files, "_open_nameless", lambda *_: None)
    Path("out").touch()
    Path("out").chmod(old)
    with files.write_whole("out") as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == old
    assert mode("out") == old


def test_a_new_file_follows_the_umask_and_new_weights_follow_their_model(small_limit):
    Path("usual").touch()
    Path("private.onnx").touch(0o600)
    for name in ("new.onnx", "private.onnx"):
        core.save_model(from_proto(NET), name)
    assert [mode("new.onnx"), mode("private.onnx.data")] == [mode("usual"), 0o600]


@pytest.mark.parametrize("limit", [8000, save.INLINE_LIMIT])
@pytest.mark.parametrize("target", ["real.onnx", "store/real.onnx", "store/absent.onnx"])
def test_a_link_is_written_through(target, limit, monkeypatch):
    monkeypatch.setattr(save, "INLINE_LIMIT", limit)
    Path("store").mkdir()
    if "absent" not in target:
        Path(target).write_bytes(b"old")
    Path("link.onnx").symlink_to(target)
    core.save_model(from_proto(NET), "link.onnx")
    assert Path("link.onnx").is_symlink()
    assert_is_net("link.onnx")
    assert_is_net(target)


def test_a_pipe_is_written_into(monkeypatch):
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(
        target=lambda: received.append(Path("pipe").read_bytes()), daemon=True
    )
    reader.start()
    assert passlens("run", "example:convnet", "-o", "pipe")[0] == 0
    reader.join()
    assert Path("pipe").is_fifo() and list(np.load(io.BytesIO(received[0]))) == ["scores"]
    monkeypatch.setattr(save, "INLINE_LIMIT", 8000)
    with pytest.raises(core.PasslensError, match="pipe or a device"):
        core.save_model(from_proto(NET), "pipe")


def test_standard_output_gets_the_model_alone():
    write_net("net.onnx")
    command = [PASSLENS, "optimize", "net.onnx", "--no-verify", "--json", "-o", "/proc/self/fd/1"]
    with Path("out.onnx").open("wb") as stream:
        done = subprocess.run(command, stdout=stream, stderr=subprocess.PIPE, text=True, check=True)
        assert os.fstat(stream.fileno()).st_nlink == 1
    assert json.JSONDecoder().raw_decode(done.stderr)[0]["operators"]["after"] == 2
    assert_is_net("out.onnx")


@pytest.mark.parametrize("output", [".", "absent/out.onnx", "loop", "n" * 300])
def test_an_impossible_output_is_bad_input(output, capsys):
    Path("loop").symlink_to("loop")
    assert passlens("optimize", "example:convnet", "--no-verify", "-o", output)[0] == 2
    assert "Cannot write" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("accident", "code"), [(KeyboardInterrupt, 130), (MemoryError, 2), (ZeroDivisionError, 70)]
)
def test_an_accident_does_not_exit_as_a_difference(accident, code, monkeypatch):
    def fail(*_):
        yield b"half"
        raise accident

    monkeypatch.setattr(save, "model_chunks", fail)
    assert passlens("optimize", "example:convnet", "--no-verify", "-o", "out.onnx")[0] == code
    assert contents() == {}


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([PASSLENS, "passes"], stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
