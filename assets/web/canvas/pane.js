// The elements of one pane: its drawing surface, its title and its list of nodes.

import { element } from "../dom.js";
import { listenToKeys } from "./keys.js";
import { listenToMouse } from "./mouse.js";

export function makePane(viewer) {
  const surface = element("canvas", { tabindex: 0, role: "application" });
  const title = element("div", { class: "pane-title" });
  const list = element("ul", { class: "node-list", "aria-label": "Nodes in view" });
  const root = element("div", { class: "pane" }, surface, title, list);
  const pane = { root, title, list, context: surface.getContext("2d"), width: 0, height: 0 };
  listenToMouse(viewer, pane);
  listenToKeys(viewer, pane);
  return pane;
}

export function labelPane(pane) {
  const { title, cards } = pane.graph;
  pane.title.replaceChildren(element("b", {}, cards.length ? title : `${title}: this graph does not exist here`));
  pane.title.hidden = !title;
  if (cards.some((card) => card.sides)) pane.title.append(...legend());
  const keys = "Arrow keys move between nodes, Enter opens one, Backspace leaves, slash searches.";
  pane.context.canvas.setAttribute("aria-label", `${title || "Graph"}. ${keys}`);
}

function legend() {
  const signs = { removed: "−", added: "+", altered: "~" };
  const key = ([change, sign]) => element("span", { style: `color: var(--${change})` }, `${sign} ${change}`);
  return Object.entries(signs).map(key);
}

export function measurePane(pane) {
  const { canvas } = pane.context;
  pane.width = pane.root.clientWidth;
  pane.height = pane.root.clientHeight;
  canvas.width = pane.width * devicePixelRatio;
  canvas.height = pane.height * devicePixelRatio;
}
