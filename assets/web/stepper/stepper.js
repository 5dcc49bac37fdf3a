// Previous, next or any number. The controls count by themselves, so that fast clicks add up.

import { element } from "../dom.js";

export class Stepper {
  /** `go` gets the number, which counts from 1. Both ends wrap around. */
  constructor(go) {
    Object.assign(this, { go, number: 0, count: 0 });
    const button = (label, text, by) => {
      const onclick = () => this.goTo(this.number + by < 1 ? this.count : ((this.number + by - 1) % this.count) + 1);
      return element("button", { "aria-label": label, onclick }, text);
    };
    const events = { onchange: () => this.typed(), onfocus: () => this.field.select() };
    this.field = element("input", { type: "number", min: 1, ...events });
    this.root = element("fieldset", {}, button("Previous", "‹ Previous", -1), this.field, button("Next", "Next ›", 1));
  }

  set({ noun, number, count }) {
    // The same number again must not wipe out one that is being typed.
    if (number !== this.number) [this.number, this.field.value] = [number, number || ""];
    if (!count) [this.number, this.field.value] = [0, ""];
    this.count = this.field.max = count;
    this.field.title = this.field.ariaLabel = `Go to ${noun.toLowerCase()}`;
    this.root.disabled = count < (this.number ? 2 : 1);
  }

  goTo(number) {
    this.number = this.field.value = number;
    this.go(number);
  }

  typed() {
    const number = Math.min(Math.max(Math.round(this.field.valueAsNumber), 1), this.count);
    if (Number.isNaN(number)) this.field.value = this.number || "";
    else this.goTo(number);
  }
}
