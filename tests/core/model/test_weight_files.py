import os
from pathlib import PurePosixPath

import numpy as np
import pytest

from passlens.core import load_model, run_model
from passlens.core.model import load_uploads
from passlens.core.model.load import load_file
from passlens.core.support.errors import ModelError
from support.external import two_layers


def result(model):
    return run_model(model, [np.float32([10])])["y"].item()


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def cached(root, shared_store=False):
    """A model as the Hugging Face cache keeps it."""
    repo = root / "models--owner--net"
    for number, (name, data) in enumerate(two_layers(2, 3, "onnx/").items()):
        blob = repo / "blobs" / str(number)
        stored = root / "blobs" / f"0{number}" / "hash" if shared_store else blob
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_bytes(data)
        if shared_store:
            link(blob, stored)
        link(repo / "snapshots" / "c0ffee" / name, blob)
    return repo / "snapshots/c0ffee/onnx/model.onnx"


@pytest.mark.parametrize("shared_store", [False, True])
def test_a_cached_model_opens_by_its_path_unless_it_is_shared(tmp_path, shared_store):
    path = cached(tmp_path, shared_store)
    assert result(load_model(path)) == result(load_model(path.resolve(), path.parent)) == 23
    with pytest.raises(ModelError, match="link to outside"):
        load_file(path, shared=True)


def test_a_link_in_the_cache_leads_nowhere_else(tmp_path):
    path = cached(tmp_path)
    (tmp_path / "private").write_bytes(bytes(4))
    (path.parent / "l1/w.bin").unlink()
    link(path.parent / "l1/w.bin", tmp_path / "private")
    with pytest.raises(ModelError, match=r"'l1/w\.bin' is a link to outside"):
        load_model(path)


@pytest.mark.parametrize("location", ["../../../blobs/1", "..\\w.bin", "C:/w.bin", "/w.bin"])
def test_a_location_may_not_leave_the_folder_even_for_the_blobs(tmp_path, location):
    path = cached(tmp_path)
    path.write_bytes(two_layers(2, 3, locations=(location, "l1/w.bin"))["model.onnx"])
    with pytest.raises(ModelError, match="' is outside the model's folder"):
        load_model(path)


def as_from_a_browser(files):
    return [(PurePosixPath(name).name, data) for name, data in files.items()]


def test_uploads_are_found_by_location_or_by_a_name_that_is_clear():
    assert result(load_uploads(two_layers(2, 3).items())[1]) == 23
    uploads = as_from_a_browser(two_layers(2, 3, locations=("l0/a.bin", "./b.bin")))
    assert result(load_uploads(uploads)[1]) == result(load_uploads(uploads * 2)[1]) == 23


@pytest.mark.parametrize("locations", [("l0/w.bin", "l1/w.bin"), ("w.bin", "l1/w.bin")])
def test_an_upload_is_never_guessed_at(locations):
    uploads = as_from_a_browser(two_layers(2, 3, locations=locations))
    with pytest.raises(ModelError, match=r"Two different files are named 'w\.bin'"):
        load_uploads(uploads)
    with pytest.raises(ModelError, match=f"both '{locations[0]}' and '{locations[1]}'"):
        load_uploads(uploads[:2])
