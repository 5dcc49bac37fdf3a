// Renders the blocks of core/facts/panel.py.

import { element, show } from "../dom.js";
import { heatMap, histogram } from "./charts.js";
import { form, keepDraftsOf } from "./forms.js";
import { pointAt } from "./quotes.js";

const unfolded = new Set(); // the titles of the sections that the reader has opened

/** `data` has the `blocks`, a `label` and a lesson's `quotes`. `send` gets each clicked link's event. */
export function showPanel(parent, data, send) {
  const inline = (part) => {
    if (typeof part === "string") return part;
    if (Array.isArray(part)) return part.map(inline);
    const title = part.event.type === "find" && part.event.name; // the text may be shortened
    const onclick = (event) => {
      event.preventDefault();
      send(part.event);
    };
    // An anchor, since a button cannot wrap with the text around it.
    return element("a", { class: "link", role: "button", href: "#", title, onclick }, part.text);
  };
  const makers = {
    title: ({ text, note }) =>
      element("header", {}, element("h3", {}, text), element("div", { class: "muted" }, note)),
    heading: ({ text }) => element("h4", { class: "muted" }, text),
    text: ({ parts, tone }) => element("p", { class: tone }, inline(parts)),
    code: ({ text }) => element("pre", {}, text),
    diff: ({ text }) => {
      const line = (text) => element("div", { class: { "+": "good", "-": "bad" }[text[0]] ?? "muted" }, text);
      return element("pre", { class: "diff" }, text.split("\n").map(line));
    },
    facts: ({ rows }) =>
      element(
        "dl",
        {},
        rows.flatMap(([name, value]) => [
          element("dt", { class: "muted" }, inline(name)),
          element("dd", {}, inline(value)),
        ]),
      ),
    buttons: ({ links }) =>
      element(
        "div",
        { class: "buttons" },
        links.map(({ text, event }) => element("button", { onclick: () => send(event) }, text)),
      ),
    section: ({ title, blocks }) => {
      const ontoggle = ({ target }) => unfolded[target.open ? "add" : "delete"](title);
      const summary = element("summary", {}, title);
      return element("details", { open: unfolded.has(title), ontoggle }, summary, blocks.map(make));
    },
    form: (block) => form(block, send),
    histogram,
    heatMap,
  };
  const make = (block) => makers[block.type](block);
  const properties = { class: "panel", role: "region", "aria-label": data.label };
  const panel = element("div", properties, data.blocks.map(make));
  keepDraftsOf(panel);
  pointAt(panel, data.quotes);
  show(parent, JSON.stringify(data.blocks[0] ?? ""), panel);
}
