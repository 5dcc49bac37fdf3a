// The picture of core/facts/arena_facts.py: a box for each tensor, in a plot that scrolls when zoomed.

import { element } from "../dom.js";

const LEGIBLE_STEP = 10; // pixels, to which a selection zooms in
const WIDEST_STEP = 120;
const NAMED_STEP = 28; // from which the nodes' names fit

const asPercent = (share) => `${100 * share}%`;

export class ArenaChart {
  constructor() {
    Object.assign(this, { data: null, lit: null, zoom: 1 });
    this.onPick = () => {}; // its holder sets this, to hear of a clicked tensor
    const onclick = ({ target }) => target.dataset.tensor !== undefined && this.onPick(target.dataset.tensor);
    this.plot = element("div", { class: "plot", onclick });
    this.band = element("div", { class: "band" });
    this.scroller = element("div", { class: "scroller" }, this.plot);
    this.axis = element("div", { class: "axis muted" });
    this.totals = element("div", { class: "totals" });
    this.note = element("div", { class: "muted" });
    const button = (label, text, factor) =>
      element("button", { "aria-label": label, title: label, onclick: () => this.zoomTo(this.zoom * factor) }, text);
    const buttons = [button("Wider steps", "+", 2), button("Narrower steps", "−", 0.5), button("All steps", "Fit", 0)];
    const aside = element("aside", {}, this.totals, this.note, element("div", { class: "zoom" }, buttons));
    this.root = element("section", { "aria-label": "Arena" }, this.axis, this.scroller, aside);
    this.scroller.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    new ResizeObserver(() => this.data && this.zoomTo(this.zoom)).observe(this.scroller);
  }

  /** `data` also has the tensors that are `lit` and the marked `step`. */
  show(data, isNew = false) {
    const old = this.data;
    this.data = data;
    if (old?.count !== data.count) this.zoom = 1;
    if (isNew || old?.subject !== data.subject) {
      this.draw(data);
      this.zoomTo(this.zoom);
      this.lit = null;
    }
    const bar = (share) => element("i", { style: `width:${asPercent(share)}` });
    const total = ([title, text, share]) => element("p", {}, `${title} `, element("b", {}, text), bar(share));
    this.totals.replaceChildren(...data.totals.map(total));
    this.note.textContent = data.note;
    this.light(data);
  }

  /** As on the canvas, Ctrl and the wheel zoom. */
  wheel(event) {
    if (!(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    const factor = Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100);
    this.zoomTo(this.zoom * factor, event.clientX - this.scroller.getBoundingClientRect().left);
  }

  /** What is at `x` stays there. */
  zoomTo(wanted, x = this.scroller.clientWidth / 2) {
    const { plot, scroller } = this;
    const fitted = scroller.clientWidth / this.data.count;
    const zoom = Math.max(1, Math.min(wanted, WIDEST_STEP / fitted));
    const left = ((scroller.scrollLeft + x) * zoom) / this.zoom - x;
    this.zoom = zoom;
    plot.style.width = asPercent(zoom);
    plot.classList.toggle("named", zoom * fitted >= NAMED_STEP);
    scroller.scrollLeft = left;
  }

  across(first, last) {
    const { count } = this.data;
    return `left:${asPercent(first / count)};width:${asPercent((last - first + 1) / count)}`;
  }

  draw({ boxes, steps, peak, axis }) {
    const drawn = boxes.map(([tensor, size, first, last, bottom, height], index) => {
      const style = `${this.across(first, last)};bottom:${asPercent(bottom)};height:${asPercent(height)}`;
      const look = `box shade${index % 3}${height < 0.07 ? " thin" : ""}`;
      const label = tensor.split("/").slice(-2).join("/");
      return element("div", { class: look, style, title: `${tensor}\n${size}`, "data-tensor": tensor }, label);
    });
    const names = steps.map((name, step) => element("span", { class: "step muted", style: this.across(step, step) }, name));
    const line = element("div", { class: "peak", style: `bottom:${asPercent(peak)}` });
    this.plot.replaceChildren(element("div", { class: "boxes" }, this.band, drawn, line), ...names);
    this.axis.replaceChildren(...axis.map((label) => element("span", {}, label)));
  }

  light({ lit, step }) {
    const { band, scroller } = this;
    const boxes = [...this.plot.querySelectorAll(".box")];
    const chosen = boxes.filter((box) => box.classList.toggle("lit", lit.includes(box.dataset.tensor)));
    band.hidden = step === null;
    band.style.cssText = this.across(step, step);
    const target = step === null ? chosen[0] : band;
    const [old, now] = [this.lit, JSON.stringify([lit, step])];
    this.lit = now;
    if (!target || old === now) return;
    if (target.offsetWidth < LEGIBLE_STEP / 2) this.zoomTo((LEGIBLE_STEP * this.data.count) / scroller.clientWidth);
    const left = target.offsetLeft - scroller.scrollLeft;
    if (left + target.offsetWidth < 0 || left > scroller.clientWidth) scroller.scrollLeft += left - scroller.clientWidth / 2;
  }
}
