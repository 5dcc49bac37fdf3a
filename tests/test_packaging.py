import shutil
import subprocess
import sys
import zipfile
from importlib.resources import files
from pathlib import Path

import onnx

from passlens.assets.recipes import build_all

ROOT = Path(__file__).parent.parent
FOLDERS = ("app", "assets", "components", "core")


def test_the_wheel_holds_the_whole_tree(tmp_path):
    # From a copy, since setuptools leaves its build folder in the source.
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        f"passlens/{file.relative_to(source).as_posix()}"
        for file in source.rglob("*")
        if file.is_file() and file.suffix != ".png"
    }
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_the_examples_are_what_their_recipes_build():
    stored = {
        file.name.removesuffix(".onnx"): onnx.load_model_from_string(file.read_bytes())
        for file in files("passlens.assets").joinpath("examples").iterdir()
    }
    assert stored == build_all()
