// The controls of components/stepper.py. They count by themselves, so that fast clicks add up.

import { element } from "../dom.js";
import { sender } from "../events.js";

const state = { number: 0, count: 0, asked: 0, send: null }; // `asked` numbers the last event

function goTo(number) {
  state.number = field.value = number;
  state.asked = state.send({ number });
}

function stepButton(label, text, by) {
  const onclick = () => goTo(((state.number - 1 + by + state.count) % state.count) + 1);
  return element("button", { "aria-label": label, onclick }, text);
}

function typed() {
  const number = Math.min(Math.max(Math.round(field.valueAsNumber), 1), state.count);
  if (Number.isNaN(number)) field.value = state.number;
  else goTo(number);
}

const field = element("input", { type: "number", min: 1, onchange: typed, onfocus: () => field.select() });
const controls = element("fieldset", {}, stepButton("Previous", "‹ Previous", -1), field, stepButton("Next", "Next ›", 1));

export default function mount(component) {
  const { data: [{ noun, number, count, handled }], parentElement } = component;
  Object.assign(state, { count, send: sender(component) });
  // A run that brings the same number must not wipe out one that is being typed.
  if (handled >= state.asked && number !== state.number) state.number = field.value = number;
  if (!count) [state.number, field.value] = [0, ""];
  field.max = count;
  field.title = field.ariaLabel = `Go to ${noun.toLowerCase()}`;
  controls.disabled = count < 2;
  if (controls.parentNode !== parentElement) parentElement.append(controls);
}
