import re

from playwright.sync_api import expect


def test_a_timing_is_cancelled_finished_and_traced_to_the_nodes(visit):
    screen = visit()
    start, stop = (screen.header.get_by_role("button", name=name) for name in ("Time", "Cancel"))
    start.click()
    stop.click()
    start.click()
    screen.header.get_by_role("button", name=re.compile("faster|slower|same")).click()
    expect(screen.page.get_by_text("image 8×3×32×32")).to_be_visible()
    screen.page.get_by_role("button", name="Where the time goes").click()
    expect(screen.inspector).to_contain_text("Slowest nodes")
    screen.page.keyboard.press("Escape")
    screen.find("conv1")
    expect(screen.inspector).to_contain_text("fused with")
