import os

import pytest

from passlens.core.drawing import dot, layout_store
from passlens.core.drawing.dot import Problem, solve


@pytest.fixture
def asked(monkeypatch, tmp_path):
    """The questions that reach Graphviz, with a store that starts empty."""
    monkeypatch.setenv("PASSLENS_CACHE_DIR", str(tmp_path))
    questions, run_graphviz = [], dot.run_graphviz

    def counting(sources, keep_going):
        questions.extend(sources)
        return run_graphviz(sources, keep_going)

    monkeypatch.setattr(dot, "run_graphviz", counting)
    return questions


def laid_out(first="secret", second="other", width=80):
    problem = Problem({first: (width, 20), second: (60, 20)}, [(first, second)])
    [solution] = solve([problem], lambda: None)
    return list(solution.boxes.values()), list(solution.curves.values())


def test_the_same_shapes_under_other_names_are_read_from_disk(asked):
    assert laid_out() == laid_out("a", "b")
    assert len(asked) == 1 and "secret" not in asked[0]
    assert laid_out(width=200) != laid_out()
    assert len(asked) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda _: b"", lambda d: d[::-1]])
def test_a_damaged_file_is_laid_out_again(asked, tmp_path, damage):
    expected = laid_out()
    [file] = tmp_path.rglob("*.gz")
    file.write_bytes(damage(file.read_bytes()))
    assert laid_out() == laid_out() == expected
    assert len(asked) == 2


def test_a_folder_that_cannot_be_made_only_costs_time(asked, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PASSLENS_CACHE_DIR", str(tmp_path / "file"))
    assert laid_out() == laid_out()
    assert len(asked) == 2


def test_the_store_stays_within_its_size_and_keeps_what_is_in_use(asked, monkeypatch, tmp_path):
    monkeypatch.setattr(layout_store, "MOST_BYTES", 48 * 4096)
    layout_store.keep({"in use": [1]})
    for number in range(200):
        for file in tmp_path.rglob("*.gz"):
            os.utime(file, (1, 1))
        assert layout_store.find("in use") == [1]
        layout_store.keep({str(number): [number]})
    assert 32 < len(list(tmp_path.rglob("*.gz"))) <= 48
