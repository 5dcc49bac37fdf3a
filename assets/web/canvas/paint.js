// Draws the part of a graph that is in view, with what is selected or traced standing out.

import { visibleArea } from "./camera.js";
import { drawLine, paintStroke } from "./strokes.js";

const TEXT_FROM_ZOOM = 0.36;
const DETAIL_FROM_ZOOM = 0.14;
const FADED = 0.22;
const CROWD = 200; // cards and links in view

/** A crowded view is slow to paint. While it is panned, it is copied from a larger picture. */
export function paintPane(pane, viewer) {
  const { camera, look } = viewer;
  const area = visibleArea(camera, pane);
  const scale = camera.zoom * devicePixelRatio;
  const setting = [pane.graph, pane.marks, look, scale];
  if (!pane.setting?.every((part, index) => part === setting[index])) {
    Object.assign(pane, { setting, backdrop: null, isCrowded: false });
  }
  if (!pane.isCrowded) {
    pane.isCrowded = paintArea(pane.context, area, pane, viewer) > CROWD;
    return;
  }
  if (!pane.backdrop || !holds(pane.backdrop.area, area)) pane.backdrop = backdropAround(area, pane, viewer);
  const { canvas, area: around } = pane.backdrop;
  clear(pane.context);
  pane.context.drawImage(canvas, Math.round((around.left - area.left) * scale), Math.round((around.top - area.top) * scale));
}

function holds(outer, inner) {
  return outer.left <= inner.left && outer.top <= inner.top && outer.right >= inner.right && outer.bottom >= inner.bottom;
}

/** With a margin of half the pane on each side. */
function backdropAround(seen, pane, viewer) {
  const scale = viewer.camera.zoom * devicePixelRatio;
  const { width, height } = pane.context.canvas;
  const [across, down] = [width, height].map((pixels) => Math.floor(pixels / 2) / scale);
  const area = { left: seen.left - across, top: seen.top - down, right: seen.right + across, bottom: seen.bottom + down };
  const canvas = Object.assign(pane.backdrop?.canvas ?? document.createElement("canvas"), { width: 2 * width, height: 2 * height });
  pane.isCrowded = paintArea(canvas.getContext("2d"), area, pane, viewer) > CROWD;
  return { canvas, area };
}

function clear(context) {
  context.setTransform(1, 0, 0, 1, 0, 0);
  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
}

/** Returns how many cards and links it has painted. */
function paintArea(context, area, { graph, marks }, viewer) {
  const { camera, look } = viewer;
  const scale = camera.zoom * devicePixelRatio;
  clear(context);
  context.setTransform(scale, 0, 0, scale, -area.left * scale, -area.top * scale);
  const cards = graph.cardAreas.within(area);
  const links = graph.linkAreas.within(area);
  const badges = graph.badges.filter(({ y }) => y > area.top - 20 && y < area.bottom + 20);
  if (camera.zoom < DETAIL_FROM_ZOOM) paintSketch(context, cards, links, camera.zoom, look.colours, marks);
  else paintInDetail(context, { cards, links, badges }, marks, viewer);
  return cards.length + links.length;
}

function paintInDetail(context, { cards, links, badges }, marks, { frames, stencils, camera, look }) {
  const withText = camera.zoom >= TEXT_FROM_ZOOM;
  const paint = (figure, isLit = false) => {
    for (const number of figure.stencils) {
      for (const stroke of stencils[number]) {
        if (withText || !stroke.fine) paintStroke(context, stroke, figure, isLit ? look.lit : look);
      }
    }
  };
  const isTraced = (card) => !marks.traced || marks.traced.has(card);
  for (const frame of frames) paint(frame);
  for (const link of links) {
    context.globalAlpha = isTraced(link.source) && isTraced(link.target) ? 1 : FADED;
    paint(link, marks.tensors.has(link.tensor) || marks.selected.has(link.source) || marks.selected.has(link.target));
  }
  for (const card of cards) {
    context.globalAlpha = isTraced(card) ? 1 : FADED;
    if (marks.selected.has(card) || marks.highlighted.has(card)) paintStroke(context, halo(card, marks), card, look);
    paint(card, marks.tensors.has(card.tensor));
  }
  context.globalAlpha = 1;
  for (const badge of badges) paint(badge);
}

function halo(card, marks) {
  const thickness = marks.selected.has(card) ? 2 : marks.current.has(card) ? 1.2 : 0;
  const place = { x: -5, y: -5, width: card.w + 10, height: card.h + 10, radius: 9 };
  return { shape: "Rectangle", ...place, fill: "halo", outline: thickness && "accent", thickness };
}

/** From far away: straight lines and plain boxes, and no more of them than there are pixels. */
function paintSketch(context, cards, links, zoom, colours, marks) {
  const pixel = 1 / zoom;
  context.beginPath();
  for (const { source, target, curves } of links) {
    if (curves.length > 1 || target.y - source.foot < 3 * pixel) continue;
    context.moveTo(source.x + source.w / 2, source.y + source.h);
    context.lineTo(target.x + target.w / 2, target.y);
  }
  drawLine(context, colours.edge, pixel / 2);
  const covered = new Set();
  for (const card of cards) {
    const marked = marks.selected.has(card) || marks.highlighted.has(card);
    const cell = Math.round(card.y * zoom) * 65536 + Math.round(card.x * zoom);
    if (covered.has(cell) && !marked) continue;
    covered.add(cell);
    const faded = marks.traced && !marks.traced.has(card);
    const own = card.change ? colours[card.change] : (card.colour ?? colours.edge);
    context.fillStyle = marked ? colours.accent : faded ? colours.terminal : own;
    const least = (marked ? 5 : 1.5) * pixel;
    context.fillRect(card.x, card.y, Math.max(card.w, least), Math.max(card.h, least));
  }
}
