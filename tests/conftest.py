import gc


def pytest_collection_finish():
    """The collected cases are millions of objects, which every full collection would walk."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)  # as the `passlens` command does
