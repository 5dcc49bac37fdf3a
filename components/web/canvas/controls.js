// Mouse, touch and keyboard input, turned into calls on the viewer.

const DRAG_FROM = 4; // pixels

function listenToPointer(viewer, pane) {
  const surface = pane.context.canvas;
  let press = null;
  surface.onpointerdown = (event) => {
    press = { x: event.clientX, y: event.clientY, camera: viewer.camera, dragged: false };
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    if (!press) return hover(surface, viewer.hit(pane, event));
    const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
    press.dragged ||= Math.hypot(dx, dy) > DRAG_FROM;
    const { x, y, zoom } = press.camera;
    if (press.dragged) viewer.move({ x: x - dx / zoom, y: y - dy / zoom, zoom });
  };
  surface.onpointerup = (event) => {
    if (press && !press.dragged) viewer.click(viewer.hit(pane, event), pane, event.shiftKey);
    press = null;
  };
  surface.onpointercancel = () => (press = null);
  surface.ondblclick = (event) => viewer.open(viewer.hit(pane, event)?.card);
  surface.addEventListener("wheel", (event) => wheel(viewer, pane, event), { passive: false });
}

function hover(surface, hit) {
  surface.style.cursor = hit ? "pointer" : "grab";
  const hint = hit?.card?.kind === "block" || hit?.card?.enters ? "\nDouble-click to open" : "";
  const tensor = hit?.tensor ? `${hit.tensor}\n${hit.label}` : "";
  surface.title = hit?.frame ? `Collapse ${hit.frame.name}` : (hit?.card?.name ?? tensor) + hint;
}

/** Graphs are tall, so the wheel scrolls. With Ctrl, which is also how a pinch arrives, it zooms. */
function wheel(viewer, pane, event) {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_LINE ? 16 : 1;
  const { x, y, zoom } = viewer.camera;
  if (event.ctrlKey || event.metaKey) {
    const factor = Math.exp(-Math.max(-40, Math.min(40, event.deltaY * unit)) / 130);
    viewer.move(zoomed(viewer.camera, pane, factor, event.offsetX, event.offsetY));
  } else {
    viewer.move({ x: x + (event.deltaX * unit) / zoom, y: y + (event.deltaY * unit) / zoom, zoom });
  }
}

function listenToKeys(viewer, pane) {
  const actions = {
    ArrowDown: () => walk(viewer, pane, (card) => card.outs[0]?.target),
    ArrowUp: () => walk(viewer, pane, (card) => card.ins[0]?.source),
    ArrowLeft: () => walk(viewer, pane, (card) => neighbour(pane.graph, card, -1)),
    ArrowRight: () => walk(viewer, pane, (card) => neighbour(pane.graph, card, 1)),
    Enter: () => viewer.open(viewer.selectedCards(pane)[0]),
    Backspace: () => viewer.leave(),
    Escape: () => viewer.click(null, pane),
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
  if (card.kind !== "gap") viewer.click({ card }, pane);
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
