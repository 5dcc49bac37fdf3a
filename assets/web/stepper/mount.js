import { sender } from "../events.js";
import { Stepper } from "./stepper.js";

let send = null;
let asked = 0; // the number of the last event
const stepper = new Stepper((number) => (asked = send({ number })));

export default function mount(component) {
  const { data: [{ noun, number, count, handled }], parentElement } = component;
  send = sender(component);
  // Until Python has heard of the last click, its number is behind.
  stepper.set({ noun, count, number: handled >= asked ? number : stepper.number });
  if (stepper.root.parentNode !== parentElement) parentElement.append(stepper.root);
}
