"""Text copied from a page or a chat reads like the same text typed."""

from dataclasses import replace

import pytest

from passlens.core.passes import Pipeline, all_passes
from passlens.core.query.parser import read_query
from passlens.core.query.rules import read_rule
from passlens.core.shapes.inference.hints import parse_hints

# Each goes wherever a template has ~.
DIRT = ["\xa0", "\u202f", "\u3000", "\r\n", "\ufeff", "\u200b", "\u200d", "\u2060\xa0", "\u200e"]


@pytest.mark.parametrize("dirt", DIRT, ids=ascii)
def test_pipelines_hints_and_queries(dirt):
    def both(template):
        return template.replace("~", dirt), template.replace("~", "")

    dirty, clean = both('~default~,~partition~{~min-ops=2~ ops=[~"Relu"~,~"Neg"]~}~')
    assert Pipeline.parse(dirty) == Pipeline.parse(clean)
    dirty, clean = both("~x~,~8~,4,~float32~#~y,2~")
    assert parse_hints(dirty) == parse_hints(clean)
    dirty, clean = both("~Add~(~%x~,~1~)~ =>~%x~")
    assert read_rule(dirty).replacement.name == read_rule(clean).replacement.name
    assert read_query(dirty.partition("=>")[0])
    assert read_rule(dirt) is None


def test_a_quoted_value_may_span_lines():
    (rule,) = Pipeline.parse('rewrite-rule{rule="Neg(%x)\r\n=> %x"}').entries
    assert read_rule(rule.rule) is not None


@pytest.mark.parametrize("node", ["a\xa0b", "a\u200bb", "\ufeffa", "\u0645\u200c\u062e"], ids=ascii)
def test_an_id_keeps_such_characters(node):
    pipeline = Pipeline((replace(all_passes()["fuse-gemm"](), skip=(node,)),))
    assert Pipeline.parse(str(pipeline)) == pipeline
    assert Pipeline.parse(f'fuse-gemm{{skip="{node}"}}') == pipeline
