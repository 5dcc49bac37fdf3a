// One pane's cards and links, indexed for drawing, hit testing and tracing.

import { areaAround, overlaps } from "./camera.js";

export class Graph {
  constructor({ title, cards, links, badges }) {
    Object.assign(this, { title, cards, links, badges });
    this.bySpot = new Map(cards.map((card) => [card.spot, card]));
    this.byNode = new Map();
    for (const card of cards) {
      Object.assign(card, areaAround([card]), { ins: [], outs: [] });
      for (const node of card.nodes ?? (card.kind === "node" ? [card.name] : [])) {
        this.byNode.set(node, card);
      }
    }
    for (const link of links) {
      link.source = cards[link.from];
      link.target = cards[link.to];
      link.source.outs.push(link);
      link.target.ins.push(link);
      const numbers = link.curves.flat();
      const xs = numbers.filter((_, i) => i % 2 === 0);
      const ys = numbers.filter((_, i) => i % 2 === 1);
      link.left = link.x + Math.min(...xs);
      link.right = link.x + Math.max(...xs);
      link.top = link.y + Math.min(...ys);
      link.bottom = link.y + Math.max(...ys);
    }
  }

  /** The cards that stand for a selection: `{kind: "node" | "tensor" | "block", names}`. */
  cardsOf({ kind, names }) {
    if (kind === "node") return names.map((name) => this.byNode.get(name)).filter(Boolean);
    const wanted = new Set(names);
    if (kind === "block") return this.cards.filter((c) => c.kind === "block" && wanted.has(c.name));
    const makes = (card) =>
      wanted.has(card.tensor) || card.outs.some((link) => wanted.has(link.tensor));
    return this.cards.filter((card) => makes(card) || (card.kind === "output" && wanted.has(card.name)));
  }

  /** Everything that the cards depend on ("ins"), or that depends on them ("outs"). */
  trace(cards, direction) {
    const reached = new Set(cards);
    for (const card of reached) {
      for (const link of card[direction]) reached.add(direction === "ins" ? link.source : link.target);
    }
    return reached;
  }

  /** What lies under a point: `{card}`, `{tensor, links}` or null. */
  hit({ x, y }, slack) {
    const near = { left: x - slack, right: x + slack, top: y - slack, bottom: y + slack };
    const card = this.cards.find((c) => x >= c.left && x <= c.right && y >= c.top && y <= c.bottom);
    if (card && y <= card.y + card.h) return { card };
    if (card && !card.outs.length) return card.tensor ? { tensor: card.tensor, source: card } : null;
    const isNear = (link) =>
      overlaps(near, link) && link.curves.some((curve) => passesNear(curve, x - link.x, y - link.y, slack));
    const links = card ? card.outs : this.links.filter(isNear);
    return links.length ? { tensor: card?.tensor ?? links[0].tensor, links, source: links[0].source } : null;
  }
}

function passesNear(curve, x, y, slack) {
  for (let i = 0; i + 7 < curve.length; i += 6) {
    const length = Math.hypot(curve[i + 6] - curve[i], curve[i + 7] - curve[i + 1]);
    const steps = Math.ceil((2 * length) / slack) + 1;
    for (let step = 0; step <= steps; step++) {
      const t = step / steps;
      const s = 1 - t;
      const at = (k) =>
        s * s * s * curve[k] + 3 * s * t * (s * curve[k + 2] + t * curve[k + 4]) + t * t * t * curve[k + 6];
      if (Math.hypot(at(i) - x, at(i + 1) - y) <= slack) return true;
    }
  }
  return false;
}
