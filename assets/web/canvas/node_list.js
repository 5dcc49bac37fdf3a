// An invisible item over each card in view, since a canvas tells a screen reader nothing.

import { element } from "../dom.js";
import { click } from "./actions.js";
import { toScreen, visibleArea } from "./camera.js";

const MOST_LISTED = 150;

export function listNodes(viewer, pane) {
  const { camera } = viewer;
  const area = visibleArea(camera, pane);
  const cards = pane.graph.cardAreas.within(area).slice(0, MOST_LISTED);
  const items = cards.map((card) => {
    const { x, y } = toScreen(camera, pane, card.x, card.y);
    card.item ??= listItem(card, card.sides ?? [viewer.panes.indexOf(pane)], () => click(viewer, { card }, pane));
    card.item.style.cssText = `left:${x}px;top:${y}px;width:${card.w * camera.zoom}px;height:${card.h * camera.zoom}px`;
    return card.item;
  });
  // A screen reader loses its place when items are replaced, so a mere repaint keeps them.
  const listed = pane.list.children;
  const isSame = items.length === listed.length && items.every((item, index) => item === listed[index]);
  if (!isSame) pane.list.replaceChildren(...items);
  pane.list.ariaBusy = false;
}

function listItem(card, sides, onclick) {
  const data = { "data-kind": card.kind, "data-name": card.name, "data-change": card.change };
  const words = [card.title, card.name, card.change, card.label].filter(Boolean).join(", ");
  return element("li", { ...data, "data-sides": sides.join(" "), onclick }, words);
}
