"""One model's graph."""

from streamlit.delta_generator import DeltaGenerator

from passlens.core.facts.edit_facts import model_edits
from passlens.core.facts.graph_facts import model_blocks

from ..panels.colouring import colour_menu
from ..panels.graph_area import GraphArea, show_graph, stage_switch
from ..state.page import Page


def show(page: Page, bar: DeltaGenerator) -> None:
    stage_switch(page, bar)
    side = page.side()
    title, *facts = model_blocks(side, page.model_name)
    area = GraphArea([side], [title, *model_edits(side), *facts])
    show_graph(page, bar, colour_menu(page, bar, area))
