// The picture of components/arena.py: a box for each tensor, in a plot that scrolls when zoomed.

import { element } from "../dom.js";
import { sender } from "../events.js";

const LEGIBLE = 10; // pixels a step, to which a selection zooms in
const WIDEST = 120; // pixels a step
const NAMED_FROM = 28; // pixels a step, from which the nodes' names fit

const state = { subject: null, lit: null, data: null, zoom: 1, send: null };
const percent = (share) => `${100 * share}%`;

const plot = element("div", { class: "plot", onclick: pick });
const band = element("div", { class: "band" });
const scroller = element("div", { class: "scroller" }, plot);
const axis = element("div", { class: "axis muted" });
const totals = element("div", { class: "totals" });
const note = element("div", { class: "muted" });
const zoomButton = (label, text, factor) =>
  element("button", { "aria-label": label, title: label, onclick: () => zoomTo(state.zoom * factor) }, text);
const buttons = [zoomButton("Wider steps", "+", 2), zoomButton("Narrower steps", "−", 0.5), zoomButton("All steps", "Fit", 0)];
const root = element(
  "section",
  { "aria-label": "Arena" },
  axis,
  scroller,
  element("aside", {}, totals, note, element("div", { class: "zoom" }, buttons)),
);

scroller.addEventListener("wheel", wheel, { passive: false });
new ResizeObserver(() => state.data && zoomTo(state.zoom)).observe(scroller);

function pick(event) {
  const { tensor } = event.target.dataset;
  if (tensor !== undefined) state.send({ tensor });
}

/** As on the canvas, Ctrl and the wheel zoom. */
function wheel(event) {
  if (!(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  const factor = Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100);
  zoomTo(state.zoom * factor, event.clientX - scroller.getBoundingClientRect().left);
}

/** What is at `x` stays there. */
function zoomTo(wanted, x = scroller.clientWidth / 2) {
  const fitted = scroller.clientWidth / state.data.count;
  const zoom = Math.max(1, Math.min(wanted, WIDEST / fitted));
  const left = ((scroller.scrollLeft + x) * zoom) / state.zoom - x;
  state.zoom = zoom;
  plot.style.width = percent(zoom);
  plot.classList.toggle("named", zoom * fitted >= NAMED_FROM);
  scroller.scrollLeft = left;
}

function across(first, last) {
  return `left:${percent(first / state.data.count)};width:${percent((last - first + 1) / state.data.count)}`;
}

function draw({ boxes, steps, peak, axis: labels }) {
  const drawn = boxes.map(([tensor, size, first, last, bottom, height], index) => {
    const style = `${across(first, last)};bottom:${percent(bottom)};height:${percent(height)}`;
    const look = `box shade${index % 3}${height < 0.07 ? " thin" : ""}`;
    return element("div", { class: look, style, title: `${tensor}\n${size}`, "data-tensor": tensor }, tensor.split("/").slice(-2).join("/"));
  });
  const names = steps.map((name, step) => element("span", { class: "step muted", style: across(step, step) }, name));
  const line = element("div", { class: "peak", style: `bottom:${percent(peak)}` });
  plot.replaceChildren(element("div", { class: "boxes" }, band, drawn, line), ...names);
  axis.replaceChildren(...labels.map((label) => element("span", {}, label)));
}

function light({ lit, step }) {
  const boxes = [...plot.querySelectorAll(".box")];
  const chosen = boxes.filter((box) => box.classList.toggle("lit", lit.includes(box.dataset.tensor)));
  band.hidden = step === null;
  band.style.cssText = across(step, step);
  const target = step === null ? chosen[0] : band;
  const [old, now] = [state.lit, JSON.stringify([lit, step])];
  state.lit = now;
  if (!target || old === now) return;
  if (target.offsetWidth < LEGIBLE / 2) zoomTo((LEGIBLE * state.data.count) / scroller.clientWidth);
  const left = target.offsetLeft - scroller.scrollLeft;
  if (left + target.offsetWidth < 0 || left > scroller.clientWidth) scroller.scrollLeft += left - scroller.clientWidth / 2;
}

export default function mount(component) {
  const { data: [data], parentElement } = component;
  if (state.data?.count !== data.count) state.zoom = 1;
  Object.assign(state, { send: sender(component), data });
  const isNew = root.parentNode !== parentElement;
  if (isNew) parentElement.append(root);
  root.style.height = `${data.height}px`;
  if (isNew || state.subject !== data.subject) {
    draw(data);
    zoomTo(state.zoom);
    Object.assign(state, { subject: data.subject, lit: null });
  }
  const bar = (share) => element("i", { style: `width:${percent(share)}` });
  totals.replaceChildren(...data.totals.map(([title, text, share]) => element("p", {}, `${title} `, element("b", {}, text), bar(share))));
  note.textContent = data.note;
  light(data);
}
