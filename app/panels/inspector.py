"""What the inspector says about the selection."""

from collections.abc import Callable, Sequence

from passlens.core.drawing.view import Side, View
from passlens.core.facts import edit_facts, graph_facts, tensor_facts
from passlens.core.facts.history import NodeHistory
from passlens.core.facts.panel import Block, link

from ..state import launch
from ..state.lessons import open_question
from ..state.page import Page


def selection_blocks(
    page: Page, view: View, details: Callable[[str, str], Sequence[Block]]
) -> list[Block]:
    """Empty when nothing in this view is selected."""
    choices = page.choices
    if not choices.select:
        return []
    name = choices.select[-1]
    clicked = view.sides[min(choices.pane, len(view.sides) - 1)]
    for side in (clicked, *view.sides):
        if blocks := _blocks(page, view, side, name):
            return [blocks[0], *_edits(page, side), *details(choices.kind, name), *blocks[1:]]
    return []


def _edits(page: Page, side: Side) -> list[Block]:
    """The Compare view shows two files, and no pass."""
    choices = page.choices
    is_one_thing = choices.kind != "block" and len(choices.select) == 1
    if choices.view == "compare" or page.is_waiting or not is_one_thing:
        return []
    offer = edit_facts.tensor_edits if choices.kind == "tensor" else edit_facts.node_edits
    return offer(side, choices.select[0])


def lesson_quotes(page: Page) -> list[str]:
    """What the current step says that the screen shows."""
    choices = page.choices
    lesson = launch.settings.library.lessons[choices.lesson] if choices.lesson else None
    return lesson.step(choices.step).quotes if lesson and not open_question(lesson, choices) else []


def _blocks(page: Page, view: View, side: Side, name: str) -> list[Block]:
    choices = page.choices
    if choices.kind == "tensor":
        return tensor_facts.tensor_blocks(side, name) if name in side.index.tensors else []
    if choices.kind == "block":
        members = [node for node, path in view.blocks.items() if name in path]
        members = [node for node in members if node in side.index.nodes]
        return graph_facts.block_blocks(side, name, members) if members else []
    if name not in side.index.nodes:
        return []
    if len(choices.select) > 1:
        return graph_facts.selection_blocks(choices.select)
    actions = [link("Make a query", "query", nodes=[name])]
    near = (
        link("Show all", "show-all") if choices.around else link("Focus here", "around", node=name)
    )
    actions.append(near)
    if around := view.blocks.get(name):
        actions.append(link("Collapse its block", "close", block=around[-1]))
    has_history = choices.view != "compare" and not page.is_waiting
    history = NodeHistory(page.workspace, page.run).blocks(name) if has_history else []
    return graph_facts.node_blocks(side, name, actions, history)
