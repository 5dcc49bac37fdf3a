import { sender } from "../events.js";
import { showPanel } from "./panel.js";

export default function mount(component) {
  showPanel(component.parentElement, component.data[0], sender(component));
}
