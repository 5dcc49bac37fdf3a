// The rows of components/pass_list.py: a toggle, a name, the operator delta and the verdict.

import { element, show } from "../dom.js";
import { sender } from "../events.js";

export default function mount(component) {
  const { data: [data], parentElement } = component;
  const send = sender(component);
  let dragged = null;

  function passRow(row) {
    const act = (type, more = {}) => send({ type, entry: row.entry, name: row.name, ...more });
    const toggle = element("input", {
      type: "checkbox",
      checked: Boolean(row.enabled),
      "aria-label": row.name,
      "data-focus": `toggle ${row.name}`,
      onchange: () => act("toggle"),
    });
    const name = element(
      "button",
      { class: "name", title: row.summary, "data-focus": `name ${row.name}`, onclick: () => act("show") },
      row.name,
      row.configured && element("span", { class: "muted", title: "Has options set" }, " *"),
    );
    return element(
      "li",
      {
        class: [row.shown && "shown", row.idle && "idle"].filter(Boolean).join(" "),
        "data-pass": row.name,
        draggable: String(row.entry >= 0),
        ondragstart: () => (dragged = act),
        ondragover: (event) => dragged && row.entry >= 0 && event.preventDefault(),
        ondrop: () => dragged("move", { to: [row.entry, row.name] }),
      },
      toggle,
      name,
      element("span", { class: "delta", title: row.delta_detail }, row.delta),
      element(
        "span",
        { class: `verdict ${row.tone}`, role: "img", title: row.verdict, "aria-label": row.verdict },
        row.sign,
      ),
    );
  }

  const groups = data.groups.flatMap(({ title, rows }) => [
    element("h4", { class: "muted" }, title),
    element("ul", {}, rows.map(passRow)),
  ]);
  show(parentElement, "passes", element("div", {}, groups));
}
