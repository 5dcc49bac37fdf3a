import gc
import os

# The workers already take every core, and BLAS's idle threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test often waits for a server or a browser."""
    return os.cpu_count() + 1


def pytest_collection_finish():
    """The collected cases are millions of objects, which every full collection would walk."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)  # as the `passlens` command does
