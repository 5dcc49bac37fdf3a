// One pass in the list: its switch, its name, its change in operators and its verdict.

import { element } from "../dom.js";

export function passRow(list, row, withSummary = false) {
  const { id, entry, name } = row;
  const wish = list.lastWish("switch", id);
  const where = withSummary && list.search.value ? "found" : "listed";
  const box = element("input", {
    type: "checkbox",
    checked: wish ? wish.on : row.on,
    "aria-label": name,
    "data-focus": `switch ${where} ${id}`,
    onchange: ({ target }) => list.wish({ type: "switch", id, on: target.checked }),
  });
  const label = element(
    "button",
    {
      class: "name",
      title: [row.summary, row.options].filter(Boolean).join("\n"),
      "aria-label": name,
      "data-focus": `name ${where} ${id}`,
      onclick: () => list.send({ type: "show", entry, name }),
    },
    name,
    row.options && element("span", { class: "options muted" }, row.options),
  );
  const states = { shown: row.shown, quiet: row.idle || (!row.on && !withSummary), waiting: wish };
  return element(
    "li",
    { class: Object.keys(states).filter((state) => states[state]).join(" "), "data-pass": name },
    element("div", { class: "line" }, box, label, wish ? element("span", { class: "muted" }, "…") : outcome(list, row)),
    withSummary && element("p", { class: "summary muted" }, row.summary),
  );
}

function outcome(list, row) {
  if (row.kept) {
    const title = `Forget ${row.name} and its options`;
    const onclick = () => list.wish({ type: "forget", id: row.id });
    return element("button", { class: "verdict muted", title, "aria-label": title, onclick }, "×");
  }
  if (!row.on && row.entry >= 0) return element("span", { class: "tag muted" }, "off");
  if (!row.on) return row.lossy && element("span", { class: "tag muted", title: "It changes the outputs" }, "lossy");
  const verdict = row.verdict ? { role: "img", title: row.verdict, "aria-label": row.verdict } : {};
  return [
    element("span", { class: "delta", title: row.detail }, row.delta),
    element("span", { class: `verdict ${row.tone ?? ""}`, ...verdict }, row.sign),
  ];
}

/** Lets a row be dragged onto another, or be moved with Alt and an arrow. */
export function movable(list, { id }, item) {
  item.draggable = true;
  item.firstChild.prepend(element("span", { class: "grip muted", "aria-hidden": "true" }));
  item.ondragstart = () => (list.dragged = id);
  item.ondragend = () => (list.dragged = null);
  item.ondragover = (event) => list.dragged && event.preventDefault();
  item.ondrop = () => list.wish({ type: "move", id: list.dragged, to: id });
  item.onkeydown = (event) => {
    const by = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!by) return;
    event.preventDefault();
    list.wish({ type: "shift", id, by });
  };
  return item;
}
