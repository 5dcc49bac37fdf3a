import io
import json
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from passlens import core
from passlens.core.inputs import Samples
from passlens.core.inputs.own import given_calibration
from passlens.core.inputs.preparation import AS_FOUND, Preparation
from passlens.core.model import from_proto
from passlens.core.support.errors import InputError
from passlens.core.support.files import DataFile
from passlens.core.workspace.examples import examples
from support import parse, signed
from support.text import IDS, LINES, encoder, tokenizer_json

TOKENIZER = Preparation(DataFile("tokenizer.json", tokenizer_json))
CLEAN = "\n".join(LINES).encode()
ROWS = "g (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }"
PICTURES = "g (float[n, 3, 4, 4] x) => (float[n, 3, 4, 4] y) { y = Neg(x) }"


def text(contents=CLEAN, model=None, preparation=TOKENIZER):
    files = [DataFile("s.txt", lambda: contents)]
    return Samples.of_files(model or from_proto(encoder()), files, preparation)


def tokens_of(batch, name="c"):
    rows = zip(batch.inputs[name], batch.mask, strict=True)
    return [row[mask].tolist() for row, mask in rows][: batch.samples]


def test_each_input_gets_its_part_by_what_the_graph_does():
    (batch,) = text()
    assert tokens_of(batch) == IDS
    assert batch.inputs["c"][3].tolist() == [2, 10, 1, 1, 1, 1, 1]
    assert batch.inputs["a"].sum(axis=1).tolist() == [4, 3, 7, 2]
    assert batch.inputs["b"].tolist() == [list(range(7))] * 4
    assert not batch.inputs["d"].any()


def test_a_name_tells_a_short_alphabet_from_more_positions():
    model = parse(
        "g (int64[n, s] pos, int64[n, s] x) => (float[n, s, 2] y)"
        "{ p = Gather(places, pos) w = Gather(letters, x) y = Add(p, w) }",
        places=signed(90, 2),
        letters=signed(30, 2),
    )
    # With no mask, only sentences of one length can share a batch.
    assert [batch.inputs["x"].tolist() for batch in text(model=model)] == [[ids] for ids in IDS]


def test_fixed_sizes_are_filled_and_long_text_is_cut():
    first, last = samples = text(model=from_proto(encoder("3, 5")))
    assert (samples.sample_count, first.samples, last.samples) == (4, 3, 1)
    assert last.inputs["c"].shape == (3, 5)
    assert tokens_of(first) + tokens_of(last) == [ids[:5] for ids in IDS]
    assert text(b"cat " * 99)[0].inputs["c"].shape == (1, 20)  # the table of positions


def test_a_decoder_gets_an_empty_cache():
    model = examples()["decoder"].stage.model
    batch = text(model=model)[0]
    caches = [value for value in batch.inputs.values() if value.ndim == 4]
    assert [cache.shape[2] for cache in caches] == [0] * 6
    accuracy = core.compare_outputs(model, model, inputs=text(model=model)).accuracy
    assert [(each.top1, each.cosine) for each in accuracy.answers] == [(1, pytest.approx(1))]


def test_a_model_of_strings_needs_no_tokenizer():
    model = parse("g (string[n, 1] x) => (string[n, 1] y) { y = Identity(x) }")
    assert text(model=model, preparation=AS_FOUND)[0].inputs["x"].tolist() == [[s] for s in LINES]


@pytest.mark.parametrize(
    "contents",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        b"\n" + CLEAN.replace(b"\n", b" \n\t\n"),
    ],
)
def test_untidy_text_is_the_same_data(contents):
    assert tokens_of(text(contents)[0]) == IDS
    assert text(contents).key == text().key != text(CLEAN + b" cat").key


@pytest.mark.parametrize(
    ("contents", "tokenizer", "message"),
    [
        (b" \r\n\n", tokenizer_json(), "s.txt: There is no text"),
        ("café".encode("latin-1"), tokenizer_json(), "s.txt: It is not UTF-8"),
        (CLEAN, tokenizer_json(32), "s.txt, line 3: t.json gives the id 41.*only 40 rows"),
        (CLEAN, b"{}", "t.json: It is no tokenizer"),
        (CLEAN, b'{"model": 3}', "t.json: The tokenizer cannot be read"),
        (CLEAN, None, "s.txt: Text needs a tokenizer"),
    ],
    ids=range(6),
)
def test_bad_text_names_the_file_and_the_cause(contents, tokenizer, message):
    preparation = Preparation(tokenizer and DataFile("t.json", lambda: tokenizer))
    with pytest.raises(InputError, match=message):
        list(text(contents, preparation=preparation))


def test_text_without_the_extra_or_for_another_kind_of_model(monkeypatch):
    with pytest.raises(InputError, match=r"s\.txt: The model takes no text"):
        list(text(model=parse(ROWS)))
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match=r"pip install .tokenizers"):
        list(text())


@pytest.mark.parametrize("folder", [".", "onnx"])
def test_the_tokenizer_is_found_with_the_model(tmp_path, folder):
    (tmp_path / "onnx").mkdir()
    onnx.save(encoder(), tmp_path / folder / "m.onnx")
    (tmp_path / "tokenizer.json").write_bytes(tokenizer_json())
    model = core.load_model(tmp_path / folder / "m.onnx")
    assert tokens_of(given_calibration(model, iter(LINES), AS_FOUND)[0][0]) == IDS


def test_every_fourth_sample_is_held_out():
    kept, held = text().split()
    assert (tokens_of(kept[0]), tokens_of(held[0])) == (IDS[:3], IDS[3:])
    assert len({kept.key, held.key, text().key}) == 3
    x = signed(9, 2)
    kept, held = given_calibration(parse(ROWS), [x[:6], {"x": x[6:]}], AS_FOUND)[0].split()
    np.testing.assert_array_equal(np.concatenate([b.inputs["x"] for b in held]), x[[3, 7]])
    assert kept.sample_count == 7
    with pytest.raises(InputError, match=r"s\.txt: There are too few samples to hold some out"):
        text(b"cat\ndog").split()


def test_a_generator_is_read_once_and_may_reuse_its_buffer():
    def batches(buffer):
        for number in range(3):
            buffer[:] = number
            yield buffer

    source = batches(signed(1, 2))
    samples, _ = given_calibration(parse(ROWS), source, AS_FOUND)
    assert [batch.inputs["x"][0, 0] for batch in [*samples, *samples]] == [0, 1, 2] * 2
    with pytest.raises(InputError, match="used up"):
        given_calibration(parse(ROWS), source, AS_FOUND)


PIXELS = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)


def png():
    Image.fromarray(PIXELS).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        ({"size": 4, "crop_pct": 0.5, "image_mean": [0.1, 0.2, 0.3], "image_std": 0.5}, {}),
        (
            {
                "size": {"shortest_edge": 8},
                "crop_size": {"height": 4, "width": 4},
                "image_std": [0.5],
            },
            {"mean": "0.1,0.2,0.3"},
        ),
        (None, {"resize": "8", "mean": "0.1,0.2,0.3", "std": "0.5"}),
    ],
)
def test_images_are_resized_cropped_and_normalised(config, flags):
    file = config and DataFile("p.json", json.dumps(config).encode)
    preparation = Preparation(None, file, flags)
    samples = Samples.of_files(parse(PICTURES), [DataFile("a.png", png)] * 5, preparation)
    assert [batch.samples for batch in samples] == [4, 1]
    expected = (PIXELS[2:6, 6:10] / 255 - [0.1, 0.2, 0.3]) / 0.5
    np.testing.assert_allclose(samples[0].inputs["x"][3], expected.transpose(2, 0, 1), atol=1e-6)


def test_bad_images_and_settings_are_named():
    files = [DataFile("a.png", png), DataFile("b.png", lambda: png()[:60])]
    with pytest.raises(InputError, match=r"^b\.png: The image cannot be read"):
        list(Samples.of_files(parse(PICTURES), files))
    with pytest.raises(InputError, match=r"p\.json: It has a setting"):
        Preparation(None, DataFile("p.json", lambda: b'{"size": -3}')).steps_for(parse(PICTURES))
    with pytest.raises(InputError, match="image-std takes numbers"):
        Preparation(image_flags={"std": "0"})
