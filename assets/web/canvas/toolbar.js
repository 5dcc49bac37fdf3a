// The row above the panes: search, tracing and zoom. Under it, the way out of a subgraph.

import { element } from "../dom.js";

export function toolbar(viewer) {
  const button = (label, title, onclick) => element("button", { title, "aria-label": title, onclick }, label);
  viewer.traceButtons = {
    ins: button("↑ Upstream", "Highlight what the selection depends on (U)", () => viewer.toggleTrace("ins")),
    outs: button("↓ Downstream", "Highlight what depends on the selection (D)", () => viewer.toggleTrace("outs")),
  };
  return element(
    "div",
    { class: "toolbar" },
    viewer.search.root,
    Object.values(viewer.traceButtons),
    button("−", "Zoom out (−, or Ctrl and the wheel)", () => viewer.zoom(0.8)),
    button("+", "Zoom in (+, or Ctrl and the wheel)", () => viewer.zoom(1.25)),
    button("Fit", "Show the whole graph (0)", () => viewer.fit()),
  );
}

export function breadcrumbs(trail, enter) {
  if (trail.length < 2) return [];
  return trail.flatMap(([key, title], index) =>
    index === trail.length - 1
      ? element("b", {}, title)
      : [element("button", { onclick: () => enter(key) }, title), "›"],
  );
}
