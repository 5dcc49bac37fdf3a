// The DOM around the drawing: the toolbar, the panes, and the node list for screen readers.

const MOST_LISTED = 150;

function toolbar(viewer) {
  const button = (label, title, onclick) => element("button", { title, "aria-label": title, onclick }, label);
  viewer.traceButtons = {
    ins: button("↑ Upstream", "Highlight what the selection depends on (U)", () => viewer.toggleTrace("ins")),
    outs: button("↓ Downstream", "Highlight what depends on the selection (D)", () => viewer.toggleTrace("outs")),
  };
  return element(
    "div",
    { class: "toolbar" },
    viewer.search.root,
    viewer.trail,
    Object.values(viewer.traceButtons),
    button("−", "Zoom out (−, or Ctrl and the wheel)", () => viewer.zoom(0.8)),
    button("+", "Zoom in (+, or Ctrl and the wheel)", () => viewer.zoom(1.25)),
    button("Fit", "Show the whole graph (0)", () => viewer.fit()),
  );
}

function breadcrumbs(trail, enter) {
  if (trail.length < 2) return [];
  return trail.flatMap(([key, title], index) =>
    index === trail.length - 1
      ? element("b", {}, title)
      : [element("button", { onclick: () => enter(key) }, title), "›"],
  );
}

function makePane(viewer) {
  const surface = element("canvas", { tabindex: 0, role: "application" });
  const title = element("div", { class: "pane-title" });
  const list = element("ul", { class: "node-list", "aria-label": "Nodes in view" });
  const root = element("div", { class: "pane" }, surface, title, list);
  const pane = { root, title, list, context: surface.getContext("2d"), width: 0, height: 0 };
  listenToPointer(viewer, pane);
  listenToKeys(viewer, pane);
  return pane;
}

function labelPane(pane) {
  const { title, cards } = pane.graph;
  pane.title.textContent = cards.length ? title : `${title}: this graph does not exist here`;
  pane.title.hidden = !title;
  const keys = "Arrow keys move between nodes, Enter opens one, Backspace leaves, slash searches.";
  pane.context.canvas.setAttribute("aria-label", `${title || "Graph"}. ${keys}`);
}

function measurePane(pane) {
  const { canvas } = pane.context;
  pane.width = pane.root.clientWidth;
  pane.height = pane.root.clientHeight;
  canvas.width = pane.width * devicePixelRatio;
  canvas.height = pane.height * devicePixelRatio;
}

/** An invisible item over each card in view, since a canvas tells a screen reader nothing. */
function listNodes(viewer, pane) {
  const { camera } = viewer;
  const area = visibleArea(camera, pane);
  const cards = pane.graph.cards.filter((card) => overlaps(area, card)).slice(0, MOST_LISTED);
  const items = cards.map((card) => {
    const { x, y } = toScreen(camera, pane, card.x, card.y);
    card.item ??= listItem(card, () => viewer.click({ card }, pane));
    card.item.style.cssText = `left:${x}px;top:${y}px;width:${card.w * camera.zoom}px;height:${card.h * camera.zoom}px`;
    return card.item;
  });
  // A screen reader loses its place when items are replaced, so a mere repaint keeps them.
  const listed = pane.list.children;
  const isSame = items.length === listed.length && items.every((item, index) => item === listed[index]);
  if (!isSame) pane.list.replaceChildren(...items);
  pane.list.ariaBusy = false;
}

function listItem(card, onclick) {
  const data = { "data-kind": card.kind, "data-name": card.name, "data-change": card.change };
  const words = [card.title, card.name, card.change, card.label].filter(Boolean).join(", ");
  return element("li", { ...data, onclick }, words);
}

/** The colours of the page's theme. A canvas cannot use CSS variables. */
function currentLook(root, style) {
  const computed = getComputedStyle(root);
  const [red, green, blue] = computed.outlineColor.match(/[\d.]+/g).map(Number);
  const theme = style.themes[red + green + blue < 384 ? "dark" : "light"];
  const { metrics, signs } = style;
  return {
    ...theme,
    metrics,
    signs,
    titleFont: `600 ${metrics.titleFont}px ${computed.fontFamily}`,
    rowFont: `${metrics.rowFont}px ${computed.fontFamily}`,
    signFont: `700 15px ${computed.fontFamily}`,
  };
}
