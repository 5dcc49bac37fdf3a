// Mouse and touch input.

import { click, openCard } from "./actions.js";
import { toGraph, zoomed } from "./camera.js";
import { tooltip } from "./hover.js";

const DRAG_FROM = 4; // pixels

export function listenToMouse(viewer, pane) {
  const surface = pane.context.canvas;
  const fingers = new Map();
  let press = null;
  const begin = (dragged) => (press = fingers.size ? { ...grip(fingers), camera: viewer.camera, dragged } : null);
  surface.onpointerdown = (event) => {
    fingers.set(event.pointerId, event);
    begin(fingers.size > 1);
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    if (!fingers.has(event.pointerId)) return hover(surface, hitAt(viewer, pane, event));
    const now = grip(fingers.set(event.pointerId, event));
    const [dx, dy] = [now.x - press.x, now.y - press.y];
    press.dragged ||= Math.hypot(dx, dy) > DRAG_FROM;
    const { x, y, zoom } = zoomed(press.camera, pane, now.spread / press.spread);
    if (press.dragged) viewer.move({ x: x - dx / zoom, y: y - dy / zoom, zoom });
  };
  surface.onpointercancel = (event) => fingers.delete(event.pointerId) && begin(true);
  surface.onpointerup = (event) => {
    if (press && !press.dragged) click(viewer, hitAt(viewer, pane, event), pane, event.shiftKey);
    surface.onpointercancel(event);
  };
  surface.ondblclick = (event) => {
    const hit = hitAt(viewer, pane, event);
    openCard(viewer, hit?.card, hit?.row);
  };
  surface.addEventListener("wheel", (event) => wheel(viewer, pane, event), { passive: false });
}

/** The middle between one or two pointers, and how far apart they are. */
function grip(fingers) {
  const [a, b = a] = fingers.values();
  const spread = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
  return { x: (a.clientX + b.clientX) / 2, y: (a.clientY + b.clientY) / 2, spread };
}

function hover(surface, hit) {
  surface.style.cursor = hit ? "pointer" : "grab";
  surface.title = tooltip(hit);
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

function hitAt(viewer, pane, event) {
  const point = toGraph(viewer.camera, pane, event.offsetX, event.offsetY);
  const onTitle = ({ x, y, w }) => point.x >= x && point.x <= x + w && point.y >= y && point.y <= y + 22;
  const frame = viewer.frames.findLast(onTitle);
  const hit = pane.graph.hit(point, 5 / viewer.camera.zoom);
  const onPlus = hit?.card?.kind === "block" && point.x > hit.card.right - 22 && point.y < hit.card.y + 22;
  const row = hit?.card && Math.floor((point.y - hit.card.y - viewer.rows.top) / viewer.rows.height);
  return hit?.card || !frame ? hit && { ...hit, onPlus, row } : { frame };
}
