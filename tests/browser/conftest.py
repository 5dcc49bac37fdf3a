import pytest
from playwright.sync_api import sync_playwright

from support.browser import Screen, launch_chromium, serving


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="session")
def address(browser, tmp_path_factory):
    with serving(cwd=tmp_path_factory.mktemp("anywhere")) as (url, _):
        yield url


@pytest.fixture
def visit(browser, address):
    """Opens a tab; keywords are the link's parameters. A Python or script error fails the test."""
    screens = []

    def open_tab(at=address, **choices):
        screens.append(Screen(browser, at, **choices))
        return screens[-1]

    yield open_tab
    for screen in screens:
        screen.close()
