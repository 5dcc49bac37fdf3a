// Keyboard input.

import { click, leave, openCard } from "./actions.js";

export function listenToKeys(viewer, pane) {
  const actions = {
    ArrowDown: () => walk(viewer, pane, (card) => card.outs[0]?.target),
    ArrowUp: () => walk(viewer, pane, (card) => card.ins[0]?.source),
    ArrowLeft: () => walk(viewer, pane, (card) => neighbour(pane.graph, card, -1)),
    ArrowRight: () => walk(viewer, pane, (card) => neighbour(pane.graph, card, 1)),
    Enter: () => openCard(viewer, viewer.selectedCards(pane)[0]),
    Backspace: () => leave(viewer),
    Escape: () => click(viewer, null, pane),
    "/": () => viewer.search.input.focus(),
    "+": () => viewer.zoom(1.25),
    "=": () => viewer.zoom(1.25),
    "-": () => viewer.zoom(0.8),
    0: () => viewer.fit(),
    u: () => viewer.toggleTrace("ins"),
    d: () => viewer.toggleTrace("outs"),
  };
  pane.context.canvas.onkeydown = (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key]();
  };
}

function walk(viewer, pane, next) {
  const from = viewer.cursor?.pane === pane ? viewer.cursor.card : viewer.selectedCards(pane).at(-1);
  const card = from ? next(from) : pane.graph.cards[0];
  if (!card) return;
  if (card.kind !== "gap") click(viewer, { card }, pane);
  viewer.cursor = { pane, card };
  viewer.bringIntoView([card]);
}

/** The nearest card to the left (-1) or right (1), preferring those at the same height. */
function neighbour(graph, from, side) {
  const centre = (card) => card.x + card.w / 2;
  const distance = (card) => Math.abs(centre(card) - centre(from)) + 4 * Math.abs(card.y - from.y);
  const beside = graph.cards.filter((c) => c.kind !== "stub" && side * (centre(c) - centre(from)) > 20);
  return beside.reduce((best, card) => (!best || distance(card) < distance(best) ? card : best), null);
}
