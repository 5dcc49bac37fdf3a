// Draws the part of a graph that is in view, with what is selected or traced standing out.

import { overlaps, visibleArea } from "./camera.js";
import { drawLine, paintStroke } from "./strokes.js";

const TEXT_FROM_ZOOM = 0.36;
const DETAIL_FROM_ZOOM = 0.14;
const FADED = 0.22;

export function paintPane(pane, { frames, stencils, camera, look }) {
  const { context, graph, marks } = pane;
  const scale = camera.zoom * devicePixelRatio;
  const area = visibleArea(camera, pane);
  context.setTransform(1, 0, 0, 1, 0, 0);
  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
  context.setTransform(scale, 0, 0, scale, -area.left * scale, -area.top * scale);
  const cards = graph.cards.filter((card) => overlaps(area, card));
  const links = graph.links.filter((link) => overlaps(area, link));
  if (camera.zoom < DETAIL_FROM_ZOOM) return paintSketch(context, cards, links, camera.zoom, look.colours, marks);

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
  for (const badge of graph.badges) if (badge.y > area.top - 20 && badge.y < area.bottom + 20) paint(badge);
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
