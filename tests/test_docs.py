import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_block(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]


def test_the_page_of_passes_is_current():
    # In a process of its own, since other tests register passes.
    script = "import runpy; print(ascii(runpy.run_path('docs/generate_passes.py')['page']()))"
    generated = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    stored = (ROOT / "docs/passes.md").read_text(encoding="utf-8")
    assert generated.strip() == ascii(stored), "run python docs/generate_passes.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    (tmp_path / "example.py").write_text(python_block("command-line.md"), encoding="utf-8")
    runpy.run_path("example.py")
    assert (tmp_path / "small.onnx").exists()
    assert (tmp_path / "diff.svg").exists()


@pytest.mark.parametrize("page", ["shapes.md", "runtime.md", "checking.md", "queries.md"])
def test_a_topic_example_runs_on_the_public_api(page, tmp_path, monkeypatch):
    code = python_block(page)
    assert re.findall(r"^(?:from|import) .*", code, re.MULTILINE) == ["from passlens import core"]
    monkeypatch.chdir(ROOT)
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    runpy.run_path(str(tmp_path / "example.py"))


def test_the_example_pass_works_as_a_plug_in(tmp_path):
    (tmp_path / "my_passes.py").write_text(python_block("extending.md"), encoding="utf-8")
    (installed := tmp_path / "my_passes-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: my-passes\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[passlens.passes]\nmine = my_passes\n")
    (tmp_path / "m.onnxtxt").write_text(
        '<ir_version: 10, opset_import: ["": 17]> g (float[N] x) => (float[N] y) '
        "{ a = Neg(x) y = Abs(a) }"
    )
    # `-c` puts the working folder on the import path, which installs the plug-in.
    command = [sys.executable, "-c", "from passlens.app.cli import main; main()", "optimize"]
    command += ["m.onnxtxt", "-o", "out.onnx", "--passes", "drop-sign"]
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")
    assert "Operators: 2 → 1" in printed
    assert "Check: match" in printed
