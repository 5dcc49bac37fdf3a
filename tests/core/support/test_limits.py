import threading

import psutil
import pytest

from passlens.core.support.limits import current_limits, share_among_visitors, usable_memory

UNLIMITED_V1 = 9223372036854771712


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": 5000}, 5000),
        ("0::/pod/app", {"pod/memory.max": 3000, "pod/app/memory.max": "max"}, 3000),
        ("0::/pod/app", {"pod/memory.max": 3000, "pod/app/memory.max": 2000}, 2000),
        ("0::/mine", {"mine/memory.max": "max", "other/memory.max": 1}, None),
        ("5:cpu:/x\n4:memory:/docker/1f\n0::/", {"memory/memory.limit_in_bytes": 4000}, 4000),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": 6000}, 6000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED_V1}, None),
        (None, {}, None),
    ],
)
def test_memory_is_the_tightest_limit_on_this_process(tmp_path, groups, files, expected):
    contents = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == (expected or psutil.virtual_memory().total)


def test_all_runs_of_a_shared_server_together_get_a_quarter_of_the_memory(monkeypatch):
    monkeypatch.setattr("passlens.core.support.limits._is_shared", threading.Event())
    monkeypatch.setenv("PASSLENS_MEMORY_BYTES", "2400")
    monkeypatch.setenv("PASSLENS_MAX_JOBS", "3")
    assert (current_limits().run_bytes, current_limits().cache_bytes) == (1200, 300)
    share_among_visitors()
    assert current_limits().run_bytes * (3 + 3) == 600  # jobs and pages
    monkeypatch.setenv("PASSLENS_RUN_BYTES", "999")
    assert current_limits().run_bytes == 999
