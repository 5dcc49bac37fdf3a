from playwright.sync_api import expect

from support import ort_run, signed


def test_cut_blocklist_run_and_download_a_group(visit):
    screen = visit(model="convnet", view="backends")
    screen.page.locator(".st-key-backend").get_by_text("onnxruntime").click()
    expect(screen.inspector).to_contain_text("15 of 15 operators")
    screen.settle()
    screen.click("pool")
    expect(screen.inspector).to_contain_text("batch is padded to 8")
    screen.press("Blocklist this node", screen.inspector)
    expect(screen.inspector).to_contain_text("Stays on NumPy: it is blocklisted.")
    assert "blocklist%3Dpool" in screen.page.url
    screen.page.locator(".st-key-start_backends button").click()
    expect(screen.inspector).to_contain_text("The outputs match NumPy's")
    expect(screen.inspector).to_contain_text("on onnxruntime")
    outputs = ort_run(screen.download("Download group"), {"image": signed(3, 3, 32, 32)})
    assert outputs["r1"].shape == (3, 8, 32, 32)


def test_a_custom_backend_from_typed_operators(visit):
    screen = visit(model="convnet", view="backends", passes="default,partition")
    screen.page.locator(".stMain").get_by_role("button", name="Options").click()
    screen.type("Supported operators", "Conv, Relu")
    expect(screen.inspector).to_contain_text("pool: MaxPool is not in the list of ops.")
    screen.type("Blocklist", "3-1")
    expect(screen.alerts).to_contain_text("reversed")
