// Puts the levels of core/drawing/levels.py together into one picture, with any blocks open.
//
// Until the end, a link holds its `source` and `target` cards, and its curves hold [x, y] points
// in the picture's own coordinates.

import { areaAround } from "../canvas/camera.js";
import { parting, stretching } from "./stretch.js";

const FRAME_INSET = { side: 12, top: 32, bottom: 8 };
const ROOM_AROUND_FRAME = 16;
const PICTURE_MARGIN = 16;
const LONGEST_HOP = 70; // from one rank to the next

/** `levels` is a Map by block, with the top level under "". */
export function nestedPicture(levels, isOpen) {
  const whole = nest(levels, "", isOpen);
  const links = withoutFalseChanges(whole.links);
  leadStubs(links);
  const cards = whole.cards.filter((card) => card.kind !== "stub" || card.jumps.length);
  const numbers = new Map(cards.map((card, number) => [card, number]));
  const { left, top, right, bottom } = areaOf({ ...whole, links });
  return {
    panes: [{ cards, links: links.map((link) => forCanvas(link, numbers)), badges: [] }],
    frames: whole.frames,
    extent: [left - PICTURE_MARGIN, top - PICTURE_MARGIN, right + PICTURE_MARGIN, bottom + PICTURE_MARGIN],
  };
}

function nest(levels, block, isOpen) {
  const level = levels.get(block);
  const cards = level.cards.map((card) => ({ ...card, ...(card.jumps && { jumps: [] }) }));
  const open = cards.filter((card) => card.kind === "block" && isOpen(card.name));
  const insides = new Map(open.map((card) => [card, framed(nest(levels, card.name, isOpen), levels.get(card.name))]));
  const room = (card, side) => insides.get(card).frames[0][side] + ROOM_AROUND_FRAME;
  const alongX = parting(open.map((card) => [card.x, card.x + card.w, room(card, "w")]));
  const alongY = stretching(open.map((card) => [card.y, card.foot, room(card, "h") + ROOM_AROUND_FRAME]));

  const shifts = new Map(); // each card, or its frame, goes to the middle of what its place has become
  for (const card of cards) {
    const inside = insides.get(card);
    const { x, y, w, foot } = inside?.frames[0] ?? card;
    const middle = inside ? (alongX(card.x) + alongX(card.x + card.w)) / 2 : alongX(x + w / 2);
    const dx = middle - (x + w / 2);
    const dy = (alongY(card.y) + alongY(card.foot)) / 2 - (y + foot) / 2;
    shifts.set(card, [dx, dy]);
    translate(inside ?? { cards: [card], frames: [], links: [] }, dx, dy);
  }

  const stretched = ([x, y]) => [alongX(x), alongY(y)];
  const place = { cards, bySpot: new Map(cards.map((card) => [card.spot, card])), insides, shifts, stretched };
  const isPort = (card) => card.kind === "port";
  const within = (inside) => inside.links.filter((link) => !isPort(link.source) && !isPort(link.target));
  return {
    cards: cards.flatMap((card) => insides.get(card)?.cards ?? card).filter((card) => !isPort(card)),
    frames: [...insides.values()].flatMap((inside) => inside.frames),
    links: [...level.links.flatMap((link) => throughPorts(link, place)), ...[...insides.values()].flatMap(within)],
  };
}

/** With its frame first among the frames, and its links that come in and go out by what they carry. */
function framed(inside, level) {
  const { left, right } = areaOf(inside);
  const { top, bottom } = areaAround([...inside.cards, ...inside.frames]);
  const [x, y, foot] = [left - FRAME_INSET.side, top - FRAME_INSET.top, bottom + FRAME_INSET.bottom];
  const w = Math.max(right + FRAME_INSET.side - x, level.frame.w);
  const byPort = (end) => Map.groupBy(inside.links.filter((link) => link[end].kind === "port"), carried);
  const frames = [{ ...level.frame, x, y, w, h: foot - y, foot }, ...inside.frames];
  return { ...inside, frames, entering: byPort("source"), leaving: byPort("target") };
}

function carried({ maker, tensor }) {
  return JSON.stringify([maker, tensor]);
}

function areaOf({ cards, frames, links }) {
  const points = links.flatMap((link) => link.curves.flat()).map(([x, y]) => ({ x, y, w: 0, h: 0 }));
  return areaAround([...cards, ...frames, ...points]);
}

function translate({ cards, frames, links }, dx, dy) {
  for (const box of [...cards, ...frames]) Object.assign(box, { x: box.x + dx, y: box.y + dy, foot: box.foot + dy });
  for (const link of links) link.curves = link.curves.map((curve) => curve.map(([x, y]) => [x + dx, y + dy]));
}

/** A link of this level, joined to where it starts and to each place where it ends in an open block. */
function throughPorts(link, { cards, bySpot, insides, shifts, stretched }) {
  const [source, target] = [cards[link.from], cards[link.to]];
  const stubs = (link.stubs ?? []).map((spot) => bySpot.get(spot));
  const ends = [source, ...stubs, target]; // two for each curve
  const [head] = insides.get(source)?.leaving.get(carried(link)) ?? [];
  const tails = insides.get(target)?.entering.get(carried(link)) ?? [undefined];
  return tails.map((tail) => {
    const ports = new Map([[source, head?.curves.at(-1).at(-1)], [target, tail?.curves[0][0]]]);
    const moved = (card, [x, y]) => ports.get(card) ?? [x + shifts.get(card)[0], y + shifts.get(card)[1]];
    const curves = link.curves.map((numbers, index) => {
      const points = Array.from({ length: numbers.length / 2 }, (_, i) => [link.x + numbers[2 * i], link.y + numbers[2 * i + 1]]);
      return rerouted(points, moved(ends[2 * index], points[0]), moved(ends[2 * index + 1], points.at(-1)), stretched);
    });
    return [head, { ...link, source, target, stubs, curves }, tail].filter(Boolean).reduce(chained);
  });
}

/** The curve between new ends. From a card beside an open block, it first runs straight past that. */
function rerouted(points, start, end, stretched) {
  const clearOf = ([x, y], old) => (Math.abs(stretched(old)[1] - y) > LONGEST_HOP ? [x, stretched(old)[1]] : null);
  const [below, above] = [clearOf(start, points[0]), clearOf(end, points.at(-1))];
  const middle = points.slice(2, -2).map(stretched);
  const handle = (old, oldHandle, [x, y]) => [x + oldHandle[0] - old[0], y + oldHandle[1] - old[1]];
  const leaving = below ? [start, start, below, below] : [start];
  const arriving = above ? [above, above, end, end] : [end];
  const handles = [handle(points[0], points[1], leaving.at(-1)), handle(points.at(-1), points.at(-2), arriving[0])];
  return [...leaving, handles[0], ...middle, handles[1], ...arriving];
}

/** It looks as its last part does, which has the arrow. */
function chained(first, second) {
  const [upper, lower] = [first.curves.at(-1), second.curves[0]];
  // A short hop to a port and another one back from it would be a zigzag.
  const isShort = lower[3][1] - upper.at(-4)[1] < 2 * LONGEST_HOP;
  const joint = isShort ? [...upper.slice(0, -2), ...lower.slice(2)] : [...upper, ...lower.slice(1)];
  const curves = [...first.curves.slice(0, -1), joint, ...second.curves.slice(1)];
  return { ...second, source: first.source, stubs: [...first.stubs, ...second.stubs], curves };
}

/** Two cards that are joined both before and after get a plain link, whatever changed inside them. */
function withoutFalseChanges(links) {
  const byEnds = Map.groupBy(links, ({ source, target }) => JSON.stringify([source.spot, target.spot]));
  return [...byEnds.values()].flatMap((same) => {
    if (same.every((link) => link.change === same[0].change)) return same;
    return same.filter((link) => link.change !== "removed").map((link) => ({ ...link, stencils: link.unchanged ?? link.stencils }));
  });
}

/** The stubs of a link come in pairs: one that leads down to its target, and one back up. */
function leadStubs(links) {
  for (const { stubs, source, target } of links) {
    for (const [index, stub] of stubs.entries()) {
      const { spot } = index % 2 ? source : target;
      if (!stub.jumps.includes(spot)) stub.jumps.push(spot);
    }
  }
}

function forCanvas({ source, target, tensor, label, aside, stencils, curves }, numbers) {
  const [x, y] = curves.at(-1).at(-1);
  const fromTip = curves.map((curve) => curve.flatMap((point) => [point[0] - x, point[1] - y]));
  return { from: numbers.get(source), to: numbers.get(target), tensor, label, aside, stencils, x, y, curves: fromTip };
}
