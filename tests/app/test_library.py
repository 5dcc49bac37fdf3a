import shutil

import pytest
from tabs import Tab

from passlens.app.panels.model_editor import STARTER
from passlens.app.state.library import load_library
from passlens.core import PasslensError
from support import DATA
from support.browser import serving
from support.screen_text import screen_text

LESSON = """\
title = "Première leçon"
choices = { model = "semaine 1/couché.ONNXTXT", changes_only = true }

[[step]]
look = "The **Identity** goes."
choices.bound = ["batch=3"]
"""


@pytest.fixture
def course(tmp_path):
    folder = tmp_path / "cours d'été"
    (folder / "semaine 1").mkdir(parents=True)
    for name, text in {"semaine 1/couché.ONNXTXT": STARTER, "début.TOML": LESSON}.items():
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    shutil.copy(DATA / "ranker.onnx", folder)
    for ignored in ("README.txt", "._ranker.onnx"):
        (folder / ignored).write_text("not a model")
    return folder


def test_links_name_a_teachers_models_and_lessons_even_in_shared_mode(course):
    with serving("--library", course, "--shared") as (address, _):
        with Tab(address, lesson="début", sizes="bounds") as tab:
            assert tab.link["model"] == "semaine 1/couché.ONNXTXT"
            assert "x float32 ≤3×2" in screen_text(tab)
        with Tab(address, model="ranker.onnx", view="lessons") as tab:
            assert not tab.find("alert")
            assert tab.find("button", r"1\. Première leçon")
        with Tab(address, model=str(course / "ranker.onnx")) as tab:
            assert "not on this server" in tab.find("alert")[0].body


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('leçon"', "leçon", "not valid TOML.*line 1"),
        ("title", "titel", "Did you mean 'title'"),
        ('look = "The **Identity** goes."', "", "Step 1: 'look' is missing"),
        ("[[step]]", "[step]", r"must be written \[\[step\]\]"),
        ("couché", "couche", "Step 1: There is no model .* Did you mean"),
        ("changes_only = true", "max_seq = -1", "'max_seq' cannot be -1"),
        ("changes_only = true", "max_seq = [1, 2]", "'max_seq' cannot be"),
        ("changes_only = true", 'view = "grpah"', "no view 'grpah'"),
        ("changes_only = true", 'select = "nowhere"', "Step 1: There is no node 'nowhere'"),
        ("changes_only = true", 'scope = "loop/body"', "Step 1: There is no scope 'loop/body'"),
        ("changes_only = true", 'passes = "fold-constans"', "Did you mean 'fold-constants'"),
        ("changes_only = true", 'show = "fold-constans"', "Did you mean 'fold-constants'"),
        ("changes_only = true", 'text = "g () => () {}"', "not both"),
        ("batch=3", "rows=3", "Step 1: .*rows"),
    ],
)
def test_a_bad_lesson_is_named_at_the_start(course, old, new, message):
    (course / "bad.toml").write_text(LESSON.replace(old, new), encoding="utf-8")
    with pytest.raises(PasslensError, match=rf"bad\.toml\..*{message}"):
        load_library(str(course))


def test_a_bad_model_or_folder_is_named_at_the_start(course, tmp_path):
    (course / "semaine 1" / "empty.onnx").touch()
    with pytest.raises(PasslensError, match=r"semaine 1: Cannot open empty\.onnx"):
        load_library(str(course))
    with pytest.raises(PasslensError, match="not a folder"):
        load_library(str(tmp_path / "none"))
    (tmp_path / "none").mkdir()
    with pytest.raises(PasslensError, match="holds no model"):
        load_library(str(tmp_path / "none"))


def test_other_toml_files_are_passed_over_with_a_notice(course):
    (course / "pyproject.toml").write_text('[project]\nname = "course"\n')
    library = load_library(str(course))
    assert list(library.own_lessons) == ["début"]
    assert library.notices == [f"{course / 'pyproject.toml'} is no lesson, and was passed over."]
