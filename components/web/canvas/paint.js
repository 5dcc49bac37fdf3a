// Draws the part of a graph that is in view. core/drawing/strokes.py draws the same for export.

const TEXT_FROM_ZOOM = 0.36;
const DETAIL_FROM_ZOOM = 0.14;
const FADED = 0.22;

/** `look` holds the theme's colours, the metrics and the font; `marks` says what stands out. */
function paintPane(pane, frames, camera, look, marks) {
  const { context, graph } = pane;
  const scale = camera.zoom * devicePixelRatio;
  const area = visibleArea(camera, pane);
  context.setTransform(1, 0, 0, 1, 0, 0);
  context.clearRect(0, 0, context.canvas.width, context.canvas.height);
  context.setTransform(scale, 0, 0, scale, -area.left * scale, -area.top * scale);
  context.textBaseline = "middle";
  const cards = graph.cards.filter((card) => overlaps(area, card));
  const links = graph.links.filter((link) => overlaps(area, link));
  if (camera.zoom < DETAIL_FROM_ZOOM) return paintSketch(context, cards, links, camera.zoom, look, marks);

  const withText = camera.zoom >= TEXT_FROM_ZOOM;
  for (const frame of frames) paintFrame(context, frame, look, withText);
  for (const link of links) {
    const traced = !marks.traced || (marks.traced.has(link.source) && marks.traced.has(link.target));
    context.globalAlpha = traced ? 1 : FADED;
    const lit = marks.tensors.has(link.tensor) || marks.selected.has(link.source) || marks.selected.has(link.target);
    paintLink(context, link, look, lit);
  }
  for (const card of cards) {
    context.globalAlpha = !marks.traced || marks.traced.has(card) ? 1 : FADED;
    paintStem(context, card, look, withText, marks.tensors.has(card.tensor));
    paintHalo(context, card, look, marks);
    paintCard(context, card, look, withText);
  }
  context.globalAlpha = 1;
  for (const link of links) if (link.badge && withText) paintBadge(context, link, look);
}

function paintBadge(context, { badge, badgeAt: [x, y] }, look) {
  context.font = look.rowFont;
  const width = context.measureText(badge).width + 10;
  box(context, x - width / 2, y - 9, width, 13, 6, look.badge);
  write(context, badge, x, y - 2, { font: look.rowFont, colour: "#ffffff", align: "center" });
}

function colourOf(card, look) {
  return card.change ? look[card.change] : (card.colour ?? look.edge);
}

/** From far away: straight lines and plain boxes, and no more of them than there are pixels. */
function paintSketch(context, cards, links, zoom, look, marks) {
  const pixel = 1 / zoom;
  context.beginPath();
  for (const { source, target, curves } of links) {
    if (curves.length > 1 || target.y - source.foot < 3 * pixel) continue;
    context.moveTo(source.x + source.w / 2, source.y + source.h);
    context.lineTo(target.x + target.w / 2, target.y);
  }
  stroke(context, look.edge, pixel / 2);
  const covered = new Set();
  for (const card of cards) {
    const marked = marks.selected.has(card) || marks.highlighted.has(card);
    const cell = Math.round(card.y * zoom) * 65536 + Math.round(card.x * zoom);
    if (covered.has(cell) && !marked) continue;
    covered.add(cell);
    const faded = marks.traced && !marks.traced.has(card);
    context.fillStyle = marked ? look.accent : faded ? look.terminal : colourOf(card, look);
    const least = (marked ? 5 : 1.5) * pixel;
    context.fillRect(card.x, card.y, Math.max(card.w, least), Math.max(card.h, least));
  }
}

function stroke(context, colour, width, dashes = []) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.setLineDash(dashes);
  context.stroke();
}

function box(context, x, y, width, height, radius, fill) {
  context.beginPath();
  context.roundRect(x, y, width, height, radius);
  context.fillStyle = fill;
  context.fill();
}

function write(context, text, x, y, { font, colour, align = "left", most }) {
  context.font = font;
  context.fillStyle = colour;
  context.textAlign = align;
  context.fillText(text, x, y, most);
}

function paintFrame(context, frame, look, withText) {
  box(context, frame.x, frame.y, frame.w, frame.h, 8, look.frame);
  stroke(context, look.border, 1);
  const style = { font: look.titleFont, colour: look.muted, most: frame.w - 16 };
  if (withText) write(context, `⊟ ${frame.title}`, frame.x + 8, frame.y + 12, style);
}

function paintLink(context, link, look, lit) {
  const colour = lit ? look.accent : look.edge;
  context.beginPath();
  for (const curve of link.curves) {
    context.moveTo(curve[0], curve[1]);
    for (let i = 2; i < curve.length; i += 6) context.bezierCurveTo(...curve.slice(i, i + 6));
  }
  stroke(context, colour, lit ? 1.8 : 1.1, link.captured ? [5, 3] : []);
  const [fromX, fromY, x, y] = link.curves.at(-1).slice(-4);
  const angle = Math.atan2(y - fromY, x - fromX);
  context.beginPath();
  context.moveTo(x, y);
  for (const side of [-0.45, 0.45]) {
    context.lineTo(x - 7 * Math.cos(angle + side), y - 7 * Math.sin(angle + side));
  }
  context.fillStyle = colour;
  context.fill();
}

/** The first stretch of a card's outgoing edges, with the tensor's shape on it. */
function paintStem(context, card, look, withText, lit) {
  const x = card.x + card.w / 2;
  const top = card.y + card.h;
  if (card.outs.length) {
    context.beginPath();
    context.moveTo(x, top);
    context.lineTo(x, card.foot + 1);
    stroke(context, lit ? look.accent : look.edge, lit ? 1.8 : 1.1);
  }
  if (!card.label || !withText) return;
  context.font = look.rowFont;
  const width = context.measureText(card.label).width + 8;
  box(context, x - width / 2, top + 6, width, 14, 7, look.background);
  const colour = lit ? look.accent : look.muted;
  write(context, card.label, x, top + 13.5, { font: look.rowFont, colour, align: "center" });
}

function paintHalo(context, card, look, marks) {
  const selected = marks.selected.has(card);
  if (!selected && !marks.highlighted.has(card)) return;
  box(context, card.x - 5, card.y - 5, card.w + 10, card.h + 10, 9, `${look.accent}33`);
  if (selected || marks.current.has(card)) stroke(context, look.accent, selected ? 2 : 1.2);
}

function paintCard(context, card, look, withText) {
  const { x, y, w, h } = card;
  const { header, radius } = look.metrics;
  if (card.kind === "block") {
    box(context, x + 3, y + 3, w, h, radius, look.card);
    stroke(context, look.border, 1);
  }
  const corner = card.colour ? radius : 10;
  box(context, x, y, w, h, corner, card.colour ? look.card : look.terminal);
  if (card.change) box(context, x, y, w, h, corner, `${look[card.change]}24`);
  if (card.colour) box(context, x, y, w, header, [radius, radius, 0, 0], card.colour);
  context.beginPath();
  context.roundRect(x, y, w, h, corner);
  const dashes = card.kind === "gap" || card.kind === "capture" ? [4, 3] : [];
  stroke(context, card.change ? look[card.change] : look.border, card.change ? 2.2 : 1, dashes);
  if (withText) paintCardText(context, card, look);
  if (card.change) {
    box(context, x - 9, y - 9, 17, 17, 9, look[card.change]);
    const style = { font: look.signFont, colour: look.background, align: "center" };
    write(context, look.signs[card.change], x - 0.5, y, style);
  }
}

function paintCardText(context, card, look) {
  const { x, y, w, h } = card;
  const { header, row, padding } = look.metrics;
  const most = w - 2 * padding;
  const font = look.rowFont;
  if (!card.colour) {
    const plain = card.kind === "stub" || card.kind === "gap";
    const style = { font: plain ? font : look.titleFont, colour: plain ? look.muted : look.text, align: "center", most };
    write(context, card.title, x + w / 2, y + Math.min(h, header) / 2 + 1, style);
  } else {
    const style = { font: look.titleFont, colour: "#ffffff", most };
    write(context, card.title, x + padding + 2, y + header / 2 + 1, style);
    if (card.kind === "block") write(context, "⊞", x + w - 6, y + header / 2 + 1, { ...style, align: "right" });
  }
  (card.rows ?? []).forEach(([role, text], index) => {
    const middle = y + header + (card.colour ? 2 : -1) + row * (index + 0.5);
    const [left, align] = card.colour ? [x + padding, "left"] : [x + w / 2, "center"];
    write(context, role, left, middle, { font, colour: look.muted, align, most });
    write(context, text, x + w - padding, middle, { font, colour: look.text, align: "right", most });
  });
}
