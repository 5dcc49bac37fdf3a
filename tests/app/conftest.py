import pytest

from support.browser import serving


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The address of the app, for tabs that need no browser."""
    with serving(cwd=tmp_path_factory.mktemp("anywhere")) as (address, _):
        yield address
