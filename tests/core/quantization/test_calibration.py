import tracemalloc

import numpy as np
import pytest

from passlens.core.inputs import Samples
from passlens.core.inputs.items import data_paths
from passlens.core.model import from_proto, to_proto
from passlens.core.quantization.calibration import checked_batches
from passlens.core.quantization.distribution import Distribution
from passlens.core.rewrite import PassData, Pipeline, Stage, run_pipeline
from passlens.core.support.cache import Cache
from passlens.core.support.errors import InputError
from passlens.core.support.files import DataFile
from support import parse, signed
from support.precision import calibration_files, floats, images, in_memory, layers, lower, npz

GOOD = signed(2, 3, 6, 6)


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        ({"xx": GOOD}, "no input 'xx'. Did you mean 'x'"),
        ({"x": GOOD[:, :2]}, "'x' has shape 2×2×6×6"),
        ({"x": GOOD[0]}, "'x' has shape 3×6×6"),
        ({"x": GOOD.astype(np.float64)}, "'x' must be float32"),
        ({"x": np.where(GOOD > 1, np.nan, GOOD)}, "'x' holds NaN"),
        ({"x": np.where(GOOD > 1, np.inf, GOOD)}, "'x' holds infinity"),
        ({"x": GOOD[:0]}, "'x' has no rows"),
        ({}, "'x'"),
    ],
)
def test_bad_data_names_the_file_and_the_input(batch, cause):
    with pytest.raises(InputError, match=rf"^batch1\.npz: .*{cause}"):
        lower("quantize", layers(), [{"x": GOOD}, batch])


def test_an_empty_cache_beside_real_tokens_is_data():
    model = parse(
        "g (float[b, p] past, float[b, 2] x) => (float[b, t] y) { y = Concat<axis=1>(past, x) }"
    )
    contents = npz({"past": signed(1, 0), "x": signed(1, 2)})
    (batch,) = checked_batches(Samples.of_files(model, [DataFile("FIRST.NPZ", lambda: contents)]))
    assert batch.inputs["past"].shape == (1, 0)


def calibrate(count, progress=lambda task, share: None):
    model, files = from_proto(layers()), in_memory([{"x": signed(64, 3, 6, 6)}] * count)
    data = PassData(calibration=Samples.of_files(model, files), progress=progress)
    run_pipeline(Stage(model), Pipeline.parse("quantize"), data=data)


def test_memory_does_not_grow_with_the_batches():
    peaks = []
    for count in (2, 2, 60):
        tracemalloc.start()
        calibrate(count)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.25 * peaks[1]


def test_progress_rises():
    reports = []
    calibrate(3, lambda task, share: reports.append((share, task)))
    assert reports == sorted(reports)
    assert reports[-1][1] == "Calibrating on batch 3 of 3"
    assert 0.9 < reports[-1][0] <= 1


def test_batches_are_named_by_file_folder_or_pattern(tmp_path):
    files = calibration_files(tmp_path, images())
    (tmp_path / "notes.txt").write_text("not a batch")
    for pattern, count in ((tmp_path, 3), (files[0], 1), (tmp_path / "batch[01].*", 2)):
        assert [f.name for f in data_paths(str(pattern))] == [f.name for f in files[:count]]
    with pytest.raises(InputError, match="No data file matches"):
        data_paths(str(tmp_path / "none*"))


@pytest.mark.parametrize("percent", [50, 99, 99.9, 100])
def test_percentiles_agree_with_numpy_in_any_order(percent):
    parts = [signed(20_000, seed=1), 30 * signed(5_000, seed=2) + 7, floats(1e9)]
    ranges = []
    for order in (parts, parts[::-1]):
        seen = Distribution()
        for part in order:
            seen.add(part)
        ranges.append(seen.central_range(percent))
    ends = [50 - percent / 2, 50 + percent / 2]
    assert ranges[0] == ranges[1]
    assert ranges[0] == pytest.approx(np.percentile(np.concatenate(parts), ends), rel=0.015)


def test_the_histogram_counts_each_finite_value():
    values, seen = signed(50_000), Distribution()
    seen.add(np.append(values, floats(np.nan, np.inf)))
    counts = seen.histogram(-5, 5, 20)
    assert (sum(counts), seen.not_finite) == (50_000, 2)
    np.testing.assert_allclose(counts, np.histogram(values, 20, (-5, 5))[0], atol=15)


def test_another_blocklist_calibrates_nothing_and_gives_the_same_model():
    stage, cache, tasks = Stage(from_proto(layers())), Cache(), []
    samples = Samples.of_files(stage.model, in_memory(images()))
    data = PassData(calibration=samples, progress=lambda task, share: tasks.append(task))
    run_pipeline(stage, Pipeline.parse("quantize{blocklist=conv}"), data=data, cache=cache)
    assert tasks
    for passes in ("quantize", "quantize{blocklist=relu}", "quantize{blocklist=shift,pool}"):
        tasks.clear()
        run = run_pipeline(stage, Pipeline.parse(passes), data=data, cache=cache)
        assert tasks == []
        assert to_proto(run.final.model) == lower(passes, layers(), images()).after
