"""Takes the pictures of the README and the tutorial, by doing what the tutorial says."""

import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent
MODEL = "hub:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"


def main() -> None:
    sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "benchmarks")]
    from support.browser import Screen, launch_chromium, serving

    with sync_playwright() as playwright, serving(MODEL) as (address, _):
        screen = Screen(launch_chromium(playwright), address)
        screen.page.set_viewport_size({"width": 1440, "height": 810})

        def take(name: str) -> None:
            screen.page.mouse.move(0, 0)
            screen.settle()
            screen.page.screenshot(path=ROOT / "assets" / name)

        take("screenshot.png")
        screen.press("Apply")
        screen.press("fuse-layer-norm")
        take("tutorial-diff.png")
        screen.press("Switch this rewrite off")
        screen.press("Pipeline")
        take("tutorial-skip.png")


if __name__ == "__main__":
    main()
