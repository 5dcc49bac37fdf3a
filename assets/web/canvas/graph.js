// One pane's cards and links, indexed for drawing, hit testing and tracing.

import { Areas } from "./areas.js";

export class Graph {
  constructor({ title, cards, links, badges }) {
    Object.assign(this, { title, cards, links, badges });
    this.bySpot = new Map();
    this.byNode = new Map();
    for (const card of cards) {
      card.left = card.x;
      card.top = card.y;
      card.right = card.x + card.w;
      card.bottom = card.foot ?? card.y + card.h;
      card.ins = [];
      card.outs = [];
      this.bySpot.set(card.spot, card);
      for (const node of card.nodes ?? (card.kind === "node" ? [card.name] : [])) {
        this.byNode.set(node, card);
      }
    }
    for (const link of links) {
      link.source = cards[link.from];
      link.target = cards[link.to];
      link.source.outs.push(link);
      link.target.ins.push(link);
    }
    this.cardAreas = new Areas(cards.map((item) => ({ item, left: item.left, top: item.top, right: item.right, bottom: item.bottom })));
    this.linkAreas = new Areas(curveAreas(links));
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
    const card = this.cardAreas.within({ left: x, right: x, top: y, bottom: y })[0];
    if (card && y <= card.y + card.h) return { card };
    if (card && !card.outs.length) return card.tensor ? { tensor: card.tensor, source: card } : null;
    const isNear = (link) => link.curves.some((curve) => passesNear(curve, x - link.x, y - link.y, slack));
    const links = card ? card.outs : this.linkAreas.within(near).filter(isNear);
    return links.length ? { tensor: card?.tensor ?? links[0].tensor, links, source: links[0].source } : null;
  }
}

/** A cut link has a curve at each end. Thousands may share one, and the first of them draws it. */
function curveAreas(links) {
  const areas = [];
  const drawn = new Set();
  for (const link of links) {
    for (const curve of link.curves) {
      if (link.curves.length > 1) {
        const ends = [link.x + curve[0], link.y + curve[1], link.x + curve.at(-2), link.y + curve.at(-1)];
        const key = `${ends} ${curve === link.curves[0] ? link.tensor : ""}`;
        if (drawn.has(key)) continue;
        drawn.add(key);
      }
      const area = { item: link, left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
      for (let i = 0; i < curve.length; i += 2) {
        area.left = Math.min(area.left, link.x + curve[i]);
        area.right = Math.max(area.right, link.x + curve[i]);
        area.top = Math.min(area.top, link.y + curve[i + 1]);
        area.bottom = Math.max(area.bottom, link.y + curve[i + 1]);
      }
      areas.push(area);
    }
  }
  return areas;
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
