"""Finding a pattern in the graph, and turning it into a rule."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import stepper
from passlens.core.drawing.view import Side
from passlens.core.facts import panel
from passlens.core.facts.panel import Block, node_link, tensor_link
from passlens.core.model.scopes import MAIN
from passlens.core.passes.fusion.user_rule import RewriteRule
from passlens.core.query import Match, find_matches, likely_slips, parse_query, print_query
from passlens.core.query.examples import example_queries
from passlens.core.query.rules import is_blank, query_part
from passlens.core.support.errors import PasslensError

from ..panels.graph_area import GraphArea, show_graph, stage_switch
from ..state.page import Page
from ..state.widgets import reporting_errors, showing

_EDITOR_HEIGHT = 84


def _help(examples: list[str]) -> list[Block]:
    return [
        panel.text(
            "Calls nest, %name is a tensor, * stands for any further inputs, and A|B is either "
            "operator. The last line is the pattern's result."
        ),
        *([panel.heading("These match in this model")] if examples else []),
        *map(panel.code, examples),
        panel.text("Or shift-click some nodes and make a query from them."),
        panel.heading("Write your own rule"),
        panel.text(
            "Add => and a replacement, and the query becomes a pass that is checked like any other."
        ),
        panel.code("Relu(%x) => Max(%x, 0)"),
    ]


def show(page: Page, bar: DeltaGenerator) -> None:
    stage_switch(page, bar)
    side, visitor = page.side(), page.visitor
    examples = page.workspace.remember(
        "example queries", page.stage, lambda: example_queries(side.index.model)
    )
    _editor(page, side, examples[0] if examples else "")
    pattern = query_part(page.choices.query)
    matches: list[Match] = []
    summary, sentence = [panel.title("Query", "Type a pattern above, and press Ctrl+Enter")], ""
    if not is_blank(pattern):
        try:
            matches, summary = page.workspace.remember(
                ("query", pattern), page.stage, lambda: _search(side, pattern)
            )
            sentence = "" if matches else "Nothing matches."
        except PasslensError as error:
            summary, sentence = (
                [panel.title("Query"), panel.text(str(error), tone="bad")],
                str(error),
            )
    number = min(max(page.choices.match, 1), len(matches))
    current = matches[number - 1] if matches else None
    area = GraphArea(
        [side],
        [*summary, *_match_blocks(current, number)] if current else [*summary, *_help(examples)],
        spotlight=current.nodes if current else (),
        highlight=list({node: None for match in matches for node in match.nodes}),
    )
    show_graph(page, bar, area)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        sentence = ", ".join(current.nodes) if current else sentence
        stepper.stepper("Match", number, len(matches), sentence, lambda to: visitor.go_to(match=to))


def _editor(page: Page, side: Side, example: str) -> None:
    visitor = page.visitor

    def search(text: str) -> None:
        visitor.go_to(query=text, match=1)

    def print_graph() -> None:
        scopes = side.index.scopes
        search(print_query(scopes.get(visitor.choices.scope, scopes[MAIN]).graph))

    def add_as_pass() -> None:
        with reporting_errors():
            if query_part(visitor.choices.query) == visitor.choices.query:
                raise PasslensError("A rule is a query, then =>, then its replacement.")
            rule = RewriteRule(rule=visitor.choices.query)
            pipeline = page.run.pipeline.added(rule, first=page.choices.stage == "original")
            place = next(slot for slot, held, _ in pipeline.slots() if held is rule)
            visitor.go_to(
                passes=str(pipeline), view="diff", show=pipeline.name_of(place), rewrite=0
            )

    with st.container(horizontal=True, wrap=False, key="code_editor"):
        st.text_area(
            "Query",
            placeholder=example,
            height=_EDITOR_HEIGHT,
            label_visibility="collapsed",
            **showing("query", page.choices.query, search, typed=True),
        )
        with st.container(width=200):
            st.button("Print the graph as a query", on_click=print_graph, width="stretch")
            st.button("Add the rule as a pass", on_click=add_as_pass, width="stretch")


def _search(side: Side, pattern: str) -> tuple[list[Match], list[Block]]:
    query, model = parse_query(pattern), side.index.model
    matches = find_matches(model, query)
    blocks = [panel.title("1 match" if len(matches) == 1 else f"{len(matches):,} matches")]
    blocks += [panel.text(sentence, tone="warn") for sentence in likely_slips(model, query)]
    return matches, blocks


def _match_blocks(match: Match, number: int) -> list[Block]:
    bindings = [(f"%{name}", tensor_link(key)) for name, key in list(match.bindings.items())[:40]]
    return [
        panel.heading(f"Match {number}"),
        panel.text(panel.joined([node_link(node) for node in match.nodes], "\n", most=40)),
        *panel.facts(bindings, "Variables"),
    ]
