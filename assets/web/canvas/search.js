// Finds blocks and tensors by name, and nodes by id or operator, in every block and subgraph.

import { element } from "../dom.js";
import { bestMatches, spaced } from "./ranking.js";

const MOST_RESULTS = 50;

export class Search {
  constructor(choose) {
    this.entries = [];
    this.found = [];
    this.active = 0;
    this.choose = choose;
    this.input = element("input", {
      type: "search",
      placeholder: "Find a node, block or tensor",
      "aria-label": "Search the graph",
      oninput: () => this.update(),
      onfocus: () => this.update(),
      onblur: () => (this.list.hidden = true),
      onkeydown: (event) => this.press(event),
    });
    this.list = element("div", { class: "results", role: "listbox", hidden: true });
    this.root = element("div", { class: "search" }, this.input, this.list);
  }

  /** Each entry is [kind, name, operator]. */
  setEntries(entries) {
    this.entries = entries.map(([kind, name, operator]) => ({ kind, name, operator }));
  }

  update() {
    // Not before the first search, which the first picture should not wait for.
    for (const entry of this.entries) entry.words ??= spaced(`${entry.name} ${entry.operator}`);
    const all = bestMatches(this.entries, this.input.value);
    this.total = all.length;
    this.found = all.slice(0, MOST_RESULTS);
    this.active = 0;
    this.render();
  }

  render() {
    const rows = this.found.map((entry, index) =>
      element(
        "div",
        { role: "option", "aria-selected": String(index === this.active), onmousedown: () => this.pick(entry) },
        element("b", {}, entry.operator || entry.kind),
        element("span", {}, entry.name),
      ),
    );
    const count = this.total > rows.length ? `The first ${rows.length} of ${this.total}` : `${this.total} found`;
    this.list.replaceChildren(element("div", { class: "muted count" }, count), ...rows);
    this.list.hidden = !this.input.value.trim();
    rows[this.active]?.scrollIntoView({ block: "nearest" });
  }

  press(event) {
    event.stopPropagation(); // Streamlit has single-key shortcuts of its own
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && this.found.length) {
      event.preventDefault();
      this.active = (this.active + step + this.found.length) % this.found.length;
      this.render();
    } else if (event.key === "Enter" && this.found.length) this.pick(this.found[this.active]);
    else if (event.key === "Escape") this.input.blur();
  }

  pick(entry) {
    this.list.hidden = true;
    this.choose(entry);
  }
}
