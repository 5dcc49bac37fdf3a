// The arena's chart in the app.

import { sender } from "../events.js";
import { ArenaChart } from "./chart.js";

const chart = new ArenaChart();

export default function mount(component) {
  const { data: [data], parentElement } = component;
  const send = sender(component);
  chart.onPick = (tensor) => send({ tensor });
  const isNew = chart.root.parentNode !== parentElement;
  if (isNew) parentElement.append(chart.root);
  chart.root.style.height = `${data.height}px`;
  chart.show(data, isNew);
}
