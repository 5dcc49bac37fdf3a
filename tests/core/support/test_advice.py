import ast
import re
from pathlib import Path

from passlens import core
from passlens.components import messages
from passlens.core.facts import panel
from passlens.core.support import advice

# The page checks these numbers in its own fields, and always has bounds.
NEVER_ON_THE_PAGE = {"--max-batch", "--max-seq", "none are set; --max-batch and --max-seq set them"}


def test_the_page_names_the_control_and_the_command_line_the_flag():
    sentence = f"Kept a: {advice.GIVE_BOUND.format('x[2]')}. {advice.RAISE_BOUND}"
    assert "--bound x[2]=N" in sentence
    (shown,) = panel.text(sentence)["parts"]
    assert shown.startswith("Kept a: give x[2] a limit under Bounds, in the Shapes view. Raise Max")
    assert "Max batch and Max sequence" in messages.plain(advice.GIVE_BOTH)
    assert advice.for_the_page("exported with --max-batch 4") == "exported with --max-batch 4"


def test_no_message_in_core_leaves_a_flag_on_the_page():
    for path in Path(core.__file__).parent.rglob("*.py"):
        if not re.search(r"--[a-z]", source := path.read_text(encoding="utf-8")):
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                text = advice.for_the_page(str(node.value))
                has_flag = re.search(r"(?<![\w(-])--[a-z][\w-]*(?![\w:-])", text)
                assert not has_flag or text in NEVER_ON_THE_PAGE, f"{path}: word it in advice.py"
