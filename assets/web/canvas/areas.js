// Finds the things that overlap an area, without looking at all of them.

import { overlaps } from "./camera.js";

const BUNCH = 64;

export class Areas {
  /** Each entry is `{item, left, top, right, bottom}`. An item's entries stand together. */
  constructor(entries) {
    this.entries = entries;
    const fromTop = Uint32Array.from(entries.keys()).sort((a, b) => entries[a].top - entries[b].top);
    this.bunches = [];
    for (let start = 0; start < fromTop.length; start += BUNCH) {
      const numbers = fromTop.subarray(start, start + BUNCH);
      const bunch = { numbers, left: Infinity, top: entries[numbers[0]].top, right: -Infinity, bottom: -Infinity };
      for (const number of numbers) {
        bunch.left = Math.min(bunch.left, entries[number].left);
        bunch.right = Math.max(bunch.right, entries[number].right);
        bunch.bottom = Math.max(bunch.bottom, entries[number].bottom);
      }
      this.bunches.push(bunch);
    }
  }

  /** The items, in the order in which they were given. */
  within(area) {
    const found = [];
    for (const bunch of this.bunches) {
      if (!overlaps(area, bunch)) continue;
      for (const number of bunch.numbers) if (overlaps(area, this.entries[number])) found.push(number);
    }
    const items = Array.from(Uint32Array.from(found).sort(), (number) => this.entries[number].item);
    return items.filter((item, index) => item !== items[index - 1]);
  }
}
