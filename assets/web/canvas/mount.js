// Streamlit calls this on every run, and with a new parent whenever the page above it changes. The
// viewer outlives all that. The picture and the pointer are mounted apart, so that a new selection
// does not resend the picture.

import { sender } from "../events.js";
import { Viewer } from "./viewer.js";

export default function mount(component) {
  const { data: [data], parentElement } = component;
  globalThis.passlensViewer ??= new Viewer();
  const viewer = globalThis.passlensViewer;
  if (data.pointer) return viewer.setPointer(data.pointer);
  viewer.send = sender(component);
  if (viewer.root.parentNode !== parentElement) parentElement.append(viewer.root);
  viewer.setPicture(data);
}
