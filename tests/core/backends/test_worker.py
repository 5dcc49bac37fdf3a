import os
import time

import psutil
import pytest

from passlens.core.backends.worker import call_in_worker
from passlens.core.model import load_model
from passlens.core.support.errors import ModelError, RunError


def test_an_error_comes_back_as_it_was():
    with pytest.raises(ModelError, match=r"absent\.onnx"):
        call_in_worker(load_model, "absent.onnx")


def test_a_crash_is_an_error():
    with pytest.raises(RunError, match=r"crashed while starting \(Abort"):
        call_in_worker(os.abort)


def test_cancelling_kills_the_child():
    def cancel(share):
        raise KeyboardInterrupt

    others = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt):
        call_in_worker(time.sleep, 600, progress=cancel)
    assert set(psutil.Process().children()) <= others
