"""Before and after: for the whole pipeline, one pass, or one rewrite."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from passlens.components import stepper
from passlens.core.facts import pass_facts
from passlens.core.facts.history import Spotlights
from passlens.core.facts.panel import Block
from passlens.core.rewrite import PassRow, Rewrite, Stage, Step
from passlens.core.rewrite.pipeline import Slot
from passlens.core.support.text import plural

from ..panels.graph_area import GraphArea, show_graph
from ..state.opening import is_large
from ..state.page import Page
from ..state.widgets import choosing, showing

_WHOLE = "Whole pipeline"


def show(page: Page, bar: DeltaGenerator) -> None:
    slot = page.shown_slot()
    row = next((row for row in page.run.rows if row.slot == slot), None)
    steps = page.run.steps if slot is None else row.steps if row else ()
    places = [(step, index) for step in steps for index in range(len(step.report.rewrites))]
    _pass_menu(page, bar, slot)
    about = _about(page, slot, row)
    number = min(max(page.choices.rewrite, 1), len(places))
    if places and _is_overview(page, slot):
        run = page.run
        sides = page.workspace.diff_sides(run.original, run.final, run.log, page.bounds)
        area, number = GraphArea(sides, about), 0
        sentence = f"{plural(len(places), 'rewrite')}. Next goes to the first, with its reason."
    elif places:
        step, index = places[number - 1]
        area = _rewrite_area(page, slot, step, index, about)
        sentence = step.report.rewrites[index].sentence
    else:
        side = page.workspace.side(steps[-1].after if steps else page.run.final, page.bounds)
        area = GraphArea([side], about)
        sentence = "Nothing was changed." if steps or slot is None else "This pass is switched off."
    show_graph(page, bar, area)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        stepper.stepper(
            "Rewrite", number, len(places), sentence, lambda to: page.visitor.go_to(rewrite=to)
        )
        st.toggle("Only this rewrite", disabled=not places, **choosing("alone"))


def _is_overview(page: Page, slot: Slot | None) -> bool:
    """A large model's diff arrives under the visitor's eyes, and so takes the camera nowhere."""
    choices = page.choices
    has_chosen = choices.rewrite or choices.alone or choices.lesson or slot is not None
    return not has_chosen and is_large(page.workspace)


def _pass_menu(page: Page, bar: DeltaGenerator, slot: Slot | None) -> None:
    names = [page.name_of(row.slot) for row in page.run.rows if row.rewrites]
    current = _WHOLE if slot is None else page.name_of(slot)

    def choose(name: str) -> None:
        page.visitor.go_to(show="" if name == _WHOLE else name, rewrite=0)

    bar.selectbox(
        "Diff of",
        list(dict.fromkeys([_WHOLE, *names, current])),
        label_visibility="collapsed",
        width=240,
        **showing("show", current, choose),
    )


def _rewrite_area(
    page: Page, slot: Slot | None, step: Step, index: int, about: list[Block]
) -> GraphArea:
    rewrite, run = step.report.rewrites[index], page.run
    log: list[Rewrite] | tuple[Rewrite, ...]
    if page.choices.alone:
        before, after = (page.workspace.replay(step, count) for count in (index, index + 1))
        log, what = [rewrite], "this rewrite"
    elif slot is None:
        before, after, log, what = run.original, run.final, run.log, ""
    else:
        before, after, log = step.before, step.after, step.report.rewrites
        what = pass_facts.step_name(step)
    sides = page.workspace.diff_sides(before, after, log, page.bounds, what)
    spotlight = Spotlights(log).at(log.index(rewrite))
    operators = page.workspace.operators(run)
    blocks = [*pass_facts.rewrite_blocks(rewrite, step, operators), *about]
    return GraphArea(sides, blocks, spotlight)


def _about(page: Page, slot: Slot | None, row: PassRow | None) -> list[Block]:
    operators, check = page.workspace.operators(page.run), page.checks.get(slot)
    fault = pass_facts.fault_position(page.run, check)
    if slot is None:
        effect = _effect(page, [(page.run.original, page.run.final)])
        return pass_facts.pipeline_blocks(page.run, check, fault, effect, operators)
    configured = page.choices.switchboard().options_at(slot)
    blocks = pass_facts.pass_blocks(slot, configured, page.run.pipeline)
    if row is not None:
        effect = _effect(page, [(step.before, step.after) for step in row.changed_steps])
        blocks += pass_facts.row_blocks(row, page.name_of(slot), check, fault, effect, operators)
    return blocks


def _effect(page: Page, spans: list[tuple[Stage, Stage]]) -> list[Block]:
    """What happened to memory and FLOPs, in the first round that changed anything."""
    costs = [[page.workspace.bound(stage, page.bounds) for stage in span] for span in spans[:1]]
    return [block for before, after in costs for block in pass_facts.cost_blocks(before, after)]
