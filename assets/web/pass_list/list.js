// What the pass list remembers between runs: the clicks that Python has yet to answer, the search,
// and the layout, which holds still while the user is aiming at it.

import { element, show } from "../dom.js";
import { catalogue, goals, pipeline } from "./sections.js";

const HOLD_MILLISECONDS = 1200;

export class PassList {
  constructor() {
    this.wishes = []; // events that are not yet answered, each with its number
    this.touched = new Set(); // the passes that were switched here
    this.unfolded = new Set();
    this.inOrder = false;
    this.heldUntil = 0;
    this.search = element("input", {
      type: "search",
      placeholder: "Find a pass to add",
      "aria-label": "Find a pass",
      oninput: () => this.draw(),
    });
    this.parts = [element("div"), element("div"), element("div")];
    const [top, middle, bottom] = this.parts;
    this.root = element("div", { class: "pass-list" }, top, middle, this.search, bottom);
    this.root.onpointermove = () => this.layout !== this.data.layout && this.hold();
    this.root.onpointerleave = () => {
      this.heldUntil = 0;
      if (this.layout !== this.data.layout) this.draw();
    };
  }

  setData(data) {
    this.data = data;
    const unanswered = this.wishes.filter(({ number }) => number > data.handled);
    if (unanswered.length < this.wishes.length && this.heldUntil) this.hold();
    this.wishes = unanswered;
    this.rows = new Map(data.rows.map((row) => [row.id, row]));
    this.draw();
  }

  /** Sends an event, and shows it as done until the answer is in. */
  wish(event) {
    this.wishes.push({ ...event, number: this.send(event) });
    if (event.type === "switch") this.touched.add(event.id);
    // Rows that moved under the pointer would take clicks that were meant for others.
    if (event.type === "switch" && this.root.matches(":hover")) this.hold();
    else this.heldUntil = 0;
    this.draw();
  }

  hold() {
    this.heldUntil = performance.now() + HOLD_MILLISECONDS;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.draw(), HOLD_MILLISECONDS + 20);
  }

  lastWish(type, id) {
    return this.wishes.findLast((wish) => wish.type === type && wish.id === id);
  }

  /** The rows that still exist. */
  rowsOf(ids) {
    return ids.flatMap((id) => this.rows.get(id) ?? []);
  }

  draw() {
    if (!this.layout || (!this.wishes.length && performance.now() >= this.heldUntil)) {
      this.layout = this.data.layout;
      this.heldUntil = 0;
      // A pass that the user has just ticked, or has set up, should not vanish into the fold.
      this.outOfFold = this.layout.idle.filter((id) => this.touched.has(id) || this.rows.get(id).own);
    }
    this.root.setAttribute("aria-busy", this.wishes.length > 0);
    // The keyboard's focus follows a row from one part to another, or to the fold that took it.
    const focused = this.root.querySelector(":focus-visible")?.dataset.focus;
    for (const [index, section] of [goals, pipeline, catalogue].entries()) {
      show(this.parts[index], "passes", element("div", {}, section(this)));
    }
    if (focused && !this.root.matches(":focus-within")) {
      const places = [CSS.escape(focused), "fold idle", "order"].map((key) => this.root.querySelector(`[data-focus="${key}"]`));
      places.find((place) => place?.checkVisibility())?.focus();
    }
  }
}
