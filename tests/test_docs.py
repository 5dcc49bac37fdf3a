import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {
    "passlens",
    "passlens.core.passes",
    "passlens.core.passes.recommender",
    "passlens.core.plugin",
    "passlens.core.runtime.backend",
}


def examples_in(page):
    """Each Python block by a module's name, with the heading that it stands under."""
    text, found = page.read_text(encoding="utf-8"), {}
    for number, block in enumerate(re.finditer(r"```python\n(.*?)```", text, re.DOTALL), start=1):
        heading = re.findall(r"^#+ (.*)", text[: block.start()], re.MULTILINE)[-1]
        found[f"{page.stem.replace('-', '_')}_{number}"] = heading, block[1]
    return found


EXAMPLES = {name: example for page in PAGES for name, example in examples_in(page).items()}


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


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path):
    (tmp_path / "assets").symlink_to(ROOT / "assets")
    subprocess.run([sys.executable, "-c", EXAMPLES[name][1]], cwd=tmp_path, check=True)


def test_only_examples_for_contributors_import_internals():
    for name, (heading, code) in EXAMPLES.items():
        imported = set(re.findall(r"^(?:from|import) (passlens\S*)", code, re.MULTILINE))
        assert imported <= PUBLIC or heading.startswith("Adding"), name


def test_the_examples_pass_the_type_checker(tmp_path):
    for name, (_, code) in EXAMPLES.items():
        (tmp_path / f"{name}.py").write_text(code, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", *map(str, tmp_path.glob("*.py"))]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout


def test_the_example_pass_works_as_a_plug_in(tmp_path):
    (tmp_path / "my_passes.py").write_text(EXAMPLES["extending_1"][1], encoding="utf-8")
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
