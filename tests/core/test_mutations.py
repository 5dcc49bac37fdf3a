"""Damaged files, taken the whole way, give only results or clear errors."""

import random
from collections import Counter
from importlib.resources import files

import pytest

from passlens.core import PasslensError
from passlens.core.workspace.examples import examples
from support.mutating import change_fields, flip_bytes, whole_path

PIPELINES = ["default"] * 4 + ["fuse-activation,inline-functions", "quantize", "partition"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", examples())
def test_a_damaged_example(name, monkeypatch):
    monkeypatch.setenv("PASSLENS_RUN_BYTES", str(2**27))
    monkeypatch.setenv("PASSLENS_RUN_SECONDS", "2")
    whole = files("passlens.assets").joinpath(f"examples/{name}.onnx").read_bytes()
    outcomes = Counter()
    for seed in range(32):
        chance = random.Random(f"{name} {seed}")
        damaged = (change_fields if seed % 4 else flip_bytes)(whole, chance)
        passes, picture = chance.choice(PIPELINES), "dot" if seed % 8 else "svg"
        try:
            _, check = whole_path(damaged, picture, passes)
            assert passes != "default" or check.verdict != "differs", (seed, check.reason)
            outcomes["result"] += 1
        except PasslensError:
            outcomes["refusal"] += 1
    assert min(outcomes["result"], outcomes["refusal"]) >= 4
