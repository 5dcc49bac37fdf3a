// A model or a diff as core/report/atlas.py has packed it: its pictures, and its facts by name.

import { nestedPicture } from "./nesting.js";

export class Drawing {
  constructor(piece, number) {
    const { title, sides, twins, scopes } = piece(number);
    Object.assign(this, { piece, number, title, twins: new Map(twins), packed: new Map(scopes), scopes: new Map() });
    this.sides = sides.map(({ facts, changes }) => {
      const { nodes, tensors } = piece(facts);
      const byName = (entries) => new Map(entries.map(([name, number, operator]) => [name, { number, operator }]));
      return { node: byName(nodes), tensor: byName(tensors), changes: new Map(changes) };
    });
  }

  /** As the first side names it, or the main graph's if this drawing has no such scope. */
  scopeKey(wanted) {
    const key = this.packed.has(wanted) ? wanted : this.twins.get(wanted);
    return key ?? "";
  }

  scope(key) {
    if (!this.scopes.has(key)) this.scopes.set(key, new Scope(this.piece, this.piece(this.packed.get(key))));
    return this.scopes.get(key);
  }

  /** Of a "node" or a "tensor": its `blocks`, its `scope`, the node whose `card` shows it, and its `pane`. */
  facts(kind, name, pane = 1) {
    const panes = [Math.min(pane, this.sides.length - 1), ...this.sides.keys()];
    const found = panes.find((each) => this.sides[each][kind].has(name));
    if (found === undefined) return null;
    const side = this.sides[found];
    const facts = this.piece(side[kind].get(name).number);
    const blocks = facts.blocks.map((block) => (typeof block === "number" ? this.piece(block) : block));
    // A node's facts serve every diff, and only this one knows what happened to it.
    if (kind === "node" && side.changes.has(name)) blocks[0].note += ` (${side.changes.get(name)})`;
    return { ...facts, blocks, pane: found };
  }

  searchable(key) {
    const all = (kind) => [...new Map(this.sides.flatMap((side) => [...side[kind]]))];
    this.names ??= [
      ...all("node").filter(([, { operator }]) => operator !== "Constant").map(([name, { operator }]) => ["node", name, operator]),
      ...all("tensor").map(([name]) => ["tensor", name, ""]),
    ];
    return [...[...this.scope(key).about.keys()].map((block) => ["block", block, ""]), ...this.names];
  }
}

/** The main graph, a subgraph or a function. */
class Scope {
  constructor(piece, { trail, opened, flat, levels, about }) {
    Object.assign(this, { piece, trail, flat, opened: new Set(opened), about: new Map(about) });
    this.levels = new Map(levels.map(([block, number]) => [block, piece(number)]));
    this.homes = { node: new Map(), block: new Map() };
    for (const [block, { cards }] of this.levels) {
      for (const card of cards) {
        for (const name of (card.kind === "node" && card.nodes) || [card.name]) this.homes[card.kind]?.set(name, block);
      }
    }
  }

  /** The blocks around a "node" or a "block", from the innermost out. */
  around(kind, name) {
    const home = this.homes[kind].get(name);
    return home ? [home, ...this.around("block", home)] : [];
  }

  members(block) {
    const { cards } = this.levels.get(this.homes.block.get(block));
    return cards.find((card) => card.kind === "block" && card.name === block).nodes;
  }

  picture(open) {
    const isFlat = this.flat !== null && open.size === this.about.size;
    return isFlat ? this.piece(this.flat) : nestedPicture(this.levels, (block) => open.has(block));
  }
}
