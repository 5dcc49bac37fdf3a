import gc
import os

import pytest

# The workers already take every core, and BLAS's idle threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _own_layout_store(tmp_path_factory):
    """So that no test reads a layout from an earlier run, or leaves one in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PASSLENS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test often waits for a server or a browser."""
    return os.cpu_count() + 1


def pytest_collection_finish():
    """The collected cases are millions of objects, which every full collection would walk."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)  # as the `passlens` command does
