import numpy as np
import onnx
from playwright.sync_api import expect

from support import ort_run, signed
from support.precision import calibration_files, snr


def choose(screen, label):
    screen.page.get_by_text(label, exact=True).first.click()
    screen.settle()


def output_snr(screen):
    text = screen.inspector.inner_text().split("ACCURACY OF THE OUTPUTS")[1]
    return float(text.split("SNR")[1].split("dB")[0])


def test_the_overflowing_layer_ranks_first_and_sparing_it_removes_the_error(visit):
    screen = visit(model="overflow", view="precision")
    exact = onnx.load_from_string(screen.download("Download model"))
    choose(screen, "Fake fp16")
    expect(screen.page.locator("[role=gridcell]").first).to_have_text("square")
    assert output_snr(screen) < 10

    screen.click("square")
    expect(screen.inspector).to_contain_text("3.1%")
    screen.press("Keep in float", screen.inspector)
    assert "fake-fp16%7Bblocklist%3Dsquare%7D" in screen.page.url
    expect(screen.page.locator("[role=gridcell]").first).not_to_have_text("square")

    choose(screen, "fp16")
    shipped = onnx.load_from_string(screen.download("Download model"))
    assert {weight.data_type for weight in shipped.graph.initializer} == {onnx.TensorProto.FLOAT16}
    inputs = {"features": signed(4, 16)}
    assert snr(*(ort_run(model, inputs)["scores"] for model in (exact, shipped))) > 55
    assert (
        output_snr(visit(model="overflow", view="precision", passes="fake-fp16{blocklist=square}"))
        > 55
    )


def test_calibration_files_are_uploaded_or_named(visit, tmp_path):
    files = calibration_files(tmp_path, [{"features": signed(8, 16, seed=s)} for s in range(3)])
    np.savez(bad := tmp_path / "bad.npz", features=np.full((1, 16), np.nan, np.float32))
    screen = visit(model="overflow", view="precision", passes="quantize")
    expect(screen.inspector).to_contain_text("mean little")
    screen.press("Calibration")
    screen.upload(files[0], bad, label="Calibration batches")
    expect(screen.alerts).to_contain_text("bad.npz: The input 'features' holds NaN")
    screen.upload(*files[:2], label="Calibration batches")
    expect(screen.inspector).to_contain_text("on 2 calibration files")
    expect(screen.inspector).not_to_contain_text("mean little")
    screen.type("Or name them on this machine", tmp_path / "batch*2.npz")
    expect(screen.inspector).to_contain_text("on 3 calibration files")


def test_a_shared_server_takes_no_file_names(visit):
    screen = visit(view="precision", headers={"X-Forwarded-For": "127.0.0.1"})
    screen.press("Calibration")
    expect(screen.page.get_by_text("Calibration batches")).to_be_visible()
    expect(screen.page.get_by_label("Or name them on this machine")).to_have_count(0)
