import contextlib
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passlens.core.query import QueryError, find_matches, parse_query
from passlens.core.support.errors import LimitError, PasslensError
from support.scrambling import random_model

TOKENS = [
    *'()[]<>{},=|*_.#\n"%',
    *("%a", "%b", '%"a b"', "Relu(", "Add(", "Add<", "axis=", "def ", "distinct ", "=>", "%a ="),
    *("1", "-2.5e400", "9" * 30, "nan", "true", '"s"', r'"\q"', "(*)", " "),
]
soup = st.lists(st.sampled_from(TOKENS), max_size=14).map("".join)
MODEL = random_model(12, seed=0)


@pytest.mark.parametrize(
    ("text", "line", "column", "problem"),
    [
        ("", 1, 1, "expected a %variable, an operator"),
        ("Relu(%x", 1, 8, "expected ')' or ',', found the end"),
        ("Relu %x", 1, 6, "expected '(', '<' or '|', found '%x'"),
        ("def q {\n  %a = Relu(%x)\n  %b = \n}", 4, 1, "an operator or '*', found '}'"),
        ("def q { Relu(*)", 1, 16, "'}', found the end"),
        ("Conv(*, %b)", 1, 6, "expected ')' after '*'"),
        ("Conv<group>(*)", 1, 11, "expected '='"),
        ("Conv<group=1, group=2>(*)", 1, 15, "given twice"),
        ("Relu(x)", 1, 7, "A variable starts with '%'"),
        ("Relu($)", 1, 6, "found '$'"),
        ("Relu(%)", 1, 6, "a variable's name"),
        ('Relu(%"a)', 1, 6, "closing"),
        (r'Relu(%"a\q")', 1, 6, "escape"),
        ("Add(%x, [1, [2]])", 1, 9, "rows of one length"),
        ("%a = Relu(%b)\n%b = Neg(%a)", 1, 6, "computed from itself"),
        ("%a, %b = %c", 1, 10, "several outputs"),
    ],
)
def test_an_error_says_where_and_what_was_expected(text, line, column, problem):
    for written in (text, "\ufeff" + text.replace("\n", "\r\n")):
        with pytest.raises(QueryError) as caught:
            parse_query(written)
        assert (caught.value.line, caught.value.column) == (line, column)
        assert problem in str(caught.value)
        assert f"line {line}, column {column}" in str(caught.value)


def test_windows_text_reads_the_same():
    text = "def q {\n  %a = Add(*)  # a comment (\n  Relu|Neg(%a)\n}\n"
    expected = find_matches(MODEL, parse_query(text))
    assert expected
    assert find_matches(MODEL, parse_query("\ufeff" + text.replace("\n", "\r\n"))) == expected


@pytest.mark.parametrize("opening", ["Relu(", "["])
def test_deep_nesting_is_refused(opening):
    with pytest.raises(QueryError, match="nest more than"):
        parse_query("Add(" + opening * 100_000)


def test_brackets_in_names_and_comments_do_not_nest():
    assert len(parse_query(f'Relu(%"{"(" * 99}") # {"[" * 99}').calls) == 1


@pytest.mark.parametrize("text", ["Relu(*)\n" * 101, f"Sum({'%a, ' * 200}*)", " " * 60_000])
def test_a_query_past_the_node_limit_is_refused(text, monkeypatch):
    monkeypatch.setenv("PASSLENS_MAX_NODES", "100")
    assert len(parse_query("Relu(*)\n" * 100).calls) == 100
    with pytest.raises(LimitError, match="PASSLENS_MAX_NODES"):
        parse_query(text)


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(soup | st.text(max_size=30))
def test_any_text_gives_matches_or_a_clear_error(text):
    with contextlib.suppress(PasslensError):
        assert isinstance(find_matches(MODEL, parse_query(text)), list)


def test_lark_is_not_imported_at_start_up():
    code = (
        "import sys, passlens.core.passes.fusion.user_rule, passlens.core.diff.text_diff;"
        "assert not {'lark', 'networkx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
