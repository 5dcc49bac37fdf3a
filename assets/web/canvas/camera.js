// The camera is the graph point at a pane's centre, and a zoom. The panes of a diff share one.

const LEAST_ZOOM = 0.002;
const MOST_ZOOM = 3;

export function toGraph(camera, pane, x, y) {
  return {
    x: camera.x + (x - pane.width / 2) / camera.zoom,
    y: camera.y + (y - pane.height / 2) / camera.zoom,
  };
}

export function toScreen(camera, pane, x, y) {
  return {
    x: (x - camera.x) * camera.zoom + pane.width / 2,
    y: (y - camera.y) * camera.zoom + pane.height / 2,
  };
}

export function visibleArea(camera, pane) {
  const from = toGraph(camera, pane, 0, 0);
  const to = toGraph(camera, pane, pane.width, pane.height);
  return { left: from.x, top: from.y, right: to.x, bottom: to.y };
}

export function overlaps(area, other) {
  return (
    other.left <= area.right && other.right >= area.left &&
    other.top <= area.bottom && other.bottom >= area.top
  );
}

export function areaAround(cards) {
  const area = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
  for (const card of cards) {
    area.left = Math.min(area.left, card.x);
    area.top = Math.min(area.top, card.y);
    area.right = Math.max(area.right, card.x + card.w);
    area.bottom = Math.max(area.bottom, card.foot ?? card.y + card.h);
  }
  return area;
}

/** Zooms so that the graph point under (x, y) stays there. */
export function zoomed(camera, pane, factor, x = pane.width / 2, y = pane.height / 2) {
  const zoom = Math.min(MOST_ZOOM, Math.max(LEAST_ZOOM, camera.zoom * factor));
  const fixed = toGraph(camera, pane, x, y);
  const share = camera.zoom / zoom;
  return {
    x: fixed.x + (camera.x - fixed.x) * share,
    y: fixed.y + (camera.y - fixed.y) * share,
    zoom,
  };
}

export function fitting(area, pane, leastZoom = LEAST_ZOOM, mostZoom = 1) {
  const fits = Math.min(
    (pane.width - 24) / (area.right - area.left),
    (pane.height - 48) / (area.bottom - area.top),
  );
  const zoom = Math.max(leastZoom, Math.min(mostZoom, fits));
  return { x: (area.left + area.right) / 2, y: (area.top + area.bottom) / 2, zoom };
}

/** Leaves no empty band above or beside the graph while the rest of it is out of view. */
export function snug(camera, extent, pane) {
  const along = (centre, from, to, length) => {
    const half = length / 2 / camera.zoom;
    return to - from < 2 * half ? (from + to) / 2 : Math.min(to - half, Math.max(from + half, centre));
  };
  return {
    x: along(camera.x, extent.left, extent.right, pane.width),
    y: along(camera.y, extent.top - 20, extent.bottom, pane.height),
    zoom: camera.zoom,
  };
}

/** Keeps a hand-moved camera from losing the graph. */
export function onGraph(camera, extent) {
  return {
    x: Math.min(extent.right, Math.max(extent.left, camera.x)),
    y: Math.min(extent.bottom, Math.max(extent.top, camera.y)),
    zoom: camera.zoom,
  };
}
