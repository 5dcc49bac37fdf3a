// Mouse and touch input.

import { click, openCard } from "./actions.js";
import { toGraph, zoomed } from "./camera.js";

const DRAG_FROM = 4; // pixels

export function listenToMouse(viewer, pane) {
  const surface = pane.context.canvas;
  let press = null;
  surface.onpointerdown = (event) => {
    press = { x: event.clientX, y: event.clientY, camera: viewer.camera, dragged: false };
    surface.setPointerCapture(event.pointerId);
  };
  surface.onpointermove = (event) => {
    if (!press) return hover(surface, hitAt(viewer, pane, event));
    const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
    press.dragged ||= Math.hypot(dx, dy) > DRAG_FROM;
    const { x, y, zoom } = press.camera;
    if (press.dragged) viewer.move({ x: x - dx / zoom, y: y - dy / zoom, zoom });
  };
  surface.onpointerup = (event) => {
    if (press && !press.dragged) click(viewer, hitAt(viewer, pane, event), pane, event.shiftKey);
    press = null;
  };
  surface.onpointercancel = () => (press = null);
  surface.ondblclick = (event) => openCard(viewer, hitAt(viewer, pane, event)?.card);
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

function hitAt(viewer, pane, event) {
  const point = toGraph(viewer.camera, pane, event.offsetX, event.offsetY);
  const onTitle = ({ x, y, w }) => point.x >= x && point.x <= x + w && point.y >= y && point.y <= y + 22;
  const frame = viewer.frames.findLast(onTitle);
  const hit = pane.graph.hit(point, 5 / viewer.camera.zoom);
  const onPlus = hit?.card?.kind === "block" && point.x > hit.card.right - 22 && point.y < hit.card.y + 22;
  return hit?.card || !frame ? hit && { ...hit, onPlus } : { frame };
}
