// Streamlit calls this on every run, and with a new parent whenever the page above it changes. The
// viewer outlives all that. The picture and the pointer are mounted apart, so that a new selection
// does not resend the picture.

import { sender } from "../events.js";
import { Viewer } from "./viewer.js";

// For a moment the old parent and the new one both exist, and Streamlit calls them in any order. If
// the viewer goes down with the old one, it moves to the other.
const components = new Map(); // by parent

export default function mount(component) {
  const { data: [data], parentElement } = component;
  globalThis.passlensViewer ??= new Viewer();
  const viewer = globalThis.passlensViewer;
  if (data.pointer) return viewer.setPointer(data.pointer);
  components.set(parentElement, component);
  if (parentElement.isConnected) showIn(component, viewer);
  return () => setTimeout(keepOnPage, 0, viewer);
}

function showIn(component, viewer) {
  const { data: [data], parentElement } = component;
  viewer.send = sender(component);
  if (viewer.root.parentNode !== parentElement) parentElement.append(viewer.root);
  viewer.setPicture(data);
}

function keepOnPage(viewer) {
  for (const parent of components.keys()) if (!parent.isConnected) components.delete(parent);
  if (!viewer.root.isConnected && components.size) showIn([...components.values()].at(-1), viewer);
}
