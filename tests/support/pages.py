"""Reading the HTML page, with and without a browser."""

import base64
import gzip
import json
import re

from onnx import helper

from support import signed
from support.big import deep_network
from support.browser import PATIENCE, READY, Screen


def pieces_of(html):
    """Each JSON value of the page's data. The last is its contents."""
    packed = re.search(r'<script id="pieces"[^>]*>(.*?)</script>', html)[1]
    return [json.loads(line) for line in gzip.decompress(base64.b64decode(packed)).split(b"\n")]


def layered_network(layers=30):
    """Large enough to open as blocks. Each layer has a weight, and an Identity for `default`."""
    proto = deep_network(10 * layers, scoped=True)
    for number, node in enumerate(proto.graph.node):
        layer, _, name = node.name.rpartition("/")
        if node.op_type == "Abs":
            node.op_type = "Identity"
        elif node.op_type == "Erf":
            node.op_type = "MatMul"
            node.input.append(f"w{number}")
            weight = signed(8, 8, seed=number)
            proto.graph.initializer.append(helper.make_tensor(f"w{number}", 1, (8, 8), weight))
        elif name in ("Tanh_1", "Sigmoid_2", "Mul_4", "Add_5"):
            node.name = f"{layer}/gate/{name}"
    return proto


class OpenFile(Screen):
    """A page from the disk with the network off, driven as the app is."""

    def __init__(self, browser, path, **context):
        context = {"viewport": {"width": 1366, "height": 768}, "offline": True, **context}
        self.context = browser.new_context(**context)
        self.page = page = self.context.new_page()
        page.set_default_timeout(PATIENCE)
        self.script_errors, self.requests = [], []
        page.on("pageerror", lambda error: self.script_errors.append(error.stack))
        # The browser says there what the policy has refused.
        page.on("console", lambda message: self.script_errors.append(message.text))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(path.as_uri())
        self.inspector = page.get_by_role("region", name="Inspector")
        self.sentence = page.locator(".sentence")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert all(url.startswith("file:") for url in self.requests), self.requests

    def settle(self):
        self.page.wait_for_selector(READY)
        self.page.evaluate("new Promise(requestAnimationFrame)")  # the camera moves in the next one
        self.page.wait_for_selector(".node-list[aria-busy=false]", state="attached")
