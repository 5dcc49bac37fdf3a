// Where the camera goes by itself: at first, after a new layout, and to show some cards.

import { areaAround, fitting, snug, visibleArea } from "./camera.js";

const READING_ZOOM = 0.8; // the least at which a graph opens
const MARGIN = 40;

export function openingCamera(extent, pane, scale) {
  const { zoom } = fitting({ ...extent, bottom: extent.top + 1 }, pane, READING_ZOOM * scale, scale);
  const first = pane.graph.cards[0] ?? { x: 0, y: 0, w: 0 };
  return snug({ x: first.x + first.w / 2, y: first.y, zoom }, extent, pane);
}

/** The cards nearest a point, to hold still when the layout changes. */
export function landmarksNear({ x, y }, graph) {
  const distance = (card) => Math.hypot(card.x - x, card.y - y);
  const cards = graph.cards.filter((card) => card.kind !== "stub");
  return cards.sort((a, b) => distance(a) - distance(b)).slice(0, 200);
}

/** The camera, moved as far as the first landmark that the new graph still has. */
export function following(camera, landmarks, graph) {
  for (const old of landmarks) {
    const card = graph.bySpot.get(old.spot) ?? graph.byNode.get(old.nodes?.[0] ?? old.name);
    if (!card) continue;
    const dx = card.x + card.w / 2 - (old.x + old.w / 2);
    return { ...camera, x: camera.x + dx, y: camera.y + card.y - old.y };
  }
  return null;
}

/** A camera that shows the cards at reading size, or null if this one does. */
export function showing(camera, cards, extent, pane, scale) {
  const zoom = Math.max(camera.zoom, READING_ZOOM * scale);
  const seen = visibleArea({ ...camera, zoom }, pane);
  const area = areaThatFits(cards, seen.right - seen.left - MARGIN, seen.bottom - seen.top - 2 * MARGIN);
  const inView =
    area.left >= seen.left && area.right <= seen.right && area.top >= seen.top + 30 && area.bottom <= seen.bottom;
  return inView && zoom === camera.zoom ? null : snug(fitting(area, pane, zoom, zoom), extent, pane);
}

/** Around the first card, or the one that a rewrite made, and as many of the others as fit. */
function areaThatFits(cards, width, height) {
  const anchor = cards.findLast((card) => card.change === "added") ?? cards[0];
  const distance = (card) => Math.hypot(card.x - anchor.x, card.y - anchor.y);
  let area = areaAround([anchor]);
  for (const card of cards.toSorted((a, b) => distance(a) - distance(b))) {
    const { left, top, right, bottom } = area;
    const grown = areaAround([card, { x: left, y: top, w: right - left, foot: bottom }]);
    if (grown.right - grown.left <= width && grown.bottom - grown.top <= height) area = grown;
  }
  return area;
}
